"""Training the fleet's detector, and each meter's profile under it."""

from dataclasses import dataclass, replace
from datetime import date, timedelta
from functools import partial

import numpy as np

from gridqa.cleaning.pipeline import is_usable
from gridqa.domain.arrays import Ints
from gridqa.domain.models import TrainedModel
from gridqa.domain.readings import Readings
from gridqa.jobs.context import Context
from gridqa.jobs.loading import due_days, horizon_of, load_block, meter_models
from gridqa.jobs.sharding import READINGS_AT_ONCE, chunks
from gridqa.jobs.workers import in_workers
from gridqa.meters.profiles import fit_profiles
from gridqa.meters.reach import MIN_HISTORY_DAYS
from gridqa.meters.training import SAMPLE_READINGS, assess_detector, train_detector
from gridqa.store import fleet, profiles, registry
from gridqa.store.blocks import Block, read_series
from gridqa.store.database import Transaction
from gridqa.store.registry import StoredModel

_HELD_OUT_DAYS = 14
_F1_NOISE = 0.02
"""Two equally good detectors differ by about this much on the held-out days."""


@dataclass(frozen=True)
class Trained:
    kind: str
    scope: str
    model_id: int
    took_over: bool
    note: str


def train_meter_model(context: Context, run_id: int, last_day: date | None) -> Trained | None:
    """None if no meter has enough history. The caller holds the training lock."""
    settings = context.settings
    with context.db.transaction() as tx:
        spans = fleet.read_spans(tx, context.zone, last_day or date.max, MIN_HISTORY_DAYS, shuffle_seed=settings.seed)
        if not len(spans["meter_key"]):
            return None
        last_day = spans["last_day"].max().item()
        first_day = max(spans["first_day"].min().item(), last_day - timedelta(days=settings.training_days - 1))
        blocks = _sample(context, tx, spans, first_day, last_day)
        incumbent = registry.active_model(tx, "meters", registry.FLEET)
        with context.progress("Training the meter model", None):
            model, takes_over, note = _challenge(context, tx, blocks, incumbent, last_day)
        if model is None:
            return None
        model_id = registry.register(
            tx, "meters", registry.FLEET, model, first_day=first_day, last_day=last_day, run_id=run_id, note=note
        )
    # Profiles are fitted for a model that lost, too, so that a person can still activate it.
    _fit_fleet(context, model_id, spans, last_day)
    if takes_over:
        with context.db.transaction() as tx:
            registry.activate(tx, model_id, by=context.actor, why=note)
    return Trained("meters", registry.FLEET, model_id, takes_over, note)


def meters_to_profile(tx: Transaction, model: StoredModel) -> Ints:
    return profiles.meters_without_profile(tx, model.model_id, MIN_HISTORY_DAYS)


def profile_new_meters(context: Context, model: StoredModel) -> None:
    """Give meters that have joined since training a profile, once they have the history for one."""
    with context.db.transaction() as tx:
        keys = meters_to_profile(tx, model)
        spans = fleet.read_spans(tx, context.zone, date.max, MIN_HISTORY_DAYS)
    is_new = np.isin(spans["meter_key"], keys)
    if is_new.any():
        newest = spans["last_day"].max().item()
        _fit_fleet(context, model.model_id, {name: x[is_new] for name, x in spans.items()}, newest)


def _sample(
    context: Context, tx: Transaction, spans: dict[str, np.ndarray], first_day: date, last_day: date
) -> list[Block]:
    days_read = (spans["last_day"] - np.maximum(spans["first_day"], np.datetime64(first_day))).astype(int) + 1
    candidates = np.flatnonzero(days_read >= MIN_HISTORY_DAYS)
    readings = np.cumsum(spans["readings_a_day"][candidates].astype(int)) * ((last_day - first_day).days + 1)
    chosen = candidates[: max(np.searchsorted(readings, SAMPLE_READINGS), 1)]
    return _blocks(context, tx, spans["meter_key"][chosen], first_day, last_day)


def _blocks(context: Context, tx: Transaction, meter_keys: Ints, first_day: date, last_day: date) -> list[Block]:
    tx.prefer_indexes()
    series, horizon = read_series(tx, meter_keys), horizon_of(context, tx)
    assert horizon
    days = due_days(series, horizon, first_day, last_day)
    return [load_block(context, tx, series, horizon, minutes, days) for minutes in series.lengths]


def _challenge(
    context: Context, tx: Transaction, blocks: list[Block], incumbent: StoredModel | None, last_day: date
) -> tuple[TrainedModel | None, bool, str]:
    """The new detector, whether it takes over, and why."""
    options, seed = context.settings.meters, context.settings.seed
    samples = [_in_order(block.readings) for block in blocks]
    if not any(is_usable(x).any() for sample in samples for x in fit_profiles(sample.take(slice(20))).values()):
        samples = [x for x in samples if any(is_usable(profile).any() for profile in fit_profiles(x).values())]
        if not samples:
            return None, False, ""
    first_day = min(sample.timeline.first_day for sample in samples)
    held_out_days = min(_HELD_OUT_DAYS, ((last_day - first_day).days + 1 - MIN_HISTORY_DAYS) // 2)
    if incumbent is None or held_out_days < 2:
        note = "too little history to compare on" if incumbent else "the first model"
        return train_detector(samples, options, seed), incumbent is None, note

    split = last_day - timedelta(days=held_out_days)
    model = train_detector([sample.between(first_day, split) for sample in samples], options, seed)
    scores = []
    for block in blocks:
        held_out = block.readings.between(split + timedelta(days=1), last_day)
        new_profiles = fit_profiles(block.readings.between(first_day, split))
        new = assess_detector(model, held_out, new_profiles, options, seed)
        old = assess_detector(incumbent.model, held_out, meter_models(tx, block, incumbent).profiles, options, seed)
        scores.append((new, old))
    new, old = np.average(np.nan_to_num(scores), 0, [len(block.meter_keys) for block in blocks]).tolist()
    note = f"F1 {new:.3f} on faults injected into {held_out_days} held-out days; model {incumbent.model_id}: {old:.3f}"
    return replace(model, metrics=model.metrics | {"held_out_f1": new}), new >= old - _F1_NOISE, note


def _in_order(readings: Readings) -> Readings:
    """By name, so that the model does not depend on the order in which the meters first arrived."""
    return readings.take(np.argsort(readings.meter_ids))


def _fit_fleet(context: Context, model_id: int, spans: dict[str, np.ndarray], last_day: date) -> None:
    settings = context.settings
    # A meter that stopped long ago learns from its own last months.
    month_end = (spans["last_day"].astype("datetime64[M]") + 1).astype("datetime64[D]") - 1
    has_stopped = spans["last_day"] < np.datetime64(last_day) - settings.training_days // 4
    end = np.where(has_stopped, np.minimum(month_end, np.datetime64(last_day)), np.datetime64(last_day))
    work = []
    for day in np.unique(end):
        group = np.flatnonzero(end == day)
        group = group[np.argsort(spans["meter_key"][group])]
        first_day = max(day - settings.training_days + 1, spans["first_day"][group].min())
        sizes = spans["readings_a_day"][group].astype(int) * ((day - first_day).astype(int) + 1)
        work += [
            (spans["meter_key"][group[part]], first_day.item(), day.item()) for part in chunks(sizes, READINGS_AT_ONCE)
        ]
    in_workers(context, "Learning the meters' habits", partial(_fit_some, context, model_id), work)


def _fit_some(context: Context, model_id: int, work: tuple[Ints, date, date]) -> None:
    with context.db.transaction() as tx:
        for block in _blocks(context, tx, *work):
            for channel, fitted in fit_profiles(block.readings).items():
                has = block.series_ids[channel] > 0
                ids = block.series_ids[channel][has]
                profiles.add_profiles(tx, model_id, ids, fitted[has], is_usable(fitted[has]), work[2])
