task: gaze
name: sweep
model: {name: resnet18-pure, size: debug, image_size: 16}
train: {epochs: 2, batch_size: 4, precision: fp32}
search: {race: false, keep_weights: 0}
space:
  train.lr: [1e-3, 1e-2]
