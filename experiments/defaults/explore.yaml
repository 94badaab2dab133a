# For the choice of the defaults: one change at a time, at about equal cost, scored on validation images only.
out: runs/defaults-explore
base:
  data: {crop: 128, crops: anywhere, boundary_share: 0.5}
  augment: {flip: 0.5, perspective: 0, quarter_turns: true, affine: 0.3, scale: 0.25, rotation: 20,
            brightness: 0.08, contrast: 0.2, tint: 0.05, sharpness: 0}
  model: {widths: [16, 32, 64, 128]}
  train: {steps: 1500, validate_every: 1500, batch_size: 8, loss: dice+ce, lr: 2.0e-3, encoder_share: 1, schedule: cosine}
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
  Dubai 4: {data: {<<: *dubai, fold: 4}}
variants:
  start: {}
  slow encoder: {train.encoder_share: 0.25}
  low rate: {train.lr: 7.0e-4}
  large crops: {data.crop: 192, train.batch_size: 4, train.steps: 1300}
  crops on labels: {data.crops: on_labels}
  five stages: {model.widths: [16, 32, 64, 128, 256], train.encoder_share: 0.25, train.steps: 1000}
  strong augmentation:
    augment: {affine: 0.7, scale: 0.35, rotation: 45, brightness: 0.12, contrast: 0.3, sharpness: 0.5}
  small batches: {train.batch_size: 4, train.steps: 2700, train.validate_every: 2700, train.lr: 1.4e-3}
