"""How the GPU kernels lay out their work, and what they all share.

The padded planes are one flat array. Pair n joins pixel ``n + to_own`` to pixel ``n + to_partner``, and a window is
named after its top left pair. Scratch planes have a slot for each pair, between two margins, so that a neighbour is
always a fixed step away and can be read without a mask. Pairs that wrap round an edge lie in no window.
"""

import inspect
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch
import triton
import triton.language as tl
from torch import Tensor

from glcmnet.kernels.statistics import Geometry, Request

INTERPRETED = tl.constexpr(triton.knobs.runtime.interpret)


def kernel(function: Callable[..., None]) -> Any:
    """Compile once for all image sizes. Only a ``table``, whose rows are read as vectors, is taken to be aligned."""
    parameters = inspect.signature(function).parameters
    varying = [name for name in parameters if name.islower() and name != "table"]
    return triton.jit(function, do_not_specialize=varying)


def power_of_two(size: int) -> int:
    return 1 << (size - 1).bit_length()


def round_up(size: int, step: int) -> int:
    return -(-size // step) * step


def lanes_on_a_card(count: int, each: int = 1) -> int:
    """Return how many of ``count`` lanes a program takes, if each holds ``each`` values. Up to 64 fit one thread."""
    return 128 if each <= 64 else max(4096 // each, 1)


def lanes_in_the_interpreter(count: int, each: int = 1) -> int:
    """The interpreter pays for each operation more than for each value, so its programs are large."""
    return min(power_of_two(count), 1 << 13, (1 << 18) // each)


lanes_for = lanes_in_the_interpreter if INTERPRETED.value else lanes_on_a_card


@dataclass(frozen=True)
class Slots:
    """The slots of one offset. Kernels name the ``settings`` that they need as parameters."""

    like: Tensor
    rows: int
    """A window holds ``rows × columns`` pairs."""
    columns: int
    size: int
    span: int
    """Slots in a scratch plane, margins included."""
    settings: dict[str, Any]

    @classmethod
    def of(
        cls, first: Tensor, second: Tensor, maps: Tensor, offset: tuple[int, ...], request: Request, geometry: Geometry
    ) -> "Slots":
        """``maps`` (planes, statistics, rows, columns) takes the results, or holds their gradient."""
        (down, right), (planes, height, width), size = offset, first.shape, first.numel()
        rows, columns = geometry.window - abs(down), geometry.window - abs(right)
        to_own = max(-down, 0) * width + max(-right, 0)
        margin = round_up((rows - 1) * width + columns, 32)
        span = 2 * margin + round_up(size, lanes_for(size))
        span = round_up(span, lanes_for(span))
        settings = {
            "first": first,
            "second": second,
            "levels": request.levels,
            "planes": planes,
            "height": height,
            "width": width,
            "size": size,
            "margin": margin,
            "span": span,
            "to_own": to_own,
            "to_partner": to_own + down * width + right,
            "maps": maps,
            "plane_step": maps.stride(0),
            "map_step": maps.stride(1),
            "out_height": maps.shape[2],
            "out_width": maps.shape[3],
            "ROWS": rows,
            "COLUMNS": columns,
            "STRIDE": geometry.stride,
            "SOFT": request.soft,
        }
        return cls(first, rows, columns, size, span, settings)

    def scratch(self, planes: int, dtype: torch.dtype | None = None) -> Tensor:
        return self.like.new_empty((planes, self.span), dtype=dtype)

    def launch(self, kernel: Any, count: int, each: int = 1, copies: int = 1, /, **arguments: Any) -> None:
        """Run ``count`` lanes, ``copies`` times over. The grid has one axis, as the others are short."""
        lanes = lanes_for(count, each)
        known = {**self.settings, **arguments, "LANES": lanes}
        programs = -(-count // lanes) * copies
        # Left to fuse products and sums itself, the compiler rounds equal windows differently in different places.
        options = {"num_warps": 4 if each <= 4096 else 8, "enable_fp_fusion": False}
        kernel[(programs,)](*[known[name] for name in kernel.arg_names], **options)


@triton.jit
def read_pairs(
    first: tl.tensor,
    second: tl.tensor,
    pair: tl.tensor,
    to_own: tl.tensor,
    to_partner: tl.tensor,
    size: tl.tensor,
    levels: tl.tensor,
    SOFT: tl.constexpr,
) -> tl.tuple:
    """Return which pairs count, the cells (lower, mixed, upper) of each, and its two shares.

    A pair that does not count gets cell L², and a hard pair has only its lower cell.
    """
    inside = (pair >= 0) & (pair < size - tl.maximum(to_own, to_partner))
    own = tl.load(first + (pair + to_own), inside, other=-1)
    partner = tl.load(second + (pair + to_partner), inside, other=-1)
    valid, nowhere = (own >= 0) & (partner >= 0), levels * levels
    i, j = own.to(tl.int32), partner.to(tl.int32)
    if SOFT:
        i, j = tl.minimum(i, levels - 2), tl.minimum(j, levels - 2)
    a, b, lower = own - i, partner - j, i * levels + j
    mixed, upper = lower + tl.where(a > b, levels, 1), lower + levels + 1
    cells = tl.where(valid, lower, nowhere), tl.where(valid, mixed, nowhere), tl.where(valid, upper, nowhere)
    return valid, cells, a, b


@triton.jit
def weigh(a: tl.tensor, b: tl.tensor, ONE: tl.constexpr, TYPE: tl.constexpr) -> tl.tuple:
    """Return the weights of a soft pair's three cells. As integers they add up to exactly ``ONE``."""
    if TYPE.is_int():
        a, b = a * ONE + 0.5, b * ONE + 0.5
    least, most = tl.minimum(a, b).to(TYPE), tl.maximum(a, b).to(TYPE)
    return ONE - most, most - least, least


@triton.jit
def find_windows(
    pair: tl.tensor,
    size: tl.tensor,
    height: tl.tensor,
    width: tl.tensor,
    out_height: tl.tensor,
    out_width: tl.tensor,
    plane_step: tl.tensor,
    STRIDE: tl.constexpr,
) -> tl.tuple:
    """Return which pairs are the corner of a window, and where that window lies in the first map."""
    line = (pair.to(tl.uint32) // width.to(tl.uint32)).to(tl.int32)  # dividing is faster without signs
    plane = (line.to(tl.uint32) // height.to(tl.uint32)).to(tl.int32)
    y, x = line - plane * height, pair - line * width
    is_window = (pair >= 0) & (pair < size) & (y // STRIDE < out_height) & (x // STRIDE < out_width)
    if STRIDE > 1:
        is_window = is_window & (y % STRIDE == 0) & (x % STRIDE == 0)
    return is_window, plane.to(tl.int64) * plane_step + (y // STRIDE * out_width + x // STRIDE)


@triton.jit
def divide(top: tl.tensor, bottom: tl.tensor) -> tl.tensor:
    """A card's float32 division is rough. One step of refinement makes exact quotients, such as n / n, exact."""
    quotient = top / bottom
    return quotient + tl.fma(-quotient, bottom, top) * (1 / bottom)


@triton.jit
def pull_on_levels(
    own: tl.tensor, partner: tl.tensor, valid: tl.tensor, a: tl.tensor, b: tl.tensor, mixed: tl.tensor, upper: tl.tensor
) -> None:
    """Add to the gradients of a pair's two levels, given the pulls on its cells less that on the lower one.

    The two gradients are separate tensors, and each pixel has one pair in each, so no two lanes meet.
    """
    mixed = tl.where(a == b, 0.5 * upper, mixed)
    tl.store(own, tl.load(own, valid) + tl.where(a > b, mixed, upper - mixed), valid)
    tl.store(partner, tl.load(partner, valid) + tl.where(a > b, upper - mixed, mixed), valid)
