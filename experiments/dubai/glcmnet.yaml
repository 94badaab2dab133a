# Aerial land cover, budgeted in steps. Each tile's folder stays in one split.
format_version: 1   # keys that are left out keep the defaults of 0.1.0
data:
  root: data/dubai
  classes: {land: "#8429F6", water: "#E2A929", building: "#3C1098", vegetation: "#FEDD3A", road: "#6EC1E4"}
  ignore: ["#9B9B9B", "#000000"]
  crop: 128
  boundary_share: 0.5
augment: {perspective: 0, quarter_turns: true, affine: 0.3, scale: 0.3, rotation: 45, brightness: 0.03, contrast: 0.15}
model: {encoder: resnet18}
glcm: {source: in_model}
train: {steps: 1000, validate_every: 250, loss: dice+ce, lr: 7.0e-4, schedule: cosine}
