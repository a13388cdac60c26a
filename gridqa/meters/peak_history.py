"""How a meter's peaks have looked: the part of its profile that the spike detector reads."""

import numpy as np

from gridqa.domain.arrays import Floats
from gridqa.meters.windows import quantiles

PEAK_FIELDS: dict[str, tuple[int, ...]] = {}


def count_peaks(profile: np.ndarray, days: Floats) -> None:
    held = np.minimum(days[..., 1:], days[..., :-1])
    profile["usual_peak"] = quantiles(np.fmax.reduce(held, axis=2), 0.5)[0]
