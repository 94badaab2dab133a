"""A random forest on a bank of texture maps and smoothed filters, for a few painted strokes."""

import math
from collections.abc import Iterable

import numpy as np
import torch
from einops import rearrange
from torch import Tensor

from glcmnet.arrays import Array
from glcmnet.layer.module import GLCM
from glcmnet.models import bank
from glcmnet.models.baselines import filters
from glcmnet.models.baselines.fitted import FittedModel, LazyPicture, Sample, region_of
from glcmnet.models.baselines.pixels import draw_pixels
from glcmnet.models.baselines.trees import Trees
from glcmnet.models.texture import Front

_LEAST = 1e-6
"""Added to each probability, so that its logarithm is finite."""
_SURPRISE = 0.02
"""Added to each class's share of the surroundings, so that a small object stays if the trees are sure of it."""
_CONTEXT, _NEAR, _BROAD = 96, 32, 0.3
"""The usual context; how far from a label its class is looked for; and the share found there in a broad class."""
_BAND = 1 << 14
"""Pixels that the trees are given at once."""
_LEAVES = 5000
"""About the most that a tree has."""


class Forest(FittedModel):
    """Pictures (N, C, H, W) to log-probabilities (N, K, H, W).

    Its trees split at random thresholds (Geurts et al. 2006), which learns a little more from few labels.

    Args:
        trees: how many are grown.
        smoothing: the standard deviation, in pixels, of the blur that the trees' votes are given.
        context: each class's vote is weighted by its share of the votes within this many pixels,
            so a doubtful pixel follows its surroundings. That would erase thin things, so if unset it is
            96 where every class is found to form broad regions, and 0 otherwise.
        pixels: about the most labelled pixels that it is fitted on.
    """

    body: Trees
    breadth: Tensor
    """For the thinnest class, the share of the pixels near its labels that the trees give to it too."""

    def __init__(
        self,
        front: Front,
        num_classes: int,
        trees: int = 100,
        smoothing: float = 1,
        context: int | None = None,
        pixels: int = 50_000,
    ) -> None:
        limits = [
            ("trees", trees, int, 1, 10_000),
            ("pixels", pixels, int, 100, 10**7),
            ("context", context or 0, int, 0, 512),
        ]
        for name, value, kind, low, high in [*limits, ("smoothing", smoothing, int | float, 0, 64)]:
            if not isinstance(value, kind) or not low <= value <= high:
                raise ValueError(f"the forest's {name} must be a number from {low} to {high}, got {value!r}")
        layers = [layer for layer in front.modules() if isinstance(layer, GLCM)]
        if any(layer.options.window is None or layer.options.learns for layer in layers):
            raise ValueError("the forest needs fixed, local maps: drop learn_bins, planes 'learned' and window null")
        names = filters.filter_names(front.in_channels) + (front.texture.names if front.texture else [])
        super().__init__(front, Trees(num_classes, len(names)))
        self.names, self.num_classes = names, num_classes
        self.trees, self.smoothing, self._context, self.pixels = trees, smoothing, context, pixels
        self.register_buffer("breadth", torch.tensor(0.0))
        self._stride = math.lcm(*(layer.options.stride for layer in layers))
        self._halo = max(filters.REACH, bank.reach(layers))

    @property
    def context(self) -> int:
        if self._context is None:
            return _CONTEXT if self.breadth >= _BROAD else 0
        return self._context

    @property
    def reach(self) -> int:
        return self._halo + max(filters.blur_reach(self.smoothing), self.context)

    def importances(self) -> dict[str, float]:
        """Return each feature's share of what the trees' splits gained, largest first."""
        return dict(sorted(zip(self.names, self.body.importances.tolist(), strict=True), key=lambda pair: -pair[1]))

    def features(self, picture: Tensor) -> Tensor:
        """Return the features (F, H, W) of one picture (C, H, W), in the order of ``names``."""
        return torch.cat(self._feature_groups(picture))

    def _feature_groups(self, picture: Tensor) -> list[Tensor]:
        known = ~picture.isnan().any(0)
        groups = [torch.from_numpy(filters.filter_responses(picture.numpy(force=True), known.numpy(force=True)))]
        if texture := self.front.texture:
            parts = texture.of_each_layer(picture.where(known, torch.nan)[None])
            parts = [texture.scramble(torch.cat(parts, dim=1))] if texture.shuffled else parts
            groups += [part[0].cpu() for part in parts]
        return groups

    def _votes(self, picture: Tensor) -> Array:
        """Return the trees' votes (K, H, W). The features are joined a band at a time, which halves the memory."""
        bands = (group.flatten(1).split(_BAND, dim=1) for group in self._feature_groups(picture))
        votes = torch.cat([self.body(torch.cat(band)) for band in zip(*bands, strict=True)], dim=1)
        return rearrange(votes, "k (h w) -> k h w", h=picture.shape[1]).numpy()

    def heads(self, images: Tensor, halo: int = 0) -> list[Tensor]:
        if torch.compiler.is_exporting():
            raise ValueError("a forest cannot be exported: only networks can")
        pictures = self.front.checked(images).float()
        shares = torch.empty(len(pictures), self.num_classes, *pictures.shape[2:])
        for picture, own in zip(pictures, shares, strict=True):
            planes, known = self._votes(picture), ~picture.isnan().any(0).numpy(force=True)
            own.copy_(torch.from_numpy(filters.blur(planes, known, self.smoothing)))
            if self.context:
                own *= torch.from_numpy(filters.wide_mean(planes, known, self.context)) + _SURPRISE
        inner = slice(halo, -halo or None)
        return [(shares[..., inner, inner] + _LEAST).log().log_softmax(1).to(images.device)]

    @torch.no_grad()
    def fit(self, samples: Iterable[Sample], seed: int) -> None:
        from sklearn.ensemble import ExtraTreesClassifier

        pairs = [(picture, np.asarray(labels)) for picture, labels in samples]
        masks, random, parts = [mask for _, mask in pairs], np.random.default_rng(seed), []
        for number, rows, columns in draw_pixels(masks, self.num_classes, self.pixels, self._halo, random):
            parts.append(self._examples(*pairs[number], rows, columns, random))
        if len({label for labels, _, _ in parts for label in np.unique(labels)}) < 2:
            raise ValueError("the training labels show fewer than two classes: label some pixels of another")
        labels, table, neighbours = (np.concatenate(column) for column in zip(*parts, strict=True))
        leaf = max(1, len(labels) // _LEAVES)
        forest = ExtraTreesClassifier(
            self.trees, min_samples_leaf=leaf, random_state=seed, n_jobs=torch.get_num_threads()
        )
        self.body.take(forest.fit(table, labels))
        agrees = self.body(torch.from_numpy(neighbours).T).argmax(0).numpy() == labels
        self.breadth.fill_(min(agrees[labels == label].mean() for label in np.unique(labels)))

    def _examples(
        self, picture: Tensor | LazyPicture, mask: Array, rows: Array, columns: Array, random: np.random.Generator
    ) -> tuple[Array, Array, Array]:
        """Return the labels and features (pixels, F) of these pixels, and the features of a pixel near each."""
        down, across = self._around(rows, mask.shape[0]), self._around(columns, mask.shape[1])
        region = self.front.checked(region_of(picture, down, across)[None].to(self.front.mean.device))[0].float()
        features, known = self.features(region).numpy(), ~region.isnan().any(0).numpy(force=True)
        own = np.stack([rows - down.start, columns - across.start])
        near = (own + random.integers(-_NEAR, _NEAR + 1, own.shape)).clip(0, np.array(known.shape)[:, None] - 1)
        near, taken = np.where(known[*near], near, own), known[*own]
        return mask[rows, columns][taken], features[:, *own].T[taken], features[:, *near].T[taken]

    def _around(self, places: Array, size: int) -> slice:
        """Return what must be read for these pixels' features to be those of the whole image."""
        start = max(int(places.min()) - self._halo, 0) // self._stride * self._stride
        return slice(start, min(int(places.max()) + 1 + self._halo, size))
