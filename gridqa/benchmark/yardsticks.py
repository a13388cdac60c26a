"""What gridqa's times are set against, on the same server."""

import io
import time
from datetime import date
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gridqa.benchmark.fleet import Fleet
from gridqa.jobs.context import Context
from gridqa.jobs.workers import in_workers, worker_count
from gridqa.meters.paper import forest_outliers, low_pass

_METERS_A_WORKER = 10
_TS = pa.timestamp("s", "UTC")


def plain_script_s(context: Context, fleet: Fleet, first_day: int) -> float:
    """A row per reading, and a forest and an FFT per meter, on every core. Scaled up from a few meters."""
    workers = worker_count(context)
    meters = min(workers * _METERS_A_WORKER, fleet.meters)

    def sample(first: int, last: int) -> pa.Table:
        return pa.concat_tables(fleet.readings(first, last, meters)).select(["meter_id", "ts", "p_kw"])

    with context.db.transaction() as tx:
        tx.execute(
            """create table public.plain_raw (meter_id text, ts timestamptz, p_kw float8, primary key (meter_id, ts));
            create table public.plain_clean (like public.plain_raw including all, is_flagged boolean)"""
        )
        if first_day:
            tx.write("public.plain_raw", sample(0, first_day - 1))
    new = sample(first_day, fleet.days - 1)
    each_meter = [new.filter(pc.field("meter_id") == name) for name in new["meter_id"].unique()]
    forest_outliers(np.arange(10.0), 0.1, 0)  # Loads scikit-learn before the clock starts.
    began = time.perf_counter()
    in_workers(context, "Timing the plain script", partial(_plain_meter, context, fleet.timeline.per_day), each_meter)
    return (time.perf_counter() - began) * fleet.meters / len(each_meter)


def _plain_meter(context: Context, per_day: int, new: pa.Table) -> None:
    with context.db.transaction() as tx:
        tx.write("public.plain_raw", new)
        history = tx.read(
            "select * from public.plain_raw where meter_id = %(id)s order by ts",
            {"meter_id": pa.string(), "ts": _TS, "p_kw": pa.float64()},
            id=new["meter_id"][0].as_py(),
        )
        power_kw = history["p_kw"].to_numpy()
        is_flagged = forest_outliers(power_kw, 0.01, 0)[0]
        smooth_kw = low_pass(np.where(is_flagged, np.median(power_kw), power_kw), 12, per_day)
        cleaned = history.set_column(2, "p_kw", [smooth_kw]).append_column("is_flagged", [is_flagged])
        tx.write("public.plain_clean", cleaned[-len(new) :])


def bare_move_s(context: Context, days: list[date]) -> float:
    """Reading those days' raw arrays and writing them once, by binary COPY on one connection."""
    with context.db.transaction() as tx:
        tx.execute("create table public.moved (like raw_days including all)")
    began = time.perf_counter()
    with context.db.transaction() as tx:
        highest = tx.scalar("select max(series_id) from series")
        for day in days:
            for first in range(0, highest + 1, 100_000):
                rows = f"select * from raw_days where day = '{day}' and series_id between {first} and {first + 99_999}"
                tx.copy(f"copy ({rows}) to stdout (format binary)", stream := io.BytesIO())
                stream.seek(0)
                tx.copy("copy public.moved from stdin (format binary)", stream)
    return time.perf_counter() - began
