# For choices in glcmnet.yaml: it scores mosaics of the textures' bottom quarter, and never a composite.
out: runs/randen-tuning
base: glcmnet.yaml
overrides: {data.root: data/randen/f, data.val_fraction: 0.25, train.steps: 400, train.validate_every: 400}
split: val
metric: misclassification
variants:
  recipe: {}
  narrow UNet++: {model.decoder: unet++, model.widths: [16, 32, 64, 128]}
  three stages: {model.widths: [32, 64, 128]}
  five stages: {model.widths: [32, 32, 64, 128, 128]}
