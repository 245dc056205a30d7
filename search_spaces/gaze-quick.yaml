# Gaze in a fraction of the time: `facetasks sweep gaze-quick data=PATH`. It is no paper's recipe.
# It was chosen at 48 and 64 px, on head directions and eye crops. With whole faces, the eyes need more pixels.
task: gaze
model:
  name: plain
  image_size: 128
  stride: 16
  standardise: true
  flip_test: true
train:
  epochs: 4
  batch_size: 32
  optimiser: muon
  loss: angular
  lr: 1e-2
  backbone_lr: 3e-3
augment:
  shift: 0.12
  zoom: 0.2
resources:
  ray_train: false  # `train` starts sooner on a plain worker
search:
  max_configs: 16
space:
  train.lr: {low: 1e-3, high: 3e-2, log: true}
  train.backbone_lr: {low: 7e-4, high: 8e-3, log: true}
