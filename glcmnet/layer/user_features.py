"""Users' own features. Importing this does not import torch."""

from __future__ import annotations

import hashlib
import inspect
import re
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import lru_cache
from typing import TYPE_CHECKING, Any, get_args

import numpy as np

from glcmnet.arrays import Array
from glcmnet.kernels.statistics import Histogram, Index, Mean, Moment, PairStatistic, Request
from glcmnet.kernels.tables import SUMMARIES
from glcmnet.layer.features import ANY_PAIR, DEFINITIONS, KEYS, Feature, evaluate, is_built_in, key_of, plan
from glcmnet.layer.options import check_choice

if TYPE_CHECKING:
    from torch import Tensor

Table = Callable[[Any, Any, int], Any]


def register_feature(
    name: str,
    table: Table | None = None,
    *,
    statistics: Sequence[PairStatistic] | None = None,
    formula: Callable[..., Tensor] | None = None,
    scale: float | Callable[[int], float] = 1.0,
) -> None:
    """Add a feature, which every mode and back end then has under ``name``.

    Registering a name again replaces its definition, in layers that already exist too.

    Examples:
        >>> from glcmnet import glcm_features
        >>> register_feature("jumps", table=lambda i, j, levels: abs(i - j) > levels / 2)
        >>> glcm_features(np.array([[0, 255, 255]], np.uint8), features=["jumps"], window=None).item()
        0.5

    Args:
        name: letters, digits and underscores.
        table: the feature is the mean of ``table(i, j, levels)`` over the pairs of levels (i, j).
        statistics: instead of a table, a list of ``Mean``, ``Moment`` and ``Histogram``.
        formula: takes one tensor for each statistic, and may take the softness after them (0 for hard maps).
        scale: the feature's size on strong texture, by which ``GLCMLoss`` divides, or a function of the levels.
    """
    if not isinstance(name, str) or not re.fullmatch(r"[A-Za-z]\w*", name, re.ASCII):
        raise ValueError(f"a feature's name must be a letter and then letters, digits or underscores, got {name!r}")
    name = name.lower()
    if is_built_in(name):
        raise ValueError(f"{name!r} is a built-in feature: choose another name")
    if (table is None) == (statistics is None):
        raise ValueError(f"feature {name!r} needs either a table, or statistics and a formula")
    needs = tuple(_checked(name, need) for need in ([Mean(table)] if table is not None else statistics or ()))
    if not needs or (formula is None and len(needs) > 1):
        raise ValueError(f"feature {name!r} needs one statistic, or several and a formula that combines them")
    if not callable(scale) and not 0 < scale < np.inf:
        raise ValueError(f"the scale of feature {name!r} must be above 0, got {scale!r}")
    size = scale if callable(scale) else lambda levels: scale
    key = f"{name}#{len(DEFINITIONS)}"
    if formula is None:
        DEFINITIONS[key] = Feature(needs, scale=size)
    else:
        DEFINITIONS[key] = Feature((*needs, ANY_PAIR), _zero_without_pairs(name, formula, len(needs)), size)
    KEYS[name] = key


def fingerprint(name: str, levels: int) -> str:
    """Return a short text that changes when a user's feature gives other values. A built-in one gives its name."""
    return name.lower() if is_built_in(name) else _fingerprint(key_of(name.lower()), levels)


@lru_cache(maxsize=256)
def _fingerprint(key: str, levels: int) -> str:
    """Hash the tables whole, and a formula by its values on matrices from flat to noisy."""
    import torch

    from glcmnet.kernels.portable import matrix_statistics

    i, j = np.indices((levels, levels), dtype=np.float64)
    digest = hashlib.sha256()
    for need in DEFINITIONS[key].needs:  # float32 hides the last bits, in which machines differ
        if isinstance(need, Mean):
            digest.update((need.table(i, j, levels) + 0.0).astype("<f4").tobytes())
        else:
            digest.update(repr(need).encode())
    if DEFINITIONS[key].formula:
        uneven = 1 + (7 * i + 3 * j + i * j) % 11
        centres, spreads = (levels // 5, levels // 2, levels - 1), (0.01, 0.7, 2, levels / 8, levels)
        probes = np.array([uneven * np.exp(-(abs(i - c) + abs(j - c)) / s) for c in centres for s in spreads]).round(6)
        statistics, places = plan([key], False)
        matrices = torch.from_numpy(probes / probes.sum((1, 2), keepdims=True))
        known = matrix_statistics(matrices, Request(statistics, levels, False, False)).unbind(1)
        for softness in (0.0, 0.5):
            values = evaluate([key], places, known, softness)[0].tolist()
            digest.update(" ".join(f"{round(value, 9) + 0.0:.5g}" for value in values).encode())
    return digest.hexdigest()[:16]


def _checked(name: str, statistic: object) -> PairStatistic:
    indices = get_args(Index)
    if isinstance(statistic, Mean) and callable(statistic.table):
        return Mean(_for_any_array(name, statistic.table))
    if isinstance(statistic, Histogram):
        check_choice("index", statistic.index, indices)
        check_choice("summary", statistic.summary, SUMMARIES)
        return statistic
    if isinstance(statistic, Moment):
        factors = tuple(statistic.factors)
        for factor in factors:
            check_choice("factor", factor, [index for index in indices if index != "joint"])
        if len(factors) == 2 or (len(factors) in (3, 4) and len(set(factors)) == 1):
            return Moment(factors)
        raise ValueError(f"a Moment of feature {name!r} takes any two factors, or one three or four times: {factors}")
    raise ValueError(f"feature {name!r} takes Mean(function), Moment and Histogram as statistics, got {statistic!r}")


def _for_any_array(name: str, function: Table) -> Table:
    """Return a table that takes arrays and tensors alike, whichever library the user wrote it with."""
    import torch

    def on_arrays(i: Array, j: Array, levels: int) -> Array:
        with np.errstate(all="ignore"):
            values = np.broadcast_to(np.asarray(_call(function, i.copy(), j.copy(), levels), np.float64), i.shape)
        if (wrong := ~(np.abs(values) < np.finfo(np.float32).max)).any():
            raise ValueError(
                f"the table of feature {name!r} gives {values[wrong][0]} at i={i[wrong][0]:g}, j={j[wrong][0]:g} with "
                f"{levels} levels: it must be finite, in float32 too, for every pair of levels"
            )
        return values

    @lru_cache(maxsize=8)
    def every_cell(levels: int) -> Array:
        i, j = np.indices((levels, levels), dtype=np.float64)
        return on_arrays(i, j, levels).ravel()

    @torch.compiler.assume_constant_result  # so the compiler never traces the user's code
    def as_tensor(levels: int, dtype: torch.dtype, device: torch.device) -> Tensor:
        return torch.tensor(every_cell(levels), dtype=dtype, device=device)

    def table(i: Any, j: Any, levels: int) -> Any:
        if not isinstance(i, torch.Tensor):
            return on_arrays(i, j, levels)
        return as_tensor(levels, i.dtype, i.device)[(i * levels + j).long()]

    return table


def _call(function: Table, i: Array, j: Array, levels: int) -> Any:
    """Call a function that was written for NumPy, for torch, or for one pair of numbers."""
    import torch

    with suppress(TypeError, ValueError, AttributeError):
        return function(i, j, levels)
    with suppress(TypeError, ValueError, RuntimeError):
        return function(torch.from_numpy(i), torch.from_numpy(j), levels).numpy()
    return np.vectorize(function, otypes=[float])(i.astype(int), j.astype(int), levels)


def _zero_without_pairs(name: str, formula: Callable[..., Tensor], count: int) -> Callable[..., Tensor]:
    """Keep the rule that a window without a pair gives 0, even where the formula would divide 0 by 0."""
    takes_softness = not _accepts(formula, count) or "softness" in _parameters(formula)
    if not _accepts(formula, count + takes_softness):
        raise ValueError(f"the formula of feature {name!r} must take its {count} statistics, and may take the softness")

    def guarded(*arguments: Any) -> Tensor:
        *known, any_pair, softness = arguments
        counted = any_pair > 0
        value = formula(*[value.where(counted, 1) for value in known], *[softness] * takes_softness)
        return value.to(any_pair.dtype).where(counted, 0)

    return guarded


def _parameters(function: Callable[..., Any]) -> list[str]:
    with suppress(ValueError):  # functions written in C, such as torch.sqrt, have no signature
        return list(inspect.signature(function).parameters)
    return []


def _accepts(function: Callable[..., Any], count: int) -> bool:
    try:
        return not _parameters(function) or bool(inspect.signature(function).bind(*range(count)))
    except TypeError:
        return False
