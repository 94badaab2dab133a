# For the defaults of LBP and the watershed: it scores mosaics of the textures' bottom quarter, and never a composite.
out: runs/randen-tuning-traditional
base: lbp.yaml
overrides: {data.val_fraction: 0.25, data.crop: 256}
split: val
metric: misclassification
variants:
  LBP: {}
  LBP, one distance: {model.arguments: {distances: [1]}}
  LBP, far distances: {model.arguments: {distances: [1, 2.4, 5.4]}}
  LBP, radius 15: {model.arguments: {radius: 15}}
  watershed: {model.architecture: watershed}
  watershed, merge 1000: {model.architecture: watershed, model.arguments: {merge: 1000}}
conditions:
  a: {data.root: data/randen/a}
  b, partial training data: {data.root: data/randen/b}
  c, partial training data: {data.root: data/randen/c}
  d, partial training data: {data.root: data/randen/d}
  e, partial training data: {data.root: data/randen/e}
  f: {data.root: data/randen/f}
