# Where might the maps pay? Scored on the validation tile only.
out: runs/dubai-explore
base: short.yaml
split: val
seeds: 2
reliance_runs: 0
lighting:
  dim: {gain: 0.6}
conditions:
  8 images: {data.train_images: 8}
  no pretraining: {model.pretrained: false}
  small encoder: {model.encoder: mobilenetv3_small_100}
  small, no pretraining: {model.encoder: mobilenetv3_small_100, model.pretrained: false}
variants:
  RGB: {glcm.source: none}
  six maps: {}
  to decoder: {model.maps_to_decoder: true}
  three windows, two angles:
    glcm: {window: [5, 15, 31], offsets: [[0, 1], [1, 0]], average_offsets: true}
    model: {maps_to_decoder: true}
