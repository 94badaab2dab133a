# Nakajima and Kobayashi 2024, with the 9-channel input computed beforehand. Every setting is spelt out, so none adapts.
# The paper gives no grey levels, ResNet depth, decoder widths, learning rate, batch size or split: those are ours.
data:
  root: data/concrete   # your own photographs: images/ beside masks/
  resize: [512, 512]
  crop: 512
  crops: anywhere
  boundary_share: 0
  val_fraction: 0.15
  test_fraction: 0.2
augment: {flip: 0.5, perspective: 0.5, distortion: 0.5, quarter_turns: false, affine: 0, scale: 0.2, rotation: 10,
          brightness: 0, contrast: 0, tint: 0, sharpness: 0}
model:
  encoder: resnet18
  pretrained: true
  decoder: unet++
  widths: [16, 32, 64, 128, 256]
  new_filters: random
  compress_maps: false
  map_gain: 1
glcm:
  source: precomputed
  levels: 32
  window: 7
  offsets: [[0, 1]]
  symmetric: true
  features: [contrast, inverse_difference, asm, dissimilarity, correlation, entropy]
train: {epochs: 120, batch_size: 8, loss: dice, optimizer: adam, lr: 1.0e-3, encoder_share: 1, schedule: constant}
