"""The FFT's expected curve, and readings that stay away from it for hours."""

import numpy as np
from scipy import fft

from gridqa.domain.arrays import Floats
from gridqa.domain.timeline import Timeline
from gridqa.meters.findings import Finding
from gridqa.meters.windows import intervals_in, padded

_WINDOW_HOURS = 32
_PADDING_HOURS = 4


def low_passed(residual: Floats, timeline: Timeline, cycles_a_day: float) -> Floats:
    """A Gaussian low-pass of each day, padded with the hours around it. Absent readings count as zero."""
    width, padding = intervals_in(_WINDOW_HOURS, timeline), intervals_in(_PADDING_HOURS, timeline)
    wide = padded(residual, padding, width)
    wide[np.isnan(wide)] = 0
    windows = np.lib.stride_tricks.sliding_window_view(wide, width, axis=1)[:, timeline.day_offsets[:-1]]
    # Doubles: the FFT may round differently with the number of windows, and the last digits must not show.
    spectrum = fft.rfft(windows.astype(float))
    spectrum *= np.exp(-0.5 * (fft.rfftfreq(width, 1 / timeline.per_day) / cycles_a_day) ** 2)
    smooth = fft.irfft(spectrum, width, overwrite_x=True).reshape(len(residual), -1)
    return smooth.take(timeline.day_index * width + padding + timeline.slot, axis=1).astype(np.float32)


def sustained_departures(x: Floats, profile: np.ndarray, timeline: Timeline) -> list[Finding]:
    return []
