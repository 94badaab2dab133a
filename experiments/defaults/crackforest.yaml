# The defaults, with their own split.
out: runs/defaults-crackforest
base: {data.root: data/crackforest}
seeds: [10]
reliance_runs: 0
variants:
  defaults: {}
