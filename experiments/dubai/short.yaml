# The budget of the studies: about a minute on one core. Each tile's folder stays in one split.
format_version: 1   # keys that are left out keep the defaults of 0.1.0
data:
  root: data/dubai
  classes: {land: "#8429F6", water: "#E2A929", building: "#3C1098", vegetation: "#FEDD3A", road: "#6EC1E4"}
  ignore: ["#9B9B9B", "#000000"]
  crop: 96
  boundary_share: 0.5
augment: {perspective: 0, quarter_turns: true}
model: {widths: [16, 32, 64, 128]}
train: {steps: 200, validate_every: 200, loss: dice+ce, lr: 2.0e-3, schedule: cosine}
