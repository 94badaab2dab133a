# For the choice of the defaults: one change at a time, at about equal cost, scored on validation images only.
out: runs/defaults-explore
base: {train: {steps: 2000, validate_every: 2000, encoder_share: 0.5}}
split: val
metric: mean_iou_by_image
reliance_runs: 0
conditions:
  steel 0: {data: {root: data/uhcs, split: folds.json, fold: 0, val_fraction: 0.3}}
  Dubai 0:
    data: &dubai
      root: data/dubai
      classes: {land: "#8429F6", water: "#E2A929", building: "#3C1098", vegetation: "#FEDD3A", road: "#6EC1E4"}
      ignore: ["#9B9B9B", "#000000"]
      folds: 6
  CrackForest: {data.root: data/crackforest}
  steel 3: {data: {root: data/uhcs, split: folds.json, fold: 3, val_fraction: 0.3, split_seed: 1}}
  Dubai 2: {data: {<<: *dubai, fold: 2}}
variants:
  start: {}
  encoder at the full rate: {train.encoder_share: 1}
  encoder at a fifth: {train.encoder_share: 0.2}
  large crops: {data.crop: 192, train: {batch_size: 4, steps: 1800}}
  five stages: {model.widths: [16, 32, 64, 128, 256], train: {encoder_share: 0.25, steps: 1300}}
  strong augmentation:
    augment: {affine: 0.7, scale: 0.35, rotation: 45, brightness: 0.12, contrast: 0.3, sharpness: 0.5}
