"""How much of the first convolution's output comes from the maps, in each run of gain.yaml that has them?

python experiments/steel/share.py runs/steel-gain data/uhcs/images
"""

import sys
from pathlib import Path

import torch
from torch.nn.functional import conv2d

from glcmnet import load_run

study, images = map(Path, sys.argv[1:])
print("run,share")
for finished in sorted(study.glob("runs/18_maps*/metrics.json")):
    run = load_run(finished.parent, "cpu")
    front, stem = run.network.front, run.network.body.encoder.conv1
    with torch.no_grad():
        centres = torch.stack([run.read(file)[178:306, 258:386] for file in sorted(images.glob("*.png"))])
        channels, parts = front(centres), (slice(front.in_channels), slice(front.in_channels, None))
        of_image, of_maps = (conv2d(channels[:, own], stem.weight[:, own], stride=2).var((0, 2, 3)) for own in parts)
    print(f"{finished.parent.name},{(of_maps / (of_image + of_maps)).median():.4f}")  # over the filters
