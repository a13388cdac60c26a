"""Sharing out an anomaly among the signals.

The largest deviation is often an effect: when a line opens, the losses rise most on the detour. So each feature gets
the same say once it is far enough out, and each view of it votes for the largest rises, and for the largest falls.
"""

import numpy as np

from gridqa.domain.arrays import Floats, Ints, Mask


def blame_weights(views: list[Floats], evidence: Floats, flat: Mask, feature: Ints, threshold: float) -> Floats:
    """Weights shaped (times, signals), from signed z-scores, the evidence behind the alarm, and what froze or died."""
    weights = flat + _vote(evidence, threshold) / 2
    for peers in (feature == number for number in np.unique(feature)):
        for z in views:
            weights[:, peers] += _vote(-z[:, peers], threshold) + _vote(z[:, peers], threshold)
    return weights


def _vote(z: Floats, threshold: float) -> Floats:
    """One vote a row, spread over its highest values; less than one if none reaches the threshold."""
    power = np.fmax(z, 0) ** 4
    strength = np.minimum(power.max(1, keepdims=True) / threshold**4, 1)
    return strength * power / (power.sum(1, keepdims=True) + 1e-12)
