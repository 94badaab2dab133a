# The recipe on each composite, with and without the GLCM layer.
out: runs/randen-study
base: glcmnet.yaml
seeds: 3
metric: misclassification
reliance_runs: 0
variants:
  no maps: {glcm.source: none}
  in-model: {}
conditions:
  a: {data.root: data/randen/a}
  b, partial training data: {data.root: data/randen/b}
  c, partial training data: {data.root: data/randen/c}
  d, partial training data: {data.root: data/randen/d}
  e, partial training data: {data.root: data/randen/e}
  f: {data.root: data/randen/f}
