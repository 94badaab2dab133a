# The paper's 36 runs on one composite; choose it with --data.root.
out: runs/randen-grid
base: unet.yaml
metric: misclassification
conditions:
  10 epochs: {train.epochs: 10}
  20 epochs: {train.epochs: 20}
  50 epochs: {train.epochs: 50}
  100 epochs: {train.epochs: 100}
variants:
  15 adam: {train.optimizer: adam}
  20 adam: &adam {train.optimizer: adam, model.arguments: {layers: 20}}
  20 adam again: *adam
  15 sgd: {train.optimizer: sgd}
  20 sgd: &sgd {train.optimizer: sgd, model.arguments: {layers: 20}}
  20 sgd again: *sgd
  15 rmsprop: {train.optimizer: rmsprop}
  20 rmsprop: &rmsprop {train.optimizer: rmsprop, model.arguments: {layers: 20}}
  20 rmsprop again: *rmsprop
seed_shifts: {20 adam again: 1, 20 sgd again: 1, 20 rmsprop again: 1}
