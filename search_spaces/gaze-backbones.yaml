# Gaze under a budget: plain backbones, from a phone's to a ViT. Add a limit, such as limit.latency_ms=20.
task: gaze
model:
  name: plain
  image_size: 224
train:
  epochs: 30
  batch_size: 128
  lr: 5e-4
space:
  model.backbone:
    - mobilenetv3_small_100
    - mobilenetv3_large_100
    - efficientnet_b0
    - vit_tiny_patch16_224
    - resnet18
    - resnet50
  train.lr: [2e-4, 1e-3]
