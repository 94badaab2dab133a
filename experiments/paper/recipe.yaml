# Nakajima and Kobayashi 2024, with the 9-channel input computed beforehand.
# The paper gives no grey levels, ResNet depth, learning rate, batch size or split, so those keep their defaults.
data:
  root: data/concrete   # your own photographs: images/ beside masks/
  resize: [512, 512]
  crop: 512
augment: {flip: 0.5, perspective: 0.5}
model: {encoder: resnet18, pretrained: true, new_filters: random, compress_maps: false, map_gain: 1}
glcm:
  source: precomputed
  window: 7
  offsets: [[0, 1]]
  symmetric: true
  features: [contrast, inverse_difference, asm, dissimilarity, correlation, entropy]
train: {epochs: 120, loss: dice, optimizer: adam}
