# The defaults on the authors' six folds.
out: runs/defaults-steel
base: {data: {root: data/uhcs, split: folds.json}}
seeds: [10]
folds: 6
metric: mean_iou_by_image
reliance_runs: 0
variants:
  defaults: {}
