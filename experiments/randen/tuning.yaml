# For choices in glcmnet.yaml: it scores mosaics of the textures' bottom quarter, and never a composite.
out: runs/randen-tuning
base:
  data: {crop: 96, val_fraction: 0.25}
  augment: {flip: 0, quarter_turns: false, perspective: 0, affine: 0.5, scale: 0.12, rotation: 6,
            brightness: 0.06, contrast: 0.12, tint: 0, sharpness: 0.3}
  model: {decoder: unet, widths: [32, 32, 64, 128]}
  train: {steps: 4000, validate_every: 4000, loss: ce, lr: 2.0e-3, encoder_share: 1, schedule: cosine}
split: val
metric: misclassification
conditions:
  f: {data.root: data/randen/f}
  d, partial training data: {data.root: data/randen/d}
variants:
  short: {train.steps: 1600}
  long: {}
  long, slow encoder: {train.encoder_share: 0.25}
  long, strong augmentation: {augment: {affine: 0.8, scale: 0.2, rotation: 10, brightness: 0.1, contrast: 0.2, sharpness: 0.5}}
