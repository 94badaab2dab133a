# The defaults against the recipe that 0.1.0 had for this set. Each of the six tiles is tested once, two at a time.
out: runs/defaults-dubai
base:
  data:
    root: data/dubai
    classes: {land: "#8429F6", water: "#E2A929", building: "#3C1098", vegetation: "#FEDD3A", road: "#6EC1E4"}
    ignore: ["#9B9B9B", "#000000"]
seeds: [10]
folds: 3
reliance_runs: 0
variants:
  own recipe:
    data: {crop: 128, crops: anywhere, boundary_share: 0.5}
    augment: {flip: 0.5, quarter_turns: true, affine: 0.3, scale: 0.3, rotation: 45,
              brightness: 0.03, contrast: 0.15, tint: 0, sharpness: 0}
    model: {widths: [16, 32, 64, 128, 256], map_gain: 1}
    train: {steps: 1000, validate_every: 250, batch_size: 8, lr: 7.0e-4, encoder_share: 1}
  defaults: {}
