# Karabağ et al. 2019: the 15-layer network on patch pairs, with Adam.
format_version: 1   # keys that are left out keep the defaults of 0.1.0
data: {root: data/randen/a, sampling: patch_pairs, val_fraction: 0}
augment: {enabled: false}
model: {architecture: patchnet, arguments: {layers: 15}}
glcm: {source: none}
train: {epochs: 10, batch_size: 64, loss: ce, optimizer: adam, lr: 1.0e-3, momentum: 0.9, weight_decay: 1.0e-4}
