# PIPNet with TCAM: after which ResNet stages, and at what learning rates.
# Of landmarks-quick's settings, model.flip_test=true, model.frozen_stages=1 and train.optimiser=muon leave the network as it is.
task: landmarks
model:
  name: pipnet
  image_size: 256
  tcam:
    stages: [1, 2, 3, 4]
train:
  epochs: 60
  batch_size: 16
  lr: 1e-3
search:
  max_configs: 30
space:
  model.tcam.stages: {subsets: [1, 2, 3, 4]}
  train.lr: {low: 2e-4, high: 2e-2, log: true}
  train.backbone_lr: {low: 1e-4, high: 4e-3, log: true}
controls:
  - model.tcam.stages: []  # TCAM's published gain is small, so always measure against none
