# Has few.yaml converged? It has if twice the steps add nothing to the validation score.
out: runs/crackforest-length
base: few.yaml
seeds: [2, 3]
split: val
reliance_runs: 0
conditions:
  pretrained: {}
  untrained: {model.pretrained: false}
variants:
  1000 steps: {train: {steps: 1000, validate_every: 1000}}
  2000 steps: {train: {steps: 2000, validate_every: 2000}}
