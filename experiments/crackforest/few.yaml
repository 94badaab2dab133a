# Four training images, small crops and three encoder stages, so that a run converges in minutes on one core.
data: {root: data/crackforest, train_images: 4, crop: 48}
model: {widths: [16, 32, 64]}
train: {steps: 1500, validate_every: 1500, batch_size: 8}
