"""Validation rules for one power channel. Each takes float32 readings and the meters' profiles, which may be NaN."""

import numpy as np

from gridqa.domain.arrays import Floats, Mask
from gridqa.domain.channels import Channel
from gridqa.domain.labels import Method, Quality, Reason
from gridqa.domain.timeline import Timeline
from gridqa.meters.findings import Finding, graded
from gridqa.meters.profiles import HOME_KW, NEVER_KW
from gridqa.meters.windows import intervals_in, long_runs, sliding

# A rule that replaces readings may look this far, so that the estimates next to them stay within a day's context.
LONGEST_RUN_HOURS = 16
LONGER_THAN_SUNSHINE_HOURS = 15
_FULL_REGISTERS = [2**bits - less for bits in (15, 16, 24, 31, 32) for less in (0, 1)]
_ERROR_CODES = np.array(
    [code / 10**decimals for code in _FULL_REGISTERS + [10**n - 1 for n in range(3, 10)] for decimals in range(4)],
    np.float32,
)


def highest_usual(x: Floats, profile: np.ndarray, timeline: Timeline) -> Floats:
    """The meter's ceiling or, for a meter with no history, the highest level that it holds for over two hours."""
    new = ~(profile["ceiling"] > 0)
    if not new.any():
        return profile["ceiling"][:, None]
    ceiling = np.repeat(profile["ceiling"][:, None], x.shape[1], axis=1)
    hour, reach = intervals_in(1, timeline), intervals_in(12, timeline)
    size = np.abs(x[new])
    large = size > HOME_KW
    size[large] = np.where(np.isin(size[large], _ERROR_CODES), np.nan, size[large])
    ceiling[new] = sliding(np.fmax, sliding(np.fmin, size, hour, hour), reach, reach)
    return ceiling


def impossible_values(x: Floats, ceiling: Floats, max_kw: Floats) -> list[Finding]:
    """Full registers and rows of nines far outside the meter's range, and power that its connection cannot carry."""
    size = np.abs(x)
    cells = np.flatnonzero(size > np.fmin(np.fmax(2 * ceiling, HOME_KW), np.fmin(max_kw[:, None], NEVER_KW)))
    row, column = np.divmod(cells, x.shape[1])
    size, usual, rated = size[row, column], np.broadcast_to(ceiling, x.shape)[row, column], max_kw[row]
    code = np.isin(size, _ERROR_CODES) & (size > np.fmax(2 * usual, 3 * HOME_KW))
    # A fuse carries more than its rating for a while, and ratings on file are often out of date.
    limit = np.where(np.isnan(rated), np.maximum(10 * usual, 3 * HOME_KW), np.fmax(2 * rated, 1.5 * usual))
    beyond = size > np.fmin(limit, NEVER_KW)
    doubtful = ~code & (beyond | (size > np.where(np.isnan(rated), 5 * usual, 1.2 * rated)))
    return [
        Finding(Reason.ERROR_CODE, Quality.REPLACED, cells[code]),
        *graded(Reason.IMPOSSIBLE, cells[doubtful], beyond[doubtful]),
    ]


def stuck_values(raw: Floats, profile: np.ndarray, timeline: Timeline, channel: Channel) -> list[Finding]:
    """One non-zero value repeated for far longer than is this meter's habit. The first of them may well be true.

    Only suspect where something real is as flat: standby in an empty home, a charger, an inverter at its limit.
    """
    repeated = np.zeros(raw.shape, bool)
    repeated[:, 1:] = (raw[:, 1:] == raw[:, :-1]) & (raw[:, 1:] != 0)
    least = np.maximum(1.5 * profile["repeats_a_day"] + 4, intervals_in(3, timeline))
    least = np.nan_to_num(least, nan=intervals_in(12, timeline))
    longest = intervals_in(LONGEST_RUN_HOURS, timeline)
    cells, length = long_runs(repeated, np.where(least <= longest, least, np.inf))
    row, column = np.divmod(cells, raw.shape[1])
    value = raw[row, column]
    at_limit = (value < 0) | (channel == Channel.EXPORT) | (value > 0.7 * profile["ceiling"][row])
    standby = np.abs(value) < np.maximum(0.06 * profile["ceiling"], 0.3 * profile["level"])[row]
    keep = length * timeline.hours >= np.select([at_limit, standby], [10, 5])
    strong = (length >= np.minimum(2 * least[row], longest)) & ~standby & ~np.isnan(profile["days"][row])
    return graded(Reason.STUCK, cells[keep], strong[keep])


def dropouts(x: Floats, profile: np.ndarray, timeline: Timeline, channel: Channel, true_zero: Mask) -> list[Finding]:
    """Zero, or a token value, on a meter that always draws something. For a few hours it may be a power cut."""
    floor, zeros = profile["floor"], profile["zeros_a_day"]
    always_on = (profile["usual_floor"] > 0) & (zeros == 0)
    token = np.where(always_on, np.maximum(0.1 * floor, 0.02 * profile["usual_floor"]), 0)
    longest = intervals_in(LONGEST_RUN_HOURS, timeline)
    least = 2 * zeros + intervals_in(3, timeline)
    if channel == Channel.P:
        least = np.where(always_on & (floor > 0), 1, least)
        least = np.where(profile["ceiling"] > 0, least, longest)
    watched = (least <= longest) & (channel != Channel.EXPORT)
    cells, length = long_runs((np.abs(x) <= np.where(watched, token, -1)[:, None]) & ~true_zero, least)
    row = cells // x.shape[1]
    dead = np.abs(x.take(cells)) <= 0.03 * profile["usual_floor"][row]
    rare = always_on & (profile["days_with_zeros"] <= 4 + 0.03 * profile["days"])
    return graded(Reason.DROPOUT, cells, rare[row] & dead & (length > intervals_in(6, timeline)))


def wrong_signs(x: Floats, raw: Floats, profile: np.ndarray, timeline: Timeline, channel: Channel) -> list[Finding]:
    """Negative power on a meter that does not export. It is undone only if it outlasts the sun: PV may be new."""
    if channel == Channel.Q:
        return []
    negative = (x < 0) & (~(profile["level"] < 0) | (profile["negative_days"] > 0.5))[:, None]
    habit = profile["negative_days"]
    imports_only = (habit < 0.1) | ((channel == Channel.EXPORT) & np.isnan(habit))
    daylong = intervals_in(LONGER_THAN_SUNSHINE_HOURS, timeline)
    cells, length = long_runs(negative, np.where(imports_only, 1, intervals_in(22, timeline)))
    row, column = np.divmod(cells, x.shape[1])
    clear = imports_only[row] & (length >= daylong) & (-x[row, column] < np.fmax(3 * profile["ceiling"][row], HOME_KW))
    return [
        Finding(Reason.SIGN, Quality.REPLACED, cells[clear], 1.0, -raw[row, column][clear], Method.SIGN_FLIPPED),
        Finding(Reason.SIGN, Quality.SUSPECT, cells[~clear], 0.5),
    ]


def level_shifts(x: Floats, profile: np.ndarray, timeline: Timeline) -> list[Finding]:
    """Most of a day spent above the meter's usual peaks, or below half of its lowest base load."""
    draws = profile["floor"] > 0
    above = np.where(draws, np.maximum(1.5 * profile["high_floor"], profile["high_peak"]), np.inf)
    shifted = [x > above[:, None], (x < 0.5 * profile["floor"][:, None]) & (x > 0)]
    cells = [long_runs(mask, intervals_in(20, timeline))[0] for mask in shifted]
    return [Finding(Reason.LEVEL_SHIFT, Quality.SUSPECT, np.concatenate(cells), 0.5)]


def reactive_without_active(p: Floats, q: Floats, q_profile: np.ndarray, timeline: Timeline) -> Finding:
    """An hour of no active power beside a real reactive load, which points to a failed element or to tampering."""
    loaded = np.abs(q) > np.fmax(0.25 * q_profile["ceiling"], 0.1)[:, None]
    cells, _ = long_runs((p == 0) & loaded, max(intervals_in(1, timeline), 2))
    return Finding(Reason.REACTIVE_WITHOUT_ACTIVE, Quality.SUSPECT, cells, 0.5)
