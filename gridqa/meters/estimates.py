"""Estimates for holes: runs of expected readings that are absent or were found wrong.

An estimate is the curve that the meter usually follows, moved to meet the readings at the hole's edges.
"""

import numpy as np
from scipy import fft

from gridqa.domain.arrays import Floats, Ints, Mask
from gridqa.domain.channels import Channel
from gridqa.domain.labels import Method, Quality, Reason
from gridqa.domain.readings import Readings, Verdict
from gridqa.domain.timeline import Timeline
from gridqa.meters.options import MeterOptions
from gridqa.meters.profiles import calendar_value, day_kind, named, usual_value
from gridqa.meters.reach import HISTORY_DAYS, LOOKAHEAD_DAYS
from gridqa.meters.windows import around, intervals_in, positions, ratio, row_chunks, runs

DECIMALS = 4
SHORT_HOLE_HOURS = 2
_SHAPE_MEMORY_DAYS = 14.0
_PROFILE_WORTH_DAYS = 5.0
_LEVEL_MEMORY_HOURS = 24.0
_LEVEL_FADES_HOURS = 100.0
_TRUST_IN_RISE, _TRUST_IN_FALL = 0.55, 0.75  # an empty home stays empty for longer than a busy day lasts
_CYCLES_A_DAY = 10.0


def fill_short_holes(
    readings: Readings, channel: Channel, profile: np.ndarray, verdict: Verdict, options: MeterOptions
) -> None:
    """Estimate holes of up to two hours that have a reading on both sides, in place."""
    timeline = readings.timeline
    first, length = runs(np.isnan(verdict.value) & readings.expected[channel])
    row, start = np.divmod(first, len(timeline))
    before, after = (around(verdict.value, row, at, np.array([0]))[0] for at in (start - 1, start + length))
    longest = min(intervals_in(SHORT_HOLE_HOURS, timeline), options.max_gap_days * timeline.per_day)
    short = (length <= longest) & ~np.isnan(before + after)
    hole, position = np.repeat(np.flatnonzero(short), length[short]), positions(length[short])
    row, start, length = row[hole], start[hole], length[hole]
    column = start + position
    before, after = (_edge(readings, channel, verdict, row, column, at) for at in (start - 1, start + length))
    kind = day_kind(timeline)
    usual, left, right = (
        np.nan_to_num(usual_value(profile, row, kind[at], timeline.clock_slot[at]))
        for at in (column, start - 1, start + length)
    )
    persistence = np.nan_to_num(profile["persistence"][row].astype(float), nan=0.9999)
    estimate = usual + _bridge(before - left, after - right, position + 1, length, persistence)
    lowest = np.fmin(np.minimum(before, after), profile["floor"][row])
    verdict.value[row, column] = np.maximum(estimate, lowest).round(DECIMALS)
    verdict.method[row, column] = Method.NEIGHBOURS


def _edge(readings: Readings, channel: Channel, verdict: Verdict, row: Ints, column: Ints, edge: Ints) -> Floats:
    """The value next to a hole. Another day's spikes are left in, as finding them takes a further day's context."""
    day = readings.timeline.day_index
    spike = np.isin(verdict.reason[row, edge], (Reason.SPIKE, Reason.CONTEXTUAL, Reason.VOLTAGE_WITNESS))
    return np.where(spike & (day[edge] != day[column]), readings.raw[channel][row, edge], verdict.value[row, edge])


def _bridge(left: Floats, right: Floats, position: Ints, length: Ints, persistence: Floats) -> Floats:
    """The expected residual inside a hole, given those at its edges, for a first-order autoregression."""
    from_left, from_right = persistence**position, persistence ** (length + 1 - position)
    from_right = np.where(np.isnan(right), 0, from_right)
    pull = from_left * (1 - from_right**2) * left + from_right * (1 - from_left**2) * np.nan_to_num(right)
    return pull / (1 - (from_left * from_right) ** 2)


def fill_long_holes(
    readings: Readings, profiles: dict[Channel, np.ndarray], verdicts: dict[Channel, Verdict], options: MeterOptions
) -> None:
    """Estimate the holes that `decide` left, in place, or mark them missing where no estimate is honest."""
    timeline = readings.timeline
    for channel, verdict in verdicts.items():
        profile = named(profiles, channel, readings)
        first, length = runs(np.isnan(verdict.value) & readings.expected[channel])
        row, start = np.divmod(first, len(timeline))
        anchored = ~np.isnan(around(verdict.value, row, start, np.array([-1]))[0])
        wanted = np.flatnonzero(anchored & (length <= options.max_gap_days * timeline.per_day))
        # All are estimated before any is written, so that no estimate rests on another.
        estimates = [
            _estimate(verdict, profile, timeline, row[some], start[some], length[some])
            for some in (wanted[part] for part in row_chunks(len(wanted), HISTORY_DAYS * timeline.per_day))
        ]
        cells = np.repeat(first[wanted], length[wanted]) + positions(length[wanted])
        np.put(verdict.value, cells, np.concatenate([np.empty(0), *estimates]).round(DECIMALS))
        np.put(verdict.method, cells, Method.PROFILE)
        cells = np.repeat(first, length) + positions(length)
        _give_up(readings.raw[channel], verdict, cells[np.isnan(verdict.value.take(cells))])


def _give_up(raw: Floats, verdict: Verdict, cells: Ints) -> None:
    """A flat run that is too long to estimate keeps its raw values, as suspect; anything else is missing."""
    row, column = np.divmod(cells, raw.shape[1])
    condemned = np.isin(verdict.flags.reason, (Reason.IMPOSSIBLE, Reason.ERROR_CODE, Reason.SCALE))
    impossible = verdict.flags.row[condemned] * raw.shape[1] + verdict.flags.interval[condemned]
    flat = np.isin(verdict.reason[row, column], (Reason.STUCK, Reason.DROPOUT, Reason.REACTIVE_WITHOUT_ACTIVE))
    kept = flat & ~np.isin(cells, impossible)
    verdict.value[row, column] = np.where(kept, raw[row, column], np.nan)
    verdict.quality[row, column] = np.where(kept, Quality.SUSPECT, Quality.MISSING)
    verdict.reason[row[~kept], column[~kept]] = Reason.GAP_TOO_LONG
    verdict.method[row, column] = Method.NONE


def _estimate(
    verdict: Verdict, profile: np.ndarray, timeline: Timeline, row: Ints, start: Ints, length: Ints
) -> Floats:
    """The values of some holes, laid end to end; NaN for a meter with neither a profile nor a day of readings."""
    per_day, holes = timeline.per_day, np.arange(len(row))[:, None]
    back, ahead = np.arange(-HISTORY_DAYS * per_day, 0), np.arange(LOOKAHEAD_DAYS * per_day)
    column = np.hstack([start[:, None] + back, (start + length)[:, None] + ahead])
    hours_away = np.concatenate([-back, ahead + 1]) * timeline.hours
    inside = (column >= 0) & (column < len(timeline))
    column = np.clip(column, 0, len(timeline) - 1)
    cells = row[:, None] * len(timeline) + column
    known = inside & _trustworthy(verdict, cells)
    seen, slot = np.where(known, verdict.value.take(cells), 0), timeline.clock_slot[column]

    # The weekly curve, corrected by how recent days have departed from it at each time of day.
    has_profile = ~np.isnan(profile["days"][row])
    mean = ratio(seen.sum(axis=1), known.sum(axis=1))
    usual = calendar_value(profile, row[:, None], timeline, column)
    residual = np.where(known, seen - np.where(has_profile[:, None], usual, mean[:, None]), 0)
    weight = known * np.exp(-hours_away / (24 * _SHAPE_MEMORY_DAYS))
    sums, weights = (
        np.bincount((holes * per_day + slot).ravel(), x.ravel(), len(row) * per_day).reshape(-1, per_day)
        for x in (weight * residual, weight)
    )
    drift = ratio(sums.sum(axis=1), weights.sum(axis=1) + per_day)[:, None]
    prior_days = np.where(has_profile, _PROFILE_WORTH_DAYS, 0.5)[:, None]
    correction = drift + _smoothed((sums - drift * weights) / (weights + prior_days))
    residual = np.where(known, residual - correction[holes, slot], 0)

    typical = ratio((weight * (seen - residual)).sum(axis=1), weight.sum(axis=1))
    hole, position = np.repeat(holes[:, 0], length), positions(length)
    at = start[hole] + position
    usual = calendar_value(profile, row[hole], timeline, at)
    estimate = np.where(has_profile[hole], usual, mean[hole]) + correction[hole, timeline.clock_slot[at]]

    # The level of the last and the next day fades slowly, the residual of the nearest readings fast.
    weight = known * np.exp(-hours_away / _LEVEL_MEMORY_HOURS)
    edges, levels = [], []
    for side, nearest in ((np.s_[:, : len(back)], len(back) - 1), (np.s_[:, len(back) :], len(back))):
        total = weight[side].sum(axis=1) + 2 / timeline.hours
        level = (weight[side] * residual[side]).sum(axis=1) / total
        levels.append(level * np.where(level < 0, _TRUST_IN_FALL, _TRUST_IN_RISE))
        edges.append(np.where(known[:, nearest], residual[:, nearest] - levels[-1], np.nan))
    closed = known[:, len(back) :].any(axis=1)
    fading = np.full(len(hole), np.exp(-timeline.hours / _LEVEL_FADES_HOURS))
    shift = _bridge(levels[0][hole], np.where(closed, levels[1], np.nan)[hole], position + 1, length[hole], fading)
    # More or less is used mostly at the hours when much is used.
    lowest = np.fmin(np.where(known, seen, np.inf).min(axis=1), profile["floor"][row])
    use = np.maximum(estimate - lowest[hole], 0)
    estimate += shift * (1 + np.minimum(ratio(use, typical[hole] - lowest[hole], 1), 3)) / 2
    persistence = np.nan_to_num(profile["persistence"][row].astype(float), nan=0.5**timeline.hours)
    estimate += _bridge(
        np.nan_to_num(edges[0])[hole], edges[1][hole], position + 1, length[hole], 0.9 * persistence[hole]
    )

    honest = has_profile | (known.sum(axis=1) >= np.minimum(2 * length, 0.75 * per_day))
    return np.where(honest[hole], np.maximum(estimate, lowest[hole]), np.nan)


def _trustworthy(verdict: Verdict, cells: Ints) -> Mask:
    """Measured values, rescaled ones included; not estimates, outages, or runs that a rule doubts."""
    doubted = np.zeros(len(Reason), bool)
    doubted[[Reason.OUTAGE, Reason.IMPOSSIBLE, Reason.SCALE, Reason.SIGN, Reason.STUCK, Reason.DROPOUT]] = True
    method = verdict.method.take(cells)
    measured = (method == Method.NONE) & ~doubted[verdict.reason.take(cells)]
    return (measured | (method == Method.RESCALED) | (method == Method.SIGN_FLIPPED)) & ~np.isnan(
        verdict.value.take(cells)
    )


def _smoothed(daily: Floats) -> Floats:
    """A daily curve through a gentle FFT low-pass filter."""
    cycles_a_day = np.arange(daily.shape[1] // 2 + 1)
    return fft.irfft(fft.rfft(daily) / (1 + (cycles_a_day / _CYCLES_A_DAY) ** 2), daily.shape[1])
