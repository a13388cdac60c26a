"""The FFT's expected curve, and readings that stay away from it for hours."""

import numpy as np
from scipy import fft

from gridqa.domain.arrays import Floats
from gridqa.domain.labels import Quality, Reason
from gridqa.domain.timeline import Timeline
from gridqa.meters.findings import Finding
from gridqa.meters.profiles import SUNDAY, day_kind, usual_curve, usual_value
from gridqa.meters.windows import by_day, intervals_in, padded, quantiles, single_precision

SPREADS_AWAY = 4.5
_REGULAR = 0.25
_ABOVE_AN_EMPTY_HOME_KW = 0.5
_SPREADS_AWAY_ALONE = 6.0
_LEAST_SPREAD = 0.01
_FAR_BELOW = 0.9
_SUSTAINED_CYCLES_A_DAY = 2.0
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


def sustained_departures(sound: Floats, raw: Floats, profile: np.ndarray, timeline: Timeline) -> list[Finding]:
    """Hours that a regular load spends away from its weekly curve, or below its base load.

    The curve is first moved to the level of the three days around, busy and quiet hours apart.
    A working day that looks like a day off is taken
    for a public holiday. Homes are too irregular to be judged so.
    """
    regular = profile["spread"].mean(axis=(1, 2)) < _REGULAR * profile["level"]
    rows = np.flatnonzero(regular & (profile["floor"] > 0) & (profile["level"] > _ABOVE_AN_EMPTY_HOME_KW))
    if not len(rows):
        return []
    x, profile = sound[rows], profile[rows]
    curve, floor = usual_curve(profile, timeline), profile["floor"][:, None]
    busy, read = curve > profile["level"][:, None], single_precision(raw[rows])
    distance = np.where(read > 0.5 * floor, read - curve, np.nan)
    offset = np.where(busy, *(_three_day_median(np.where(m, distance, np.nan), timeline) for m in (busy, ~busy)))
    two_hours = timeline.clock_slot * 12 // timeline.per_day + 12 * (day_kind(timeline) >= 5)
    spread = profile["spread"].reshape(len(rows), -1) + _LEAST_SPREAD * profile["level"][:, None]
    spread = spread.take(two_hours, axis=1)
    alone = (x - curve - offset) / spread
    lasting = (low_passed(x - curve, timeline, _SUSTAINED_CYCLES_A_DAY) - offset) / spread
    sunday = usual_value(profile, np.arange(len(rows))[:, None], np.array(SUNDAY), timeline.clock_slot)
    closed = x > np.minimum(sunday + np.minimum(offset, 0) - 2 * spread, floor)
    away = (np.minimum(alone, lasting) > SPREADS_AWAY) | ((np.maximum(alone, lasting) < -SPREADS_AWAY) & ~closed)
    row, column = np.nonzero(away | (alone > _SPREADS_AWAY_ALONE) | ((x < _FAR_BELOW * floor) & (alone < -1)))
    return [Finding(Reason.CONTEXTUAL, Quality.SUSPECT, rows[row] * x.shape[1] + column, np.abs(alone[row, column]))]


def _three_day_median(x: Floats, timeline: Timeline) -> Floats:
    """For each reading, the median over its day and the two next to it."""
    hourly = by_day(x, timeline)[..., :: timeline.per_day // 24]
    windows = np.lib.stride_tricks.sliding_window_view(padded(hourly.reshape(len(x), -1), 24, 24), 72, axis=1)
    return np.nan_to_num(quantiles(windows[:, ::24], 0.5)[0]).take(timeline.day_index, axis=1)
