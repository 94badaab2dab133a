# The defaults on each composite. All rows of the textures are for training, and the last checkpoint is scored.
out: runs/randen-defaults
base: {data: {root: data/randen/a, val_fraction: 0}}
seeds: [10]
metric: misclassification
reliance_runs: 0
variants:
  defaults: {}
conditions:
  a: {data.root: data/randen/a}
  b, partial training data: {data.root: data/randen/b}
  c, partial training data: {data.root: data/randen/c}
  d, partial training data: {data.root: data/randen/d}
  e, partial training data: {data.root: data/randen/e}
  f: {data.root: data/randen/f}
