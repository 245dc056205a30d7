# The TCAM paper's Tables 5 and 7: T-SGA (global) alone, T-DLA (local) alone, both and neither.
task: landmarks
model:
  name: pipnet
  image_size: 256
  tcam:
    global_attention: paper  # T-SGA as in Eq. 9-11
train:  # the paper gives all but the batch size, which is PIPNet's
  epochs: 80
  lr: 1e-3
  batch_size: 16
  weight_decay: 0
  schedule: step
  step_down_at: [0.5, 0.8125]  # epochs 40 and 65
  warmup: 0
  offset_loss: l2
augment:  # the paper's three, at PIPNet's strength
  {mirror: 0.5, shift: 0.12, occlude: 0.5, turn: 0, zoom: 0, blur: 0, grey: 0}
search:
  race: false
  seeds: 3  # the published differences are small
space:
  model.tcam.branches: [both, global, local, neither]
controls:
  - model.tcam.branches: neither
rows:
  - {name: PIPNet, model.tcam.branches: neither}
  - {name: With T-SGA, model.tcam.branches: global}
  - {name: With T-DLA, model.tcam.branches: local}
  - {name: With both, model.tcam.branches: both}
