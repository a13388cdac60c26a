"""Storing readings: packed into days, merged with what is there, and noted for the next run."""

from collections import Counter
from dataclasses import replace

import numpy as np

from gridqa.domain.arrays import Ints, Mask
from gridqa.domain.arrivals import ReadingBatch
from gridqa.domain.channels import FEED_RANGE, Channel
from gridqa.domain.timeline import Timeline, day_number, local_day
from gridqa.store import pending, raw_days, series
from gridqa.store.database import Transaction
from gridqa.store.days import prepare_months, slots_stored
from gridqa.store.raw_days import RawDays


def store_readings(tx: Transaction, batch_id: int, batch: ReadingBatch, zone: str) -> Counter[str]:
    """Count the readings as `new`, `corrected`, `unchanged` or `empty`."""
    counts: Counter[str] = Counter()
    if not len(batch.value):
        return counts
    meter_keys = series.register_meters(tx, batch.meter_ids)
    is_uniform = batch.minutes.min() == batch.minutes.max()
    for minutes in [int(batch.minutes[0])] if is_uniform else np.unique(batch.minutes).tolist():
        part = batch if is_uniform else _only(batch, batch.minutes == minutes)
        counts += _store_one_length(tx, batch_id, part, meter_keys, minutes, zone)
    return counts


def _only(batch: ReadingBatch, keep: Mask) -> ReadingBatch:
    names = ("meter", "start_s", "minutes", "value", "source_estimated")
    return replace(batch, **{name: x[keep] for name in names if (x := getattr(batch, name)) is not None})


def _store_one_length(
    tx: Transaction, batch_id: int, batch: ReadingBatch, meter_keys: Ints, minutes: int, zone: str
) -> Counter[str]:
    starts = _run_starts(batch.meter)
    ends = np.append(starts[1:], len(batch.meter))
    keys, first_s, last_s = meter_keys[batch.meter[starts]], batch.start_s[starts], batch.start_s[ends - 1]
    own, others = _find_series(tx, keys, batch.channel, minutes)
    timeline = Timeline(local_day(first_s.min(), zone), local_day(last_s.max(), zone), minutes, zone)
    rows, owner = _pack(batch, timeline, starts, own["series_id"], batch_id)
    counts = Counter(empty=int(np.isnan(batch.value).sum()))

    day_index = rows.day - day_number(timeline.first_day)
    may_be_stored = (timeline.midnights_s[day_index] <= own["last_s"][owner]) & (
        timeline.midnights_s[day_index + 1] > own["first_s"][owner]
    )
    for other in np.flatnonzero(others["last_s"] != series.NEVER_S):
        mine = rows.take(keys[owner] == others["meter_key"][other])
        _withdraw_overlap(tx, mine, minutes, others["series_id"][other], int(others["minutes"][other]), batch.channel)
    if may_be_stored.any():
        stored = raw_days.read_days(tx, minutes, rows.series_id[may_be_stored], rows.day[may_be_stored])
        rows = _merge(rows, stored, counts)
        raw_days.discard_drafts(tx, stored.take(np.isin(stored.key, rows.key)), batch_id)
    counts["new"] = len(batch.value) - counts.total()

    series.widen_series(tx, own["series_id"], first_s, last_s, minutes)
    if len(rows):
        prepare_months(tx, ["raw_days"], rows.day.astype("datetime64[D]"), minutes, zone)
        _append(tx, rows, batch.channel)
    return counts


def _find_series(
    tx: Transaction, meter_keys: Ints, channel: Channel, minutes: int
) -> tuple[dict[str, Ints], dict[str, Ints]]:
    """Each meter's series at this length, in order and made if new; and their series at other lengths."""
    found = series.series_of(tx, meter_keys, channel)
    is_new = ~np.isin(meter_keys, found["meter_key"][found["minutes"] == minutes])
    if is_new.any():
        series.add_series(tx, meter_keys[is_new], channel, minutes)
        found = series.series_of(tx, meter_keys, channel)
    is_own = found["minutes"] == minutes
    by_key = np.flatnonzero(is_own)[np.argsort(found["meter_key"][is_own])]
    own = by_key[np.searchsorted(found["meter_key"][by_key], meter_keys)]
    return {name: x[own] for name, x in found.items()}, {name: x[~is_own] for name, x in found.items()}


def _pack(
    batch: ReadingBatch, timeline: Timeline, meter_starts: Ints, series_ids: Ints, batch_id: int
) -> tuple[RawDays, Ints]:
    """A row per meter and day, and each row's position among the meters."""
    # Midnights are whole quarters of an hour apart, so a table at five-minute steps finds any reading's day.
    origin_s = timeline.midnights_s[0]
    steps_a_day = np.diff(timeline.midnights_s) // 300
    day_index = np.repeat(np.arange(len(steps_a_day), dtype=np.int32), steps_a_day)[(batch.start_s - origin_s) // 300]
    is_first = np.empty(len(day_index), bool)
    np.not_equal(day_index[1:], day_index[:-1], out=is_first[1:])
    is_first[meter_starts] = True
    firsts = np.flatnonzero(is_first)

    shape = (len(firsts), slots_stored(timeline.minutes))
    step_s = 60 * timeline.minutes
    row_origin_s = timeline.midnights_s[day_index[firsts]] - np.arange(shape[0]) * shape[1] * step_s
    cell = (batch.start_s - np.repeat(row_origin_s, np.diff(firsts, append=len(is_first)))) // step_s
    readings, estimated = np.full(shape, np.nan), np.zeros(shape, bool)
    readings.ravel()[cell] = batch.value
    if batch.source_estimated is not None:
        estimated.ravel()[cell] = batch.source_estimated & ~np.isnan(batch.value)
    owner = np.searchsorted(meter_starts, firsts, "right") - 1
    day = day_index[firsts] + np.int64(day_number(timeline.first_day))
    return RawDays(series_ids[owner], day, np.full(shape[0], batch_id), readings, raw_days.pack_bits(estimated)), owner


def _merge(rows: RawDays, stored: RawDays, counts: Counter[str]) -> RawDays:
    """Complete the rows with the stored readings that they do not replace, and drop those that change nothing."""
    order = np.argsort(rows.key)
    at = order[np.searchsorted(rows.key[order], stored.key)]
    new, old = rows.take(at), stored.readings.astype(float)
    new_estimated, old_estimated = new.source_estimated, stored.source_estimated
    is_given = ~np.isnan(new.readings)
    is_same = (new.readings == old) & (new_estimated == old_estimated)
    counts["unchanged"] += int(is_same.sum())
    counts["corrected"] += int((is_given & ~is_same & ~np.isnan(old)).sum())
    rows.readings[at] = np.where(is_given, new.readings, old)
    rows.estimated_bits[at] = raw_days.pack_bits(np.where(is_given, new_estimated, old_estimated))
    keep = np.ones(len(rows), bool)
    keep[at] = (is_given & ~is_same).any(1)
    return rows.take(keep)


def _withdraw_overlap(
    tx: Transaction, rows: RawDays, minutes: int, other_id: int, other_minutes: int, channel: Channel
) -> None:
    """Where the same time was read before at another interval length, the later readings win."""
    stored = raw_days.read_days(tx, other_minutes, np.full(len(rows), other_id), rows.day)
    if not len(stored):
        return
    is_given = ~np.isnan(rows.readings[np.searchsorted(rows.day, stored.day)])
    overlaps = is_given.repeat(minutes // 5, 1).reshape(len(stored), -1, other_minutes // 5).any(2)
    overlaps &= ~np.isnan(stored.readings)
    stored.estimated_bits = raw_days.pack_bits(stored.source_estimated & ~overlaps)
    stored.readings = np.where(overlaps, np.nan, stored.readings)
    if len(changed := stored.take(np.flatnonzero(overlaps.any(1)))):
        raw_days.discard_drafts(tx, changed, int(rows.batch_id[0]))
        changed.batch_id[:] = rows.batch_id[0]
        _append(tx, changed, channel)


def _append(tx: Transaction, rows: RawDays, channel: Channel) -> None:
    # Day by day, a month's rows go to its partition together and lie side by side for whole-fleet queries.
    raw_days.append(tx, rows.take(np.argsort(rows.day, kind="stable")), FEED_RANGE[channel])
    pending.note_arrivals(tx, rows.series_id, rows.day)


def _run_starts(values: Ints) -> Ints:
    return np.concatenate([[0], np.flatnonzero(values[1:] != values[:-1]) + 1])
