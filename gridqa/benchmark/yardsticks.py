"""What gridqa's times are set against, on the same server."""

import io
import os
import time
from datetime import date
from functools import partial
from pathlib import Path

import pandas as pd
import pyarrow as pa
from sklearn.ensemble import IsolationForest

from gridqa.benchmark.fleet import Fleet
from gridqa.jobs.context import Context
from gridqa.jobs.workers import in_workers, worker_count
from gridqa.meters.paper import low_pass

_METERS_A_WORKER = 20


def plain_script_s(context: Context, fleet: Fleet, first_day: int) -> float:
    """pandas, a row per reading, and a forest and an FFT per meter, on every core. Scaled up from a few meters."""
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
    each_meter = [rows for _, rows in sample(first_day, fleet.days - 1).to_pandas().groupby("meter_id")]
    began = time.perf_counter()
    in_workers(context, "Timing the plain script", partial(_plain_meter, context, fleet.timeline.per_day), each_meter)
    return (time.perf_counter() - began) * fleet.meters / len(each_meter)


def _plain_meter(context: Context, per_day: int, new: pd.DataFrame) -> None:
    def append(table_name: str, rows: pd.DataFrame) -> None:
        tx.copy(f"copy {table_name} from stdin csv", io.StringIO(rows.to_csv(index=False, header=False)))

    with context.db.transaction() as tx:
        append("public.plain_raw", new)
        own = "select * from public.plain_raw where meter_id = %(id)s order by ts"
        tx.copy(f"copy ({own}) to stdout csv header", stream := io.BytesIO(), id=new.meter_id.iloc[0])
        stream.seek(0)
        history = pd.read_csv(stream)
        is_flagged = IsolationForest(contamination=0.01).fit_predict(history[["p_kw"]]) < 0
        smooth_kw = low_pass(history.p_kw.mask(is_flagged, history.p_kw.median()).to_numpy(), 12, per_day)
        append("public.plain_clean", history.assign(p_kw=smooth_kw, is_flagged=is_flagged).tail(len(new)))


def bare_pull_s(context: Context, table_name: str) -> float:
    """A binary COPY of the table, thrown away as it comes."""
    began = time.perf_counter()
    with context.db.transaction() as tx, Path(os.devnull).open("wb") as nowhere:
        tx.copy(f"copy {table_name} to stdout (format binary)", nowhere)
    return time.perf_counter() - began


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
