"""What every segmentation model is: a texture front, then a body. Importing it does not load timm."""

import inspect
from collections.abc import Callable
from typing import Any, cast

import torch
from torch import Tensor, nn
from torch.nn.functional import pad
from torch.nn.modules.batchnorm import _BatchNorm

from glcmnet.models.probing import watching
from glcmnet.models.texture import Front, is_plain_prediction


class SegmentationModel(nn.Module):
    """A front and a body. The body gets sides that are a multiple of ``multiple``, and ``smallest`` or more."""

    def __init__(self, front: Front, body: nn.Module, multiple: int = 32, smallest: int = 1) -> None:
        super().__init__()
        self.front, self.body, self.multiple, self.smallest = front, body, multiple, smallest

    def padded(self, size: int) -> int:
        """Return the side at which the body sees an image."""
        size = (size + self.multiple - 1) // self.multiple * self.multiple
        return cast(int, torch.sym_max(size, self.smallest)) if self.smallest > self.multiple else size

    @property
    def reach(self) -> int | None:
        """How far a pixel's result can depend on others, if that is short enough to give each tile in full."""
        return None

    def map_readers(self) -> dict[str, int]:
        """Return the key of each weight that can read the maps, and how many of its input channels come before them."""
        for name, module in self.body.named_modules(prefix="body"):
            if isinstance(module, nn.Conv2d) and module.weight.shape[1] == self.front.out_channels:
                return {f"{name}.weight": self.front.in_channels}
        return {}

    def forward(self, images: Tensor) -> Tensor:
        return self.heads(images)[0]

    def heads(self, images: Tensor, halo: int = 0) -> list[Tensor]:
        """Return the logits, then those of any deep supervision, for all but ``halo`` pixels on each side."""
        channels = self.front(images, halo)
        height, width = channels.shape[2:]
        # Padding comes after the maps, which would otherwise describe it.
        right, bottom = self.padded(width) - width, self.padded(height) - height
        fits = is_plain_prediction() and right == bottom == 0  # padding by nothing would still copy
        channels = channels if fits else pad(channels, (0, right, 0, bottom))
        if not torch.compiler.is_exporting():
            # `contiguous` would leave one channel's strides as they are, and what joins it would be transposed.
            channels = channels.to(memory_format=torch.channels_last)
        logits = self.body(channels)
        heads = [logits] if isinstance(logits, Tensor) else logits
        return [head if fits else pad(head, (0, -right, 0, -bottom)) for head in heads]


def make_body(name: str, make: Callable[..., Any], /, **arguments: Any) -> Any:
    """Return ``make(**arguments)``, or say which keywords the architecture ``name`` does not take."""
    try:
        inspect.signature(make).bind(**arguments)
    except TypeError as error:
        raise ValueError(f"{name} must take {', '.join(arguments)} as keywords: {error}") from error
    return make(**arguments)


def check_batch(model: SegmentationModel, batch_size: int, crop: int) -> None:
    """Refuse batches in which a batch normalisation would see one value, from which it cannot train."""
    if batch_size > 1:
        return
    side = model.padded(crop)

    def starved(side: int) -> bool:
        with watching(model.body, _BatchNorm) as calls:
            model.body(model.front.mean.new_zeros(1, model.front.out_channels, side, side))
        return any(call.input.numel() == call.input.shape[1] for call in calls)

    if any(isinstance(module, _BatchNorm) for module in model.body.modules()) and starved(side):
        larger = "" if starved(2 * side) else f", or data.crop to {2 * side} or more"
        raise ValueError(
            f"a batch of one {crop}-pixel crop leaves the model's batch normalisation a single value, "
            f"from which it cannot train: raise train.batch_size to 2 or more{larger}"
        )
