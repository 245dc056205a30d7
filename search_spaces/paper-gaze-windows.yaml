# The gaze paper's Table 1: Res-Swin-GE at each window size. Give MPIIFaceGaze or EYEDIAP as data.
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
  model.window_size: [1, 2, 3, 4, 5, 6, 7]
