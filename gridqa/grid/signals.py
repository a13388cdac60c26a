"""Signals: the (node, feature) pairs that a model watches, each on a scale of its own."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from gridqa.domain.arrays import Floats, Ints, Mask
from gridqa.domain.errors import GridqaError

MIN_VALUES = 100
_LARGEST = 1e4


@dataclass(frozen=True)
class Signals:
    node: Ints
    feature: Ints
    rooted: Mask
    """Quantities that are never negative vary in proportion to their size, which a square root evens out."""
    centre: Floats
    spread: Floats
    constant: Floats
    """Shaped (nodes, features): the value of each pair that does not vary, and so is not a signal. NaN elsewhere."""

    def __len__(self) -> int:
        return len(self.node)

    @classmethod
    def learnt(cls, values: Floats) -> Self:
        """From (times, nodes, features). Quantiles keep error codes out of the scales."""
        node, feature = np.nonzero(np.isfinite(values).sum(0) >= MIN_VALUES)
        if not len(node):
            raise GridqaError(f"No node has {MIN_VALUES} values of any feature yet. Load more snapshots.")
        lowest, highest = np.nanquantile(values[:, node, feature], [0.001, 0.999], axis=0, method="nearest")
        varies = highest > lowest
        if not varies.any():
            raise GridqaError("No feature varies, so there is nothing to learn. Check the source of the snapshots.")
        constant = np.full(values.shape[1:], np.nan)
        constant[node[~varies], feature[~varies]] = lowest[~varies]
        node, feature, rooted = node[varies], feature[varies], lowest[varies] >= 0
        quantiles = np.nanquantile(
            _root(values[:, node, feature], rooted), [0.001, 0.05, 0.5, 0.95, 0.999], axis=0, method="nearest"
        )
        usual, whole = quantiles[3] - quantiles[1], quantiles[4] - quantiles[0]
        return cls(node, feature, rooted, quantiles[2], np.where(usual > 0, usual, whole) / 3, constant)

    def raw(self, values: Floats) -> Floats:
        """Shaped (times, signals)."""
        return values[:, self.node, self.feature]

    def scaled(self, values: Floats) -> Floats:
        with np.errstate(over="ignore"):
            return ((_root(self.raw(values), self.rooted) - self.centre) / self.spread).clip(-_LARGEST, _LARGEST)

    def unscaled(self, scaled: Floats) -> Floats:
        roots = scaled * self.spread + self.centre
        return np.where(self.rooted, roots * np.abs(roots), roots)


def _root(values: Floats, where: Mask) -> Floats:
    return np.where(where, np.sign(values) * np.sqrt(np.abs(values)), values)
