"""The record of each run and each training."""

from collections.abc import Iterator
from contextlib import contextmanager
from datetime import date
from importlib.metadata import version
from typing import Any

from gridqa.store.database import Database, Lock, Transaction


def open_run(
    tx: Transaction,
    kind: str,
    started_by: str,
    settings: dict[str, Any],
    first_day: date | None = None,
    last_day: date | None = None,
) -> int:
    run_id: int = tx.scalar(
        """insert into run_log (kind, started_by, attended, version, settings, first_day, last_day)
        values (%(kind)s, %(by)s, false, %(version)s, %(settings)s, %(first)s, %(last)s) returning run_id""",
        kind=kind,
        by=started_by,
        version=version("gridqa"),
        settings=settings,
        first=first_day,
        last=last_day,
    )
    return run_id


@contextmanager
def attending(db: Database, run_id: int) -> Iterator[None]:
    """Hold the run's lock, so that others can tell a live run from one that was killed."""
    with db.session_lock(Lock.RUN, run_id):
        with db.transaction() as tx:
            tx.execute("update run_log set attended = true where run_id = %(run)s", run=run_id)
        yield


def note_interrupted(tx: Transaction) -> None:
    tx.execute(
        """update run_log set state = 'interrupted'
        where case when state = 'running' and attended then pg_try_advisory_xact_lock(%(lock)s, run_id) end""",
        lock=int(Lock.RUN),
    )


def add_to_summary(tx: Transaction, run_id: int, summary: dict[str, Any]) -> None:
    tx.execute("update run_log set summary = summary || %(more)s where run_id = %(run)s", run=run_id, more=summary)


def close_run(tx: Transaction, run_id: int, error: str | None = None) -> None:
    tx.execute(
        """update run_log set finished_at = clock_timestamp(), state = %(state)s, error = %(error)s
        where run_id = %(run)s""",
        run=run_id,
        state="failed" if error else "succeeded",
        error=error,
    )


def read_run(tx: Transaction, run_id: int) -> Any:
    return tx.execute("select * from run_log where run_id = %(run)s", run=run_id).one()
