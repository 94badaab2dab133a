"""What one call of the layer computes: which statistics its features need, and how they become maps."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache

import torch
from torch import Tensor

from glcmnet.kernels.statistics import Histogram, Request
from glcmnet.layer.features import BUILT_IN, DEFINITIONS, evaluate, key_of, plan
from glcmnet.layer.options import Options


@dataclass(frozen=True)
class Job:
    keys: tuple[str, ...]
    places: tuple[tuple[int, ...], ...]
    """For each feature, the numbers of its statistics."""
    request: Request
    softness: float
    averages: bool
    precise: tuple[bool, ...]
    """For each statistic, whether it should be float64."""
    as_feature: tuple[int | None, ...]
    """For each statistic, the feature that is just that statistic, if nothing else needs it."""
    has_users_formula: bool

    def features(self, statistics: Sequence[Tensor], offset_axis: int) -> list[Tensor]:
        """Turn a map for each statistic into one for each feature."""
        maps = evaluate(self.keys, self.places, statistics, self.softness)
        return [value.mean(offset_axis, keepdim=True) for value in maps] if self.averages else maps

    def stacked_features(self, statistics: Tensor) -> Tensor:
        """Turn (N, planes, offsets, statistics, …) into (N, planes, offsets, features, …)."""
        return torch.stack(self.features(statistics.unbind(3), 2), dim=3)


def job_for(options: Options, soft: bool) -> Job:
    """Return a call's job. Each call asks anew, as a user's feature may have been registered again."""
    keys, softness = tuple([key_of(name) for name in options.features]), options.softness if soft else 0.0
    make = _make_job if torch.compiler.is_compiling() else _remembered_job
    return make(keys, options.levels, options.counts_both_ways, softness, options.average_offsets)


def _make_job(keys: tuple[str, ...], levels: int, symmetric: bool, softness: float, averages: bool) -> Job:
    statistics, places = plan(keys, symmetric)
    features = [DEFINITIONS[key] for key in keys]
    delicate = [need for feature in features if feature.delicate for need in feature.needs]
    indices = [need.index for need in delicate if isinstance(need, Histogram)]
    precise = tuple([isinstance(statistic, Histogram) and statistic.index in indices for statistic in statistics])
    as_feature = []
    for place in range(len(statistics)):
        users = [number for number, own in enumerate(places) if place in own]
        alone = len(users) == 1 and not (features[users[0]].formula or averages or precise[place])
        as_feature.append(users[0] if alone else None)
    theirs = any(DEFINITIONS[key].formula is not None for key in keys if key not in BUILT_IN)
    request = Request(statistics, levels, symmetric, softness > 0)
    return Job(keys, places, request, softness, averages, precise, tuple(as_feature), theirs)


_remembered_job = lru_cache(maxsize=256)(_make_job)
