"""A threshold from a false-alarm budget, learnt from scores that include unlabelled events."""

import numpy as np

from gridqa.domain.arrays import Floats, Mask


def widened(mask: Mask, by: int) -> Mask:
    """Also the `by` entries on either side of each true one."""
    return np.convolve(mask, np.ones(2 * by + 1))[by : by + len(mask)] > 0


def alarm_threshold(scores: Floats, false_alarm_rate: float) -> float:
    """The score that normal snapshots exceed at that rate. `scores` are positive, and in time order.

    A plain quantile would land among the events. So a power-law tail is fitted to the bulk of the scores, what lies
    far beyond it is set aside with its neighbours in time, and the tail is fitted again, further out.
    """
    normal = scores
    for inner, outer in ((0.5, 0.2), (0.3, 0.05), (0.2, 0.02)):
        outer = min(max(outer, 10 / len(normal)), inner / 2)
        low, high = np.log(np.maximum(np.quantile(normal, [1 - inner, 1 - outer]), 1e-12))
        slope = (high - low) / np.log(inner / outer)
        events = widened(scores > np.exp(high + slope * np.log(outer / 1e-5)), 2)
        normal = scores if events.mean() > 0.5 else scores[~events]
    return float(np.exp(high + slope * np.log(outer / false_alarm_rate)))
