# For choices in the recipe: it scores mosaics of the textures' bottom quarter, and never a composite.
out: runs/randen-tuning
base: {data: {root: data/randen/f, val_fraction: 0.25}, train: {steps: 3000, validate_every: 5000, encoder_share: 1}}
split: val
metric: misclassification
reliance_runs: 0
variants:
  1,600 steps: {train.steps: 1600}
  3,000 steps: {}
  3,000 steps, encoder at half the rate: {train.encoder_share: 0.5}
