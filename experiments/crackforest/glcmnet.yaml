# A general recipe for cracks, budgeted in steps. For another set, change --data.root.
format_version: 1   # keys that are left out keep the defaults of 0.1.0
data: {root: data/crackforest, crop: 128, boundary_share: 0.7, val_fraction: 0.1}
augment: {perspective: 0, quarter_turns: true, affine: 0.3, scale: 0.25, rotation: 20, brightness: 0.08, contrast: 0.2, tint: 0.05}
model: {widths: [16, 32, 64, 128]}
glcm: {source: in_model}
train: {steps: 1400, validate_every: 280, loss: dice+ce, lr: 2.0e-3, schedule: cosine}
