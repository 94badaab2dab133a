"""UNet++ (Zhou et al. 2018), with one narrow width for each row of nodes."""

from collections.abc import Sequence
from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn.functional import interpolate


class Block(nn.Sequential):
    def __init__(self, in_channels: int, out_channels: int, kernel: int = 3) -> None:
        convolution = nn.Conv2d(in_channels, out_channels, kernel, padding=kernel // 2, bias=False)
        super().__init__(convolution, nn.BatchNorm2d(out_channels), nn.ReLU(inplace=True))


class Merge(Block):
    """A block over features of these ``widths``, side by side. The ``coarse`` one is enlarged to the others' size."""

    def __init__(self, widths: Sequence[int], out_channels: int, coarse: int = -1) -> None:
        super().__init__(sum(widths), out_channels)
        self.widths, self.coarse = list(widths), coarse

    def forward(self, input: Sequence[Tensor]) -> Tensor:
        parts = list(input)
        parts[self.coarse] = interpolate(parts[self.coarse], parts[self.coarse - 1].shape[2:])
        merged: Tensor = super().forward(torch.cat(parts, dim=1))
        return merged


class UNetPlusPlus(nn.Module):
    """Each node sees all earlier nodes of its row and the upsampled node below.

    With ``nested=False`` only the last node of each row is built, which is a plain U-Net.

    Shape:
        Encoder features, finest first, to the finest row's nodes, each with ``widths[0]`` channels.
    """

    def __init__(self, channels: Sequence[int], widths: Sequence[int], nested: bool = True) -> None:
        super().__init__()
        self.laterals = nn.ModuleList(Block(*sizes, kernel=1) for sizes in zip(channels, widths, strict=True))
        self.rows = nn.ModuleList()
        for row, (width, below) in enumerate(pairwise(widths)):
            count = len(widths) - 1 - row if nested else 1
            self.rows.append(nn.ModuleList(Merge([width] * (k + 1) + [below], width) for k in range(count)))
        self.outputs = len(widths) - 1 if nested else 1
        self.nested = nested

    def forward(self, features: Sequence[Tensor]) -> list[Tensor]:
        starts = [lateral(feature) for lateral, feature in zip(self.laterals, features, strict=True)]
        below = [starts.pop()]
        for row in reversed(self.rows):
            nodes = [starts.pop()]
            for node, coarse in zip(row.children(), below if self.nested else below[-1:], strict=True):
                nodes.append(node([*nodes, coarse]))
            below = nodes
        return below[1:]
