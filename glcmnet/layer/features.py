"""The features, each one formula over statistics of pixel pairs.

To add a feature, add an entry to ``DEFINITIONS``: every mode and back end then has it.
Tables use only operators, so any array type fits. Formulas use only tensor methods, so reading the names does not
import torch.
"""

from __future__ import annotations

import difflib
import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import TYPE_CHECKING

from glcmnet.kernels.statistics import Histogram, Mean, Moment, PairStatistic, SecondSingularValue

if TYPE_CHECKING:
    from torch import Tensor


@dataclass(frozen=True)
class Feature:
    """A texture feature.

    ``formula(*needs, softness)`` combines the statistics, with softness 0 for hard maps; without
    a formula the feature is its one statistic. ``scale(levels)`` is the feature's size on strong
    texture, by which ``GLCMLoss`` divides. ``delicate`` asks for float64 where a back end has it.
    """

    needs: tuple[PairStatistic, ...]
    formula: Callable[..., Tensor] | None = None
    scale: Callable[[int], float] = lambda levels: 1.0
    delicate: bool = False


def root(value: Tensor) -> Tensor:
    """Return a square root whose gradient is 0, not infinite, at 0."""
    return value.clamp_min(1e-12).sqrt().hardshrink(1.000001e-6)


def correlation(cov: Tensor, var_i: Tensor, var_j: Tensor, any_pair: Tensor, softness: float) -> Tensor:
    # A flat marginal makes both cov and spread exactly 0, so even the hard ε leaves ε / ε = 1.
    epsilon = 0.01 * softness or 2.0**-100
    spread = var_i if var_i is var_j else root(var_i * var_j)
    return cov.add(any_pair, alpha=epsilon).div_(spread + epsilon).clamp(-1, 1)


def mutual_information(joint: Tensor, h_i: Tensor, h_j: Tensor) -> Tensor:
    information = (h_i + h_j).sub_(joint)
    rounding = 2.0**-21 if joint.element_size() == 4 else 2.0**-40
    is_real = information.detach().sub(joint.detach(), alpha=rounding).sign_().relu_()  # faster than a comparison
    return information * is_real


def information_correlation_1(joint: Tensor, h_i: Tensor, h_j: Tensor, _: float) -> Tensor:
    return (mutual_information(joint, h_i, h_j) / (h_i if h_i is h_j else h_i.maximum(h_j)).clamp_min(1e-6)).neg_()


def information_correlation_2(joint: Tensor, h_i: Tensor, h_j: Tensor, _: float) -> Tensor:
    return root(-mutual_information(joint, h_i, h_j).mul_(-2).expm1())


def maximal_correlation(second: Tensor, var_i: Tensor, var_j: Tensor, any_pair: Tensor, _: float) -> Tensor:
    return second.where(var_i.minimum(var_j) > 1e-12, any_pair)  # 1 when flat, as the correlation is


def power(exponent: int) -> Callable[[int], float]:
    """Return the scale of a feature measured in levels^exponent: an eighth of the range, raised."""
    return lambda levels: (levels / 8) ** exponent


ANY_PAIR = Mean(lambda i, j, levels: 0 * i + 1)
VARIANCE_I = Moment(("i", "i"))
VARIANCE_J = Moment(("j", "j"))
SQUARES = Histogram("joint", "squares")
ENTROPY = Histogram("joint", "entropy")
ENTROPIES = (ENTROPY, Histogram("i", "entropy"), Histogram("j", "entropy"))
SECOND_SINGULAR_VALUE = SecondSingularValue()

DEFINITIONS: dict[str, Feature] = {
    "contrast": Feature((Mean(lambda i, j, levels: (i - j) ** 2),), scale=power(2)),
    "dissimilarity": Feature((Mean(lambda i, j, levels: abs(i - j)),), scale=power(1)),
    "homogeneity": Feature((Mean(lambda i, j, levels: 1 / (1 + (i - j) ** 2)),)),
    "asm": Feature((SQUARES,)),
    "energy": Feature((SQUARES,), lambda squares, _: root(squares)),
    "correlation": Feature((Moment(("i", "j")), VARIANCE_I, VARIANCE_J, ANY_PAIR), correlation),
    "mean": Feature((Mean(lambda i, j, levels: i),), scale=float),
    "variance": Feature((VARIANCE_I,), scale=power(2)),
    "std": Feature((VARIANCE_I,), lambda variance, _: root(variance), scale=power(1)),
    "entropy": Feature((ENTROPY,), scale=math.log),
    "inverse_difference": Feature((Mean(lambda i, j, levels: 1 / (1 + abs(i - j))),)),
    "inverse_difference_normalized": Feature((Mean(lambda i, j, levels: 1 / (1 + abs(i - j) / levels)),)),
    "inverse_difference_moment_normalized": Feature((Mean(lambda i, j, levels: 1 / (1 + ((i - j) / levels) ** 2)),)),
    "inverse_variance": Feature((Mean(lambda i, j, levels: (i != j) / ((i - j) ** 2 + (i == j))),)),
    "joint_maximum": Feature((Histogram("joint", "maximum"),)),
    "autocorrelation": Feature((Mean(lambda i, j, levels: i * j),), scale=lambda levels: levels**2),
    "cluster_tendency": Feature((Moment(("sum",) * 2),), scale=lambda levels: (levels / 4) ** 2),
    "cluster_shade": Feature((Moment(("sum",) * 3),), scale=lambda levels: (levels / 4) ** 3),
    "cluster_prominence": Feature((Moment(("sum",) * 4),), scale=lambda levels: (levels / 4) ** 4),
    "sum_average": Feature((Mean(lambda i, j, levels: i + j),), scale=lambda levels: 2 * levels),
    "sum_variance": Feature((Moment(("sum",) * 2),), scale=lambda levels: (levels / 4) ** 2),
    "sum_entropy": Feature((Histogram("sum", "entropy"),), scale=math.log),
    "difference_variance": Feature((Moment(("difference",) * 2),), scale=power(2)),
    "difference_entropy": Feature((Histogram("difference", "entropy"),), scale=math.log),
    "information_correlation_1": Feature(ENTROPIES, information_correlation_1, delicate=True),
    "information_correlation_2": Feature(ENTROPIES, information_correlation_2, delicate=True),
    "maximal_correlation": Feature((SECOND_SINGULAR_VALUE, VARIANCE_I, VARIANCE_J, ANY_PAIR), maximal_correlation),
}  # fmt: skip

BUILT_IN = tuple(DEFINITIONS)
FEATURES = tuple(name for name in BUILT_IN if SECOND_SINGULAR_VALUE not in DEFINITIONS[name].needs)
"""The names of the 26 built-in features that a map can show. Regions also have ``maximal_correlation``."""
PAPER_FEATURES = ("contrast", "inverse_difference", "asm", "dissimilarity", "correlation", "entropy")

SAME_WHEN_SYMMETRIC: dict[PairStatistic, PairStatistic] = {VARIANCE_J: VARIANCE_I, ENTROPIES[2]: ENTROPIES[1]}

KEYS = {name: name for name in BUILT_IN}
"""The key in ``DEFINITIONS`` of each name. A user's feature gets a new key each time that it is registered.

So what a key stands for never changes, and whatever is cached or compiled under it cannot go stale.
"""


def is_built_in(name: str) -> bool:
    return name.lower() in BUILT_IN


def suggestion(value: object, choices: Iterable[str]) -> str:
    """Return a sentence that offers the nearest choice, or nothing if none is near."""
    nearest = difflib.get_close_matches(str(value), choices, n=1)
    return f" Did you mean {nearest[0]!r}?" if nearest else ""


def key_of(name: str) -> str:
    """Return the key of a feature's present definition, or raise a ``ValueError`` that names the fix."""
    if name not in KEYS:
        hint = suggestion(name, KEYS)
        raise ValueError(
            f"unknown feature {name!r}.{hint} If it is your own, call glcmnet.register_feature({name!r}, ...) first. "
            f"Choose from: {', '.join(KEYS)}"
        )
    return KEYS[name]


def plan(keys: Sequence[str], symmetric: bool) -> tuple[tuple[PairStatistic, ...], tuple[tuple[int, ...], ...]]:
    """Return the distinct statistics that the features need, and where each feature finds its own.

    The singular value, which is computed apart from the others, comes last.
    """
    same = SAME_WHEN_SYMMETRIC if symmetric else {}
    needs = [[same.get(need, need) for need in DEFINITIONS[key].needs] for key in keys]
    place: dict[PairStatistic, int] = {}
    for last in (False, True):
        for need in [need for group in needs for need in group if isinstance(need, SecondSingularValue) == last]:
            place.setdefault(need, len(place))
    return tuple(place), tuple(tuple(place[need] for need in group) for group in needs)


remembered_plan = lru_cache(maxsize=256)(plan)


def evaluate(
    keys: Sequence[str], places: Sequence[Sequence[int]], known: Sequence[Tensor], softness: float
) -> list[Tensor]:
    """Return each feature, given the values of the statistics that ``plan`` listed."""
    values = []
    for key, own in zip(keys, places, strict=True):
        formula, needs = DEFINITIONS[key].formula, [known[place] for place in own]
        values.append(formula(*needs, softness) if formula else needs[0])
    return values
