# Do the maps help, and do in-model maps match stored ones?
out: runs/dubai-study
base: short.yaml
seeds: 3
variants:
  RGB: {glcm.source: none}
  precomputed: {glcm.source: precomputed}
  in-model hard: {}
  in-model learned: {glcm.planes: learned, glcm.learn_bins: true}
  shuffled: {glcm.shuffle: true}
