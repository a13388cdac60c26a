"""Checks on the supply: outages, and voltage readings."""

import numpy as np

from gridqa.domain.arrays import Floats, Mask
from gridqa.domain.channels import Channel
from gridqa.domain.labels import Method, Quality, Reason
from gridqa.domain.readings import NO_FEEDER, Readings
from gridqa.meters.findings import Finding, graded
from gridqa.meters.windows import intervals_in, sliding

_DEAD_PER_UNIT = 0.05
_HIGHEST_METERED_VOLT = 5e5


def outages(readings: Readings, p_profile: np.ndarray) -> Mask:
    """Where a meter reads zero because there was no supply.

    Either its voltage is gone too, and it is not alone in that on its feeder; or it measures no voltage,
    and nearly all the feeder's meters that usually draw power read zero with it.
    """
    shape = (len(readings.meter_ids), len(readings.timeline))
    p, volt = readings.raw.get(Channel.P), readings.raw.get(Channel.V)
    on_feeder = readings.feeder != NO_FEEDER
    out = np.zeros(shape, bool)
    if volt is not None:
        out = (volt >= 0) & (volt < _DEAD_PER_UNIT * readings.nominal_volt[:, None])
        if p is not None:
            out &= (p == 0) | np.isnan(p)
        at = np.flatnonzero(out.any(axis=0))
        dead, measuring = (_on_same_feeder(mask, readings) for mask in (out[:, at], ~np.isnan(volt[:, at])))
        out[:, at] &= ~on_feeder[:, None] | (dead >= np.minimum(measuring, 2))
    if p is not None and on_feeder.any():
        draws = (on_feeder & ~(p_profile["zeros_a_day"] > 0))[:, None]
        at = np.flatnonzero(((p == 0) & draws).sum(axis=0) >= 2)
        zero = p[:, at] == 0
        if volt is not None:
            zero &= ~(volt[:, at] > readings.nominal_volt[:, None] / 2)
        dead, reporting = (_on_same_feeder(mask & draws, readings) for mask in (zero, ~np.isnan(p[:, at])))
        out[:, at] |= zero & on_feeder[:, None] & (dead >= np.maximum(0.8 * reporting, 2))
    return out


def _on_same_feeder(mask: Mask, readings: Readings) -> np.ndarray:
    """For each meter and interval, how many meters of its feeder are marked."""
    order = np.argsort(readings.feeder, kind="stable")
    feeders, starts = np.unique(readings.feeder[order], return_index=True)
    return np.add.reduceat(mask[order], starts, axis=0, dtype=np.int32)[np.searchsorted(feeders, readings.feeder)]


def voltage_findings(
    raw: Floats, x: Floats, readings: Readings, profile: np.ndarray, outage: Mask, band: float
) -> list[Finding]:
    """Undo scale errors, replace what no network delivers, and report real voltages outside the band."""
    nominal = readings.nominal_volt.astype(np.float32)
    # A meter that has always read 120 V or 400 V has the wrong nominal voltage on file, not a fault.
    usual = np.where(np.abs(profile["level"] / nominal - 1) > 0.25, profile["level"], nominal)
    cells = np.flatnonzero((np.abs(x - usual[:, None]) > band * usual[:, None]) & ~outage)
    row, column = np.divmod(cells, x.shape[1])
    per_unit = x[row, column] / usual[row]
    decade = np.rint(np.log10(np.maximum(per_unit, 1e-9)))
    scaled = (decade != 0) & (np.abs(decade) <= 3) & (np.abs(per_unit / 10**decade - 1) < 0.15)
    implausible = ~scaled & ((per_unit < 0.4) | (per_unit > 1.9))  # a lost neutral gives up to √3 times nominal
    # The interval in which an outage starts or ends has a true mean of anything down to zero.
    cut = outage[row, np.maximum(column - 1, 0)] | outage[row, np.minimum(column + 1, x.shape[1] - 1)]
    partial = cut & (per_unit >= 0) & (per_unit < 1)
    scaled, implausible = scaled & ~partial, implausible & ~partial
    # A new meter that reads nothing near nominal for hours may be on another voltage level.
    other_level = np.isnan(profile["days"][row]) & (per_unit > 1) & (x[row, column] < _HIGHEST_METERED_VOLT)
    if other_level.any():
        reach = intervals_in(6, readings.timeline)
        other_level &= sliding(np.fmin, np.abs(x / usual[:, None] - 1), reach, reach)[row, column] > 0.25
    real = ~(scaled | implausible)
    repair = raw[row, column][scaled] / 10.0 ** decade[scaled].astype(float)
    return [
        Finding(Reason.SCALE, Quality.REPLACED, cells[scaled], 1.0, repair, Method.RESCALED),
        *graded(Reason.VOLTAGE_IMPLAUSIBLE, cells[implausible], ~other_level[implausible]),
        Finding(Reason.VOLTAGE_OUT_OF_BAND, Quality.VALID, cells[real], np.abs(per_unit[real] - 1)),
    ]
