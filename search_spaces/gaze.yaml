# Res-Swin-GE at the paper's size, leaving one person out: window size x learning rates.
# Of gaze-quick's settings, model.flip_test=true and model.standardise=true suit any network, and train.optimiser=muon any ResNet.
task: gaze
model:
  name: res-swin-ge
  image_size: 224
  window_size: 2
train:
  epochs: 30
  batch_size: 128
  lr: 5e-4
search:
  max_configs: 30
space:
  model.window_size:
    low: 1
    high: 7
    when: {model.name: [res-swin-ge, swint-ge]}
  train.lr: {low: 2e-5, high: 2e-3, log: true}
  train.backbone_lr: {low: 2e-5, high: 2e-3, log: true}
