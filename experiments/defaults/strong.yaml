# The defaults' ten runs again, with stronger augmentation and the full rate for the encoder.
out: runs/defaults-strong
seeds: [10]
reliance_runs: 0
base:
  augment: {affine: 0.7, scale: 0.35, rotation: 45, brightness: 0.12, contrast: 0.3, sharpness: 0.5}
  train: {encoder_share: 1}
conditions:
  steel 0: {data: &steel {root: data/uhcs, split: folds.json, folds: 6, fold: 0}}
  steel 1: {data: {<<: *steel, fold: 1}}
  steel 2: {data: {<<: *steel, fold: 2}}
  steel 3: {data: {<<: *steel, fold: 3}}
  steel 4: {data: {<<: *steel, fold: 4}}
  steel 5: {data: {<<: *steel, fold: 5}}
  CrackForest: {data.root: data/crackforest, augment.brightness: 0.074}   # the deviation of its pixels
  Dubai 0:
    data: &dubai
      root: data/dubai
      classes: {land: "#8429F6", water: "#E2A929", building: "#3C1098", vegetation: "#FEDD3A", road: "#6EC1E4"}
      ignore: ["#9B9B9B", "#000000"]
      folds: 3
      fold: 0
  Dubai 1: {data: {<<: *dubai, fold: 1}}
  Dubai 2: {data: {<<: *dubai, fold: 2}}
variants:
  strong: {}
