# The steadiest gain in explore.yaml, on the test tile and with new seeds.
out: runs/dubai-confirm
base: short.yaml
overrides: {model.pretrained: false}
seeds: [10, 11, 12, 13, 14, 15]
reliance_runs: 0
variants:
  RGB: {glcm.source: none}
  three windows, two angles:
    glcm: {window: [5, 15, 31], offsets: [[0, 1], [1, 0]], average_offsets: true}
    model: {maps_to_decoder: true}
