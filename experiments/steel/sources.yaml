# Do maps that are computed in the model overfit less than stored ones, and do any maps help?
# The comparisons that count, set down before any run: with the pretrained encoder, "in-model hard" minus
# "precomputed" in the gap between training and test, and "learned soft" minus "none" in the test score.
# Four training images and small crops let a run overfit in minutes on one core.
out: runs/steel-sources
base:
  data: {root: data/uhcs, split: folds.json, val_fraction: 0, train_images: 4, crop: 64, crops: anywhere, boundary_share: 0.5}
  train: {steps: 1000, validate_every: 100}
seeds: [20]
folds: 3
metric: mean_iou_by_image
overfitting: true
reliance_runs: 0
conditions:
  pretrained: {}
  untrained: {model.pretrained: false}
variants:
  none: {glcm.source: none}
  precomputed: {glcm.source: precomputed}
  in-model hard: {}
  learned soft: {glcm.learn_bins: true}
  TextureBlock: {glcm.source: none, glcm.stages: [1]}
  shuffled: {glcm.shuffle: true}
