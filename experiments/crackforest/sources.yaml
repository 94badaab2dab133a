# The question of ../steel/sources.yaml, for runs that have converged. Each seed draws other training images.
# The comparisons that count, set down before any run: with the pretrained encoder, "in-model hard" minus
# "precomputed" in the gap between training and test, and "learned soft" minus "none" in the test score.
out: runs/crackforest-sources
base: few.yaml
seeds: [30, 31, 32, 33]
overfitting: true
reliance_runs: 0
conditions:
  pretrained: {}
  untrained: {model.pretrained: false}
variants:
  none: {glcm.source: none}
  precomputed: {glcm.source: precomputed}
  in-model hard: {}
  learned soft: {glcm.learn_bins: true}
  TextureBlock: {glcm.source: none, glcm.stages: [1]}
  shuffled: {glcm.shuffle: true}
