"""The FFT's expected curve, and readings that stay away from it for hours."""

import numpy as np

from gridqa.domain.arrays import Floats
from gridqa.domain.timeline import Timeline
from gridqa.meters.findings import Finding


def sustained_departures(x: Floats, profile: np.ndarray, timeline: Timeline) -> list[Finding]:
    return []
