"""The textbook outlier tests that the smart-meter paper compares itself with. Each judges one meter's values."""

import numpy as np
from scipy import stats

from gridqa.domain.arrays import Floats, Mask


def interquartile_range(values: Floats) -> Mask:
    """Tukey's fences, one and a half interquartile ranges beyond the quartiles."""
    low, high = np.quantile(values, [0.25, 0.75])
    return (values < low - 1.5 * (high - low)) | (values > high + 1.5 * (high - low))


def grubbs(values: Floats, significance: float = 0.05) -> Mask:
    """Grubbs's two-sided test, repeated without the most extreme value until that one passes."""
    order = np.argsort(values)
    low, high = 0, len(values)
    counts = np.arange(3, max(len(values), 3) + 1)
    t = stats.t.isf(significance / (2 * counts), counts - 2)
    critical = (counts - 1) * t / np.sqrt(counts * (counts - 2 + t * t))
    ordered = values[order]
    while high - low >= 3:
        kept = ordered[low:high]
        below, above = np.abs(kept[[0, -1]] - kept.mean())
        if kept[0] == kept[-1] or max(below, above) <= critical[len(kept) - 3] * kept.std(ddof=1):
            break
        low, high = (low + 1, high) if below > above else (low, high - 1)
    outlier = np.ones(len(values), bool)
    outlier[order[low:high]] = False
    return outlier


def chi_squared(values: Floats, significance: float = 0.01) -> Mask:
    """The squared distance from the mean, in variances, against the chi-squared distribution."""
    return (values - values.mean()) ** 2 > stats.chi2.isf(significance, 1) * values.var()
