"""Time a float32 training step on a CPU, with SegmentationTask's convolutions and with torch's own."""

from functools import partial

import torch
from timing import photograph, race, save

import glcmnet
from glcmnet.training.losses import dice_loss

FOUR, FIVE = (16, 32, 64, 128), (16, 32, 64, 128, 256)
CASES = {
    "resnet18, 8 crops of 128": ("resnet18", FOUR, 8, 128),
    "resnet18, 4 crops of 48": ("resnet18", FOUR, 4, 48),
    "resnet34, 2 crops of 320": ("resnet34", FIVE, 2, 320),
    "mobilenetv3_small_100, 8 crops of 128": ("mobilenetv3_small_100", FIVE, 8, 128),
}


def step(network, optimizer, images):
    optimizer.zero_grad()
    dice_loss(network(images).contiguous(), (images[:, 0] > 0.5).long()).backward()
    optimizer.step()


def main():
    torch.manual_seed(0)
    rows = {}
    for name, (encoder, widths, batch, side) in CASES.items():
        model = glcmnet.GLCMNet(2, glcmnet.GLCM(), encoder=encoder, widths=widths, pretrained=False)
        networks = {"task": glcmnet.SegmentationTask(model, 2), "torch": model}
        given = torch.optim.Adam(model.parameters(), fused=True), photograph(side, colour=True).repeat(batch, 1, 1, 1)
        seconds = race({own: partial(step, network, *given) for own, network in networks.items()}, budget=3)
        rows[name] = seconds | {"times as fast": seconds["torch"] / seconds["task"]}
    save("convolutions", {"seconds": rows})


if __name__ == "__main__":
    main()
