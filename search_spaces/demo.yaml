# A whole LOPO sweep in about a minute, with no download: a debug-size Res-Swin-GE on drawn faces.
task: gaze
data: drawn-faces
model:
  name: res-swin-ge
  size: debug
  image_size: 56  # the debug trunk has stride 8, so the first Swin map is 7 x 7, as in the paper
  window_size: 2
train:
  epochs: 4
  batch_size: 32
  lr: 3e-3
  precision: fp32
space:
  model.window_size: [1, 2, 4, 7]
  train.lr: [3e-4, 3e-3]
