"""The smart-meter paper's method, to the letter: Isolation Forest, median, FFT low-pass."""

import numpy as np
from scipy import fft

from gridqa.domain.arrays import Floats, Mask
from gridqa.domain.channels import Channel
from gridqa.domain.labels import Method, Quality, Reason
from gridqa.domain.readings import Flags, Readings, Verdict
from gridqa.meters.estimates import DECIMALS
from gridqa.meters.options import MeterOptions
from gridqa.meters.windows import single_precision

_PAPER_CHANNELS = (Channel.P, Channel.Q)


def clean_as_in_paper(readings: Readings, options: MeterOptions, seed: int) -> dict[Channel, Verdict]:
    """Fit on each meter's P and Q over the whole range. The paper estimates nothing, so gaps stay missing."""
    return {channel: _clean(readings, channel, options, seed) for channel in readings.raw}


def forest_outliers(values: Floats, contamination: float, seed: int) -> tuple[Mask, Floats]:
    """Which of one meter's values an Isolation Forest on the value alone rejects, and every value's score."""
    from sklearn.ensemble import IsolationForest

    column = single_precision(values)[:, None]
    distinct, index = np.unique(column, return_inverse=True)
    score = -IsolationForest(random_state=seed).fit(column).score_samples(distinct[:, None])[index.ravel()]
    return score > np.quantile(score, 1 - contamination), score


def low_pass(series: Floats, cycles_per_day: float, per_day: int) -> Floats:
    """The series without the frequencies above the cut-off. Gaps are bridged by straight lines first."""
    known = np.flatnonzero(~np.isnan(series))
    spectrum = fft.rfft(np.interp(np.arange(len(series)), known, series[known]))
    spectrum[fft.rfftfreq(len(series), 1 / per_day) > cycles_per_day] = 0
    return fft.irfft(spectrum, len(series))


def _clean(readings: Readings, channel: Channel, options: MeterOptions, seed: int) -> Verdict:
    raw = readings.raw[channel]
    value, score = raw.copy(), np.zeros(raw.shape)
    outlier = np.zeros(raw.shape, bool)
    for row in range(len(raw) if channel in _PAPER_CHANNELS else 0):
        known = np.flatnonzero(~np.isnan(raw[row]))
        if len(known) < 2:
            continue
        outlier[row, known], score[row, known] = forest_outliers(raw[row, known], options.paper_contamination, seed)
        series = np.where(outlier[row], np.median(raw[row, known]), raw[row])[known[0] : known[-1] + 1]
        filtered = low_pass(series, options.paper_cycles_per_day, readings.timeline.per_day)
        value[row, known] = filtered[known - known[0]]
    moved = outlier | (np.abs(value - raw) >= 10.0**-DECIMALS)
    value = np.where(moved, value.round(DECIMALS), raw)
    theirs = readings.source_estimated.get(channel, np.zeros(raw.shape, bool))
    cases = [np.isnan(raw), outlier, moved, theirs]
    quality, reason, method = (
        np.select(cases, labels).astype(np.uint8)
        for labels in (
            [Quality.MISSING, Quality.REPLACED, Quality.REPLACED, Quality.ESTIMATED],
            [Reason.GAP, Reason.SPIKE, Reason.LOW_PASS, Reason.SOURCE_ESTIMATE],
            [Method.NONE, Method.MEDIAN, Method.LOW_PASS, Method.SOURCE],
        )
    )
    rows, intervals = np.nonzero(outlier)
    flags = Flags(rows, intervals, np.full(len(rows), Reason.SPIKE, np.uint8), score[outlier].round(3))
    return Verdict(value, quality, reason, method, flags)
