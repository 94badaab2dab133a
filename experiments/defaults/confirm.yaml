# At full length: the two best changes of screen.yaml together, and crops around each class.
# Only validation images are scored.
out: runs/defaults-confirm
base: {data: {crops: anywhere, boundary_share: 0.5}}
seeds: [10]
split: val
reliance_runs: 0
conditions:
  steel 0: {data: {root: data/uhcs, split: folds.json, folds: 6, fold: 0}}
  steel 1: {data: {root: data/uhcs, split: folds.json, folds: 6, fold: 1}}
  CrackForest: {data.root: data/crackforest}
variants:
  start: {}
  changed: {data.crop: 176, train: {batch_size: 4, encoder_share: 1}}
  on labels: {data: {crops: on_labels, boundary_share: 0}}
