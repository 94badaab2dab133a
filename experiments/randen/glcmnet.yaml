# One recipe for any textures/ folder. Nothing is flipped or turned, as a texture's direction tells classes apart.
format_version: 1   # keys that are left out keep the defaults of 0.1.0
data: {root: data/randen/a, crop: 96, val_fraction: 0}
augment: {flip: 0, perspective: 0, affine: 0.5, scale: 0.12, rotation: 6, brightness: 0.06, contrast: 0.12, sharpness: 0.3}
model: {decoder: unet, widths: [32, 32, 64, 128]}
train: {steps: 1600, loss: ce, lr: 2.0e-3, schedule: cosine}
