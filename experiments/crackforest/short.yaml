# The budget of the studies: about a minute on one core.
data: {root: data/crackforest, crop: 96, boundary_share: 0.5}
augment: {perspective: 0, quarter_turns: true}
model: {widths: [16, 32, 64, 128], map_gain: 1}
train: {steps: 200, validate_every: 100, loss: dice+ce, lr: 2.0e-3, schedule: cosine}
