"""Making a trained model quicker, or more thorough, at prediction."""

import copy
import math
from collections import Counter
from collections.abc import Callable, Sequence
from itertools import product
from typing import Any, cast

import torch
from einops import rearrange
from torch import Tensor, nn
from torch.nn.functional import avg_pool2d, conv_transpose2d, pad
from torch.nn.utils import fuse_conv_bn_eval

from glcmnet.models.decoder import Merge
from glcmnet.models.probing import Call, watching
from glcmnet.models.segmentation import SegmentationModel

# By name, so that timm need not be imported. Their subclasses may compute something else.
_CONVOLUTIONS = ("Conv2d", "Conv2dSame")
_NORMALISATIONS = ("BatchNorm2d", "BatchNormAct2d")


def for_inference(model: SegmentationModel, device: str | torch.device) -> SegmentationModel:
    """Return a copy on ``device`` that gives the same logits, up to rounding, sooner. It cannot be trained or saved."""
    try:
        quick: Any = _folded(model) or _frozen(model)
    except (RuntimeError, TypeError):  # a user's model that cannot be copied runs as it is
        return model.eval().to(device)
    for name, module in list(quick.named_modules()):
        if isinstance(module, Merge) and isinstance(module[1], nn.Identity):
            quick.set_submodule(name, _MergeInParts(module))
    quick.to(device, memory_format=torch.channels_last)
    if torch.device(device).type == "cpu":
        from glcmnet.models.winograd import use_winograd  # it loads Numba

        use_winograd(quick.eval().modules())
    return cast(SegmentationModel, quick)


def for_export(model: SegmentationModel) -> SegmentationModel:
    """Return a model with the same logits, up to rounding, that is quicker to export and to run once exported."""
    try:
        return _folded(model) or model
    except (RuntimeError, TypeError):
        return model


def _frozen(model: SegmentationModel) -> SegmentationModel:
    return copy.deepcopy(model).eval().requires_grad_(False)


def _folded(model: SegmentationModel) -> SegmentationModel | None:
    """Return a copy with each batch normalisation folded into the convolution before it, if that changes nothing.

    The pairs are found by watching one small input pass, so any architecture will do.
    """
    if not any(type(module).__name__ in _NORMALISATIONS for module in model.body.modules()):
        return None
    folded, side = _frozen(model), model.padded(64)
    probe = torch.randn(1, model.front.out_channels, side, side, generator=torch.Generator().manual_seed(0))
    probe = probe.to(model.front.mean)
    try:
        with torch.autocast(probe.device.type, enabled=False), torch.no_grad():
            with watching(folded.body, nn.Module) as calls:
                wanted = folded.body(probe)
            _fold_pairs(folded.body, calls)
            found = folded.body(probe)
    except Exception:  # a user's model may take one size only, or look inside a layer that has gone
        return None
    wanted, found = (logits if isinstance(logits, Tensor) else logits[0] for logits in (wanted, found))
    # They differ where a convolution's result also goes somewhere else. A GPU's convolutions round more coarsely.
    return folded if (found - wanted).norm() <= (1e-4 if probe.is_cpu else 3e-3) * wanted.norm() else None


def _fold_pairs(body: nn.Module, calls: list[Call]) -> None:
    uses = Counter(call.name for call in calls)
    makers = {id(call.output): call for call in calls if type(call.module).__name__ in _CONVOLUTIONS}
    for name, norm, seen, _ in calls:
        maker = makers.get(id(seen))
        foldable = type(norm).__name__ in _NORMALISATIONS and norm.running_mean is not None
        if foldable and maker and uses[name] == uses[maker.name] == 1:
            body.set_submodule(maker.name, fuse_conv_bn_eval(maker.module, norm))
            body.set_submodule(name, getattr(norm, "act", nn.Identity()))  # timm's hold their activation


class _MergeInParts(nn.Module):
    """A folded ``Merge`` that builds neither the enlarged feature nor the concatenation.

    A 3×3 filter over doubled pixels meets only 2×2 different ones, so it is a transposed convolution of the original.
    """

    def __init__(self, merge: Merge) -> None:
        super().__init__()
        self.merge, self.widths = merge, merge.widths
        convolution: Any = merge[0]
        filters = list(convolution.weight.split(merge.widths, dim=1))
        doubled = avg_pool2d(pad(filters.pop(merge.coarse), (1, 1, 1, 1)), 2, 1, divisor_override=1).flip(2, 3)
        self.doubled = nn.Parameter(rearrange(doubled, "o i h w -> i o h w").contiguous(), requires_grad=False)
        self.fine = nn.ModuleList()
        for own in filters:
            self.fine.append(nn.Conv2d(own.shape[1], len(own), 3, padding=1, bias=False, device="meta"))
            self.fine[-1].weight = nn.Parameter(own.contiguous(), requires_grad=False)
        self.bias = convolution.bias

    def forward(self, parts: Sequence[Tensor]) -> Tensor:
        fine = list(parts)
        coarse = fine.pop(self.merge.coarse)
        if fine[0].shape[2:] != tuple(2 * size for size in coarse.shape[2:]):
            return cast(Tensor, self.merge(parts))
        total = conv_transpose2d(coarse, self.doubled, self.bias, stride=2, padding=1)
        for part, convolution in zip(fine, self.fine, strict=True):
            part = part.contiguous(memory_format=torch.channels_last)
            total = total.add_(convolution(part)) if type(convolution) is nn.Conv2d else convolution(part, total)
        return total.relu_()


def averaged_over(compute: Callable[[Tensor], Tensor], flips: bool, quarter_turns: bool) -> Callable[[Tensor], Tensor]:
    """Return ``compute`` with its probabilities averaged over left-right flips and quarter turns, as logarithms.

    Both take images (N, C, H, W) to (N, K, H, W).
    """
    views = list(product(range(2 if flips else 1), range(4 if quarter_turns else 1)))

    def averaged(images: Tensor) -> Tensor:
        total = None
        for flip, turns in views:
            mirrored = [3] * flip
            logits = compute(images.flip(mirrored).rot90(turns, (2, 3))).float()
            own = logits.log_softmax(1).rot90(-turns, (2, 3)).flip(mirrored)
            total = own if total is None else total.logaddexp(own)
        assert total is not None
        return total - math.log(len(views))

    return averaged
