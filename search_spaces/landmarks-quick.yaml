# Good landmarks in a minute or two on a laptop: `facetasks train landmarks-quick data=PATH`. It is no paper's recipe.
# With more time, raise model.image_size first, and then train.epochs.
task: landmarks
model:
  name: integral
  image_size: 96
  stride: 16
  frozen_stages: 1
  flip_test: true
  tcam:
    stages: []
train:
  epochs: 3
  batch_size: 16
  optimiser: muon
  lr: 1e-2
  backbone_lr: 3e-3
augment:  # lighter than PIPNet's, which is made for 60 epochs
  shift: 0.05
  turn: 15
  zoom: 0.1
  occlude: 0
  blur: 0
  grey: 0
resources:
  ray_train: false  # `train` starts sooner on a plain worker
search:
  max_configs: 12
space:
  train.lr: {low: 3e-3, high: 3e-2, log: true}
  train.backbone_lr: {low: 1e-3, high: 6e-3, log: true}
