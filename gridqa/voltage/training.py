"""Learn a feeder's voltage model from unlabelled history that has faults of its own.

Fit without the doubtful readings, let the witness repair the history, and fit again.
"""

from dataclasses import dataclass, replace

import numpy as np

from gridqa.domain.arrays import Floats, Ints, Mask
from gridqa.domain.channels import Channel
from gridqa.domain.models import TrainedModel
from gridqa.domain.readings import Readings
from gridqa.voltage.conditioning import stretches
from gridqa.voltage.history import History, learnable, quantiles, spread_out
from gridqa.voltage.model import FORMAT, FeederModel, measured
from gridqa.voltage.options import VoltageOptions
from gridqa.voltage.prediction import predict_table, predict_voltage
from gridqa.voltage.regression import first_guesses, fit
from gridqa.voltage.search import STRIKING, Findings, Search, seen_at_own_meter, unfitting_days

_HELD_OUT = 0.2
_DOUBTFUL = 0.1
"""Readings with a higher prior are left out of the first fit."""
_ALLOWANCE = 0.001
"""The share of a meter's history that may be accused without cause before the witness is trusted less."""
_PEAK_SHARE = 0.1
"""Wrong accusations of reading too high fall on the highest readings, taken to be this share of all."""
_WORST_ERROR_VOLT = 2.0


def train_voltage_model(
    readings: Readings, prior: dict[Channel, Floats], options: VoltageOptions, seed: int
) -> TrainedModel | None:
    """The model of one feeder as it has been since it was last switched; None if there is too little to learn from.

    `prior` holds the fault probabilities from power alone. Nothing here is random: `seed` is only recorded.
    """
    history = learnable(readings, prior, options)
    if history is not None and (since_day := _last_switch(history, readings.timeline.per_day, options)):
        history = learnable(readings, prior, options, since_day)
    if history is None:
        return None

    typical = _typical(history)
    split = int(len(history) * (1 - _HELD_OUT))
    earlier = _fit_dirty(history.take(slice(split)), typical, options, refits=2)
    # A meter that joined late has no slopes yet, so the latest part can be held out only if all were there before.
    if _thinly_read(history.table[:split]).any():
        held_out = np.arange(len(history)) * 25 // len(history) % 5 == 2
        earlier = _fit_dirty(history.take(~held_out), typical, options, refits=2)
    else:
        held_out = np.arange(len(history)) >= split
    repair = _repair(earlier, history, options)
    model = _calibrated(repair.refit(typical, settled=True), repair)

    timeline = readings.timeline
    settings = {
        "format": FORMAT,
        "meter_ids": history.layout.meter_ids,
        "minutes": timeline.minutes,
        "first_day": timeline.days[history.day[0]].isoformat(),
        "last_day": timeline.days[history.day[-1]].isoformat(),
        "options": options.model_dump(),
    }
    nominal_volt = float(np.median(readings.nominal_volt))
    return TrainedModel(model.arrays(), settings, seed, _metrics(earlier, model, repair, held_out, nominal_volt))


def assess_voltage_model(model: TrainedModel, readings: Readings, prior: dict[Channel, Floats]) -> float:
    """Minus the mean absolute error of the predicted voltages, in volts, without the doubtful readings.

    Errors are capped, and a voltage that the model cannot predict counts as the cap, so that one broken meter does
    not decide and a model that knows more of the meters wins.
    """
    values = {
        channel: np.where(prior[channel] > 0.5, np.nan, x) if channel in prior else x
        for channel, x in measured(readings).items()
    }
    if Channel.V not in values or np.isnan(values[Channel.V]).all():
        return -_WORST_ERROR_VOLT
    error = np.abs(predict_voltage(model, readings.meter_ids, values) - values[Channel.V])
    return -float(np.fmin(error, _WORST_ERROR_VOLT)[~np.isnan(values[Channel.V])].mean())


@dataclass(frozen=True)
class _Repair:
    """A history as the witness sees it."""

    history: History
    table: Floats
    guessed: Mask
    guesswork: Floats
    misfit: Floats
    repairs: Ints
    """Per interval: how many errors were undone."""
    unresolved: Ints
    """Per interval: how many readings look too high, but were left."""
    accusations: Floats
    """Per column: how many readings were called too high; looked too low; were called so; and without the own voltage."""

    def refit(self, typical: Floats, *, settled: bool) -> FeederModel:
        """Repairs lie on the slopes that made them, so they count only once those have `settled`."""
        weight = 1 / np.clip(np.nan_to_num(self.misfit, nan=np.inf) / 3, 1, 1000)
        weight *= _prefer_few(self.unresolved if settled else self.unresolved + self.repairs, self.table.shape[1])
        return fit(self.history.layout, self.table, weight, self.guesswork, typical)


def _prefer_few(doubts: Ints, columns: int) -> Floats:
    """A weight per interval: next to none for those with doubts, as far as enough others remain."""
    enough = min(max(3 * columns, len(doubts) // 5), len(doubts) * 3 // 4)
    return np.where(doubts <= np.partition(doubts, enough)[enough], 1, 0.01)


def _repair(model: FeederModel, history: History, options: VoltageOptions) -> _Repair:
    """Fill the gaps, and undo the errors that are beyond doubt."""
    columns = history.table.shape[1]
    table, guessed = np.empty(history.table.shape), np.empty(history.table.shape, bool)
    guesswork, misfit, accusations = np.zeros(columns), np.empty(len(history)), np.zeros((4, columns))
    repairs, unresolved = np.empty((2, len(history)), int)
    for stretch in stretches(len(history), columns):
        centred, absent = model.centre(history.table[stretch])
        findings = Search(model, centred, absent, history.prior[stretch], options).run()
        claims, confirmed = findings.claims, seen_at_own_meter(model, findings)
        undo = absent.copy()
        undone = claims.take(_safe_to_undo(model, centred, findings, confirmed))
        undo[undone.interval, undone.column] = True
        table[stretch], guessed[stretch] = centred + model.mean - findings.error * undo, undo
        guesswork += np.minimum(findings.variance * undo, model.spread**2).sum(0) / len(history)
        misfit[stretch] = findings.misfit
        repairs[stretch], unresolved[stretch] = (undo & ~absent).sum(1), ((findings.error > 0) & ~undo).sum(1)
        high, low = (findings.odds > 1) & (claims.error > 0), (findings.odds > 1) & (claims.error < 0)
        noticeable = np.maximum(STRIKING * np.sqrt(claims.variance), 2 * options.min_error_kw)
        striking = low | (claims.seat < 0) & (claims.error < -noticeable)
        for row, which in enumerate([high, striking, low, low & ~confirmed]):
            accusations[row] += np.bincount(claims.column[which], minlength=columns)
    return _Repair(history, table, guessed, guesswork, misfit, repairs, unresolved, accusations)


def _safe_to_undo(model: FeederModel, centred: Floats, findings: Findings, confirmed: Mask) -> Mask:
    """Per claim. Undoing what is really a wrong slope, or unmetered load, would teach the model its own mistake."""
    interval, column, error = findings.claims[:3]
    excess = centred[interval, column] + model.mean[column] - model.median[column]
    back_to_usual = np.abs(excess - error) < np.abs(error)
    missed_load = confirmed & (2 * np.abs(excess) < -error)
    is_volt, is_negative = column >= model.layout.volts.start, excess < -6 * model.width[column]
    accused = findings.error[interval, column] != 0
    return accused & (is_volt | missed_load | back_to_usual & ((error > 0) | is_negative))


def _fit_dirty(history: History, typical: Floats, options: VoltageOptions, refits: int) -> FeederModel:
    layout, table = history.layout, history.table
    median, width, _ = typical
    # Extremes would decide their own slope, and so never be found out.
    low, high = quantiles(table[spread_out(len(table), 2000)], [0.02, 0.98])
    margin = np.maximum(high - low, width)
    unknown = ~((table >= low - margin) & (table <= high + margin)) | (history.prior > _DOUBTFUL)
    doubts = (unknown & ~np.isnan(table)).sum(1)
    # A meter's Q goes with its P, or its slope would take the credit for the peaks that are left out.
    reactive, no_active = layout.spans[Channel.Q], np.zeros((len(table), len(layout.meter_ids)), bool)
    no_active[:, layout.meter[layout.spans[Channel.P]]] = unknown[:, layout.spans[Channel.P]]
    unknown[:, reactive] |= no_active[:, layout.meter[reactive]]
    filled, guesswork = first_guesses(layout, table, unknown, median)
    model = fit(layout, filled, _prefer_few(doubts, table.shape[1]), guesswork, typical)
    sample = history.thinned(max(2500, 5 * table.shape[1]))
    for _ in range(refits):
        model = _repair(model, sample, options).refit(typical, settled=False)
    return model


def _typical(history: History) -> Floats:
    """Per column: the median, the usual distance from it, and the lowest value that it can truly have."""
    sample = history.thinned(2000)
    bottom, low, median, high = np.nan_to_num(quantiles(sample.table, [0.005, 0.15, 0.5, 0.85]))
    only_imports = (history.layout.channel == 0) & (bottom >= 0) & ~history.layout.exports[history.layout.meter]
    return np.array([median, np.maximum((high - low) / 2, 0.05), np.where(only_imports, 0, -np.inf)])


def _thinly_read(table: Floats) -> Mask:
    return (~np.isnan(table)).sum(0) < min(2 * table.shape[1], len(table) // 2)


def _last_switch(history: History, per_day: int, options: VoltageOptions) -> int:
    """The first day since which the feeder has behaved as it does in its latest days; 0 if it always has."""
    days = int(history.day[-1]) + 1
    recent = max(3 * history.table.shape[1], int((history.day >= days - options.min_training_days).sum()))
    if len(history) < recent + per_day:
        return 0
    latest = history.take(slice(-recent, None))
    model = _fit_dirty(latest, _typical(latest), options, refits=1)
    sample = history.take(slice(-recent)).thinned(12 * days)
    sample = replace(sample, table=np.where(_thinly_read(latest.table), np.nan, sample.table))
    unfitting = unfitting_days(_repair(model, sample, options).misfit, sample.day, days, options.misfit_limit)
    # The cut that leaves out most unfitting days and fewest others: a passing disturbance costs no history.
    judged = np.bincount(sample.day, minlength=days) > 0
    gain = np.concatenate([[0], np.cumsum(np.where(unfitting, 1, -1) * judged)])
    return int(gain.argmax())


def _calibrated(model: FeederModel, repair: _Repair) -> FeederModel:
    """Learn, without labels, how often each meter is accused for nothing.

    A wrong model (a clock that is off, voltage sampled at an instant) errs both ways alike, and faults seldom do.
    An unmetered neighbour makes a reading look too low, but without the drop in the meter's own service cable.
    """
    readings = np.maximum((~np.isnan(repair.history.table)).sum(0), 1)
    high, striking, low, unconfirmed = repair.accusations / readings
    allowance = _ALLOWANCE + 1 / readings
    both_ways = np.minimum(high, striking)
    feeder_wide = np.median(both_ways[model.layout.spans[Channel.P]]) - _ALLOWANCE
    excess = np.maximum(np.maximum(both_ways - allowance, feeder_wide), 0)
    return replace(
        model,
        false_high=excess / _PEAK_SHARE,
        false_low=np.maximum(excess, unconfirmed - allowance),
        often_low=(low > allowance).astype(float),
    )


def _metrics(
    earlier: FeederModel, final: FeederModel, repair: _Repair, held_out: Mask, nominal_volt: float
) -> dict[str, float]:
    """The errors of a model that has not seen the held-out time, with the readings that it accuses left out."""
    layout = final.layout
    intervals = np.flatnonzero(held_out)[spread_out(int(held_out.sum()), 2000)]
    table = np.where(repair.guessed[intervals], np.nan, repair.table[intervals])
    error = np.abs(predict_table(earlier, table) - table[:, layout.volts])
    counts, error = (~np.isnan(error)).sum(0), np.nan_to_num(error)
    total = max(counts.sum(), 1)
    active = layout.spans[Channel.P]
    return {
        "mae_volt": float(error.sum() / total),
        "mae_pu": float(error.sum() / total / nominal_volt),
        "mse_pu": float((error**2).sum() / total / nominal_volt**2),
        "worst_meter_mae_pu": float((error.sum(0) / np.maximum(counts, 1)).max() / nominal_volt),
        "resolution_kw": float(np.median(np.maximum(final.gram.diagonal()[active], 1e-12) ** -0.5)),
        "reliable_share": float((final.false_high[active] == 0).mean()),
        "intervals": float(len(repair.table)),
    }
