# Do 18 maps still harm an untrained encoder, once they are scaled by 1 / their number?
# The comparison that counts, set down before any test image was scored: "18 maps" minus "no maps".
# To save time it has three of the authors' six folds, and smaller crops than the recipe. For all, set folds to 6.
out: runs/steel-gain
base: ../crackforest/glcmnet.yaml
overrides:
  data: {root: data/uhcs, split: folds.json, val_fraction: 0, crop: 96}
  model: {pretrained: false}
  glcm: {window: [7, 15, 31], offsets: [[0, 1], [1, 0]], average_offsets: true}
  train: {steps: 700, validate_every: 100}
seeds: [10]
folds: 3
metric: mean_iou_by_image
reliance_runs: 0
variants:
  no maps: {glcm.source: none}
  18 maps: {model.map_gain: null}
  18 maps at full size: {model.map_gain: 1}
