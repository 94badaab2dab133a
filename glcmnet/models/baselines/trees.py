"""Decision trees as plain tensors: scikit-learn grows them, and a Numba kernel walks them."""

from collections.abc import Mapping
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from glcmnet.arrays import Array
from glcmnet.kernels.cpu.lanes import fma, load32, peek, store, total, where, zeros32
from glcmnet.kernels.cpu.support import entry_point
from glcmnet.kernels.cpu.threads import share_out

_FEATURE, _LOW, _HIGH = range(3)
"""Columns of a node: what it tests, and where values up to its threshold and above it go."""
_LEAF = -1
"""As a node's feature. Its other columns then hold its row of ``shares``."""
_RUN = 256
"""Pixels that pass through each tree together, so that their features stay in the cache."""


class Trees(nn.Module):
    """Features (F, pixels) to the mean over the trees of their leaves' class shares, (K, pixels)."""

    roots: Tensor
    nodes: Tensor
    thresholds: Tensor
    shares: Tensor
    importances: Tensor

    def __init__(self, classes: int, features: int) -> None:
        super().__init__()
        self.register_buffer("roots", torch.zeros(0, dtype=torch.int32))
        self.register_buffer("nodes", torch.zeros(0, 3, dtype=torch.int32))
        self.register_buffer("thresholds", torch.zeros(0))
        self.register_buffer("shares", torch.zeros(0, classes))
        self.register_buffer("importances", torch.zeros(features))
        self.register_load_state_dict_pre_hook(Trees._make_room)

    def take(self, forest: Any) -> None:
        """Copy the trees of a fitted scikit-learn forest, whose classes are some of ours."""
        roots, leaves, nodes, thresholds, shares = [0], 0, [], [], []
        for tree in (estimator.tree_ for estimator in forest.estimators_):
            is_leaf = tree.children_left < 0
            rows, leaves = leaves + is_leaf.cumsum() - 1, leaves + tree.n_leaves
            low, high = (np.where(is_leaf, rows, roots[-1] + to) for to in (tree.children_left, tree.children_right))
            nodes.append(np.stack([np.where(is_leaf, _LEAF, tree.feature), low, high], axis=1))
            rounded = tree.threshold.astype(np.float32)  # down, so that a float32 value goes the same way as before
            thresholds.append(np.where(rounded > tree.threshold, np.nextafter(rounded, np.float32(-np.inf)), rounded))
            shares.append(np.zeros((tree.n_leaves, self.shares.shape[1]), np.float32))
            shares[-1][:, forest.classes_] = tree.value[is_leaf, 0]
            roots.append(roots[-1] + tree.node_count)
        found = {"nodes": nodes, "thresholds": thresholds, "shares": shares}
        state = {name: torch.from_numpy(np.concatenate(parts)) for name, parts in found.items()}
        state |= {"roots": torch.tensor(roots[:-1]), "importances": torch.from_numpy(forest.feature_importances_)}
        self.load_state_dict(state)

    def _make_room(self, state: Mapping[str, Tensor], prefix: str, *_: object) -> None:
        """Check saved trees, since the kernel trusts every index, and take on their sizes."""
        names = "roots", "nodes", "thresholds", "shares"
        if any(prefix + name not in state for name in names):
            return  # torch reports what is missing
        given = {name: state[prefix + name].to(self.get_buffer(name)) for name in names}
        fit = all(value.ndim and value.shape[1:] == self.get_buffer(name).shape[1:] for name, value in given.items())
        if not fit or not _sound(**given, features=len(self.importances)):
            raise RuntimeError("the saved trees are damaged, or were grown for other classes or features")
        for name, value in given.items():
            setattr(self, name, torch.empty_like(value, memory_format=torch.contiguous_format))

    def forward(self, features: Tensor) -> Tensor:
        if not len(self.roots):
            raise ValueError("the forest has no trees yet: fit it first")
        if len(features) != len(self.importances):
            raise ValueError(f"the trees take {len(self.importances)} features, but got {len(features)}")
        tables = (self.roots, self.nodes, self.thresholds.float(), self.shares.float(), features.float())
        votes = np.empty((self.shares.shape[1], features.shape[1]), np.float32)
        roots, nodes, thresholds, shares, values = (table.contiguous().numpy(force=True) for table in tables)
        share_out(-(-votes.shape[1] // _RUN), partial(_vote, roots, nodes, thresholds, shares, values, votes))
        return torch.from_numpy(votes)


def _sound(roots: Tensor, nodes: Tensor, thresholds: Tensor, shares: Tensor, features: int) -> bool:
    """Tell whether every index is in range. Children must come after their parent, so every walk ends."""
    tested, children = nodes[:, _FEATURE], nodes[:, _LOW:]
    is_leaf, own = (tested == _LEAF)[:, None], torch.arange(len(nodes), device=nodes.device)[:, None]
    checks = [
        (roots >= 0) & (roots < len(nodes)),
        (tested >= _LEAF) & (tested < features),
        torch.where(is_leaf, (children >= 0) & (children < len(shares)), (children > own) & (children < len(nodes))),
        (shares >= 0) & (shares <= 1.001),
    ]
    return len(thresholds) == len(nodes) and all(check.all() for check in checks)


@entry_point
def _vote(
    roots: Array, nodes: Array, thresholds: Array, shares: Array, features: Array, votes: Array, begin: int, end: int
) -> None:
    """Walk 32 neighbouring pixels down a tree together. They mostly agree, and part only where they do not."""
    count = features.shape[1]
    values, sums = np.zeros((len(features), _RUN), np.float32), np.zeros((len(votes), _RUN), np.float32)
    # Groups that wait their turn: a node, a size, and 1 for each pixel in the group. None is empty, so 32 are enough.
    waiting, sizes, groups = np.empty(32, np.intp), np.empty(32, np.float32), np.empty((32, 32), np.float32)
    for first in range(begin * _RUN, end * _RUN, _RUN):
        length = min(_RUN, count - first)
        for feature in range(len(features)):
            for pixel in range(length):
                values[feature, pixel] = peek(features, feature * count + first + pixel)
        sums[:] = 0
        for root in roots:
            for start in range(0, length, 32):
                node, size, group, depth = np.intp(root), np.float32(32), zeros32(sums) + 1, 0
                while depth >= 0:
                    feature = peek(nodes, 3 * node + _FEATURE)
                    low, high = peek(nodes, 3 * node + _LOW), peek(nodes, 3 * node + _HIGH)
                    if feature == _LEAF:
                        for label in range(len(sums)):
                            at, share = label * _RUN + start, peek(shares, low * len(sums) + label)
                            store(sums, at, fma(group, share, load32(sums, at)))
                        depth -= 1
                        node, size, group = waiting[depth], sizes[depth], load32(groups, 32 * max(depth, 0))
                        continue
                    above = where(load32(values, feature * _RUN + start) > peek(thresholds, node), group, 0)
                    size_above = total(above)
                    if 0 < size_above < size:
                        waiting[depth], sizes[depth] = high, size_above
                        store(groups, 32 * depth, above)
                        size, group, depth = size - size_above, group - above, depth + 1
                        node = low
                    else:
                        node = high if size_above else low
        for label in range(len(sums)):
            for pixel in range(length):
                votes[label, first + pixel] = sums[label, pixel] / len(roots)
