# Which changes are worth a run of full length? Only validation images of steel are scored.
# Each change is in four of the eight runs, and each two changes share two, so every effect is a mean of four against four.
out: runs/defaults-screen
base:
  data: {root: data/uhcs, split: folds.json, fold: 4, val_fraction: 0.4, crop: 128, crops: anywhere, boundary_share: 0.5}
  augment: {affine: 0.3, scale: 0.25, rotation: 20, brightness: 0.08, contrast: 0.2, sharpness: 0}
  model: {widths: [16, 32, 64, 128], deep_supervision: false}
  train: {steps: 1000, validate_every: 1000, batch_size: 8, lr: 2.0e-3, encoder_share: 0.25}
split: val
metric: mean_iou_by_image
reliance_runs: 0
variants:
  start: {}
  encoder, augment, uniform, heads:
    <<:
      - &encoder {train.encoder_share: 1}
      - &augment {augment: {affine: 0.7, scale: 0.35, rotation: 45, brightness: 0.12, contrast: 0.3, sharpness: 0.5}}
      - &uniform {data.boundary_share: 0}
      - &heads {model.deep_supervision: true}
  large, augment, rate, heads:
    <<:
      - &large {data.crop: 176, train.batch_size: 4}
      - &rate {train.lr: 5.0e-3}
      - *augment
      - *heads
  encoder, large, uniform, rate: {<<: [*encoder, *large, *uniform, *rate]}
  deep, uniform, rate, heads:
    <<:
      - &deep {model.widths: [16, 32, 64, 128, 256], train.steps: 750}
      - *uniform
      - *rate
      - *heads
  encoder, deep, augment, rate: {<<: [*encoder, *deep, *augment, *rate]}
  large, deep, augment, uniform: {<<: [*large, *deep, *augment, *uniform]}
  encoder, large, deep, heads: {<<: [*encoder, *large, *deep, *heads]}
