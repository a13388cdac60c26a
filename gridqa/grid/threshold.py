"""A threshold from a false-alarm budget, learnt from scores that include unlabelled events."""

import numpy as np

from gridqa.domain.arrays import Floats, Mask


def widened(mask: Mask, by: int) -> Mask:
    """Also the `by` entries on either side of each true one."""
    return np.convolve(mask, np.ones(2 * by + 1))[by : by + len(mask)] > 0


def alarm_threshold(scores: Floats, false_alarm_rate: float) -> float:
    """The score that normal snapshots exceed at that rate. `scores` are positive, and in time order.

    A plain quantile would land among the events. A score is a maximum over many signals, so its logarithm is taken
    to follow a Gumbel law. That is fitted to the low scores, what lies far beyond it is set aside with its neighbours
    in time, and the law is fitted again, further out.
    """
    normal = scores
    for inner, outer, beyond in ((0.8, 0.4, 1e-3), (0.6, 0.2, 1e-3), (0.4, 0.05, 1e-4)):
        events = widened(scores > _extrapolated(normal, inner, outer, beyond), 2)
        normal = scores if events.mean() > 0.5 else scores[~events]
    return _extrapolated(normal, 0.15, 0.01, false_alarm_rate)


def _extrapolated(scores: Floats, inner: float, outer: float, wanted: float) -> float:
    """The score that the share `wanted` exceeds, by the Gumbel law through those that two larger shares exceed."""
    outer = min(max(outer, 10 / len(scores)), 0.4)
    shares = np.array([max(inner, 2 * outer), outer, wanted])
    low, high = np.log(np.maximum(np.quantile(scores, 1 - shares[:2]), 1e-12))
    at_low, at_high, at_wanted = -np.log(-np.log1p(-shares))
    return float(np.exp(high + (high - low) * (at_wanted - at_high) / (at_high - at_low)))
