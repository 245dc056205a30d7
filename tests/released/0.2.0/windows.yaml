task: gaze
name: sweep
model: {name: res-swin-ge, size: debug, image_size: 56}
train: {epochs: 2, batch_size: 4, precision: fp32}
search: {race: false, keep_weights: 0, folds: [p1]}
space:
  model.window_size: [2, 4]
