# The gaze paper's Tables 2 and 3 and Figures 5 to 9: both models, person by person.
task: gaze
model:
  name: res-swin-ge
  image_size: 224
  window_size: 2
  drop_path: 0.1  # the paper has DropPath, and gives no rate
train:  # the paper gives AdamW, the rate, L1 and the epochs; the rest is our choice
  epochs: 30
  lr: 5e-4
  batch_size: 128
  weight_decay: 0.01
  schedule: constant
  warmup: 0.1  # with none, Res-Swin-GE does not recover from its first steps
augment: {mirror: 0, colour: 0}
search:
  race: false
space:
  model.name: [res-swin-ge, swint-ge]
  model.window_size: {choices: [7], when: {model.name: [swint-ge]}}  # Swin-T as published
  model.pretrained: {choices: [false], when: {model.name: [swint-ge]}}  # only the ResNet starts from ImageNet
rows:
  - name: SwinT-GE
    model: {name: swint-ge, window_size: 7, pretrained: false}
  - {name: Res-Swin-GE, model.name: res-swin-ge}
