# The TCAM paper's Table 8: a local branch of convolution alone, of attention alone, and of both.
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
  model.tcam.local: [combined, convolution, attention]
rows:
  - {name: Convolution alone, model.tcam.local: convolution}
  - {name: Attention alone, model.tcam.local: attention}
  - {name: T-DLA, model.tcam.local: combined}
