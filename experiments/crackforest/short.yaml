# The budget of the studies: about a minute on one core.
format_version: 1   # keys that are left out keep the defaults of 0.1.0
data: {root: data/crackforest, crop: 96, boundary_share: 0.5}
augment: {perspective: 0, quarter_turns: true}
model: {widths: [16, 32, 64, 128]}
train: {steps: 200, validate_every: 100, loss: dice+ce, lr: 2.0e-3, schedule: cosine}
