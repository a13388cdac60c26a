"""`gridqa airflow`."""

import os
import signal
import sys
import time
from contextlib import suppress
from typing import Annotated

import typer

_STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)


def airflow(
    command: Annotated[
        list[str] | None, typer.Argument(metavar="[-- COMMAND...]", help="An Airflow command to run in its place.")
    ] = None,
    port: Annotated[int, typer.Option(min=1, max=65535, help="The loopback port of Airflow's UI.")] = 8080,
    metadata_url: Annotated[
        str | None,
        typer.Option(metavar="URL", help="A Postgres database for Airflow's own tables. Default: an embedded one."),
    ] = None,
) -> None:
    """Run Airflow locally with gridqa's DAGs, until Ctrl-C.

    With a command, run that against the same Airflow: gridqa airflow -- dags list
    """
    from gridqa.orchestration.local import USER, airflow_command, configure
    from gridqa.orchestration.services import database_as_found, require_alive, running
    from gridqa.settings import load_settings

    settings = load_settings()
    if command:
        os.execve(sys.executable, airflow_command(*command), configure(settings, port, metadata_url).environment)
    for number in _STOP_SIGNALS:
        signal.signal(number, _stop)
    print("Starting Airflow...", file=sys.stderr, flush=True)
    with suppress(KeyboardInterrupt), database_as_found(settings):
        local = configure(settings, port, metadata_url)
        with running(local) as services:
            # Output that is not a terminal is somebody's log.
            password = local.password if sys.stdout.isatty() else f"in {local.password_file}"
            print(f"Airflow is at {local.url}\nUser      {USER}\nPassword  {password}\nLogs      {local.folder}")
            print("Ctrl-C stops it.", flush=True)
            while True:
                require_alive(services)
                time.sleep(1)
    print("Airflow has stopped.", file=sys.stderr)


def _stop(*arguments: object) -> None:
    # A second Ctrl-C must not cut the stopping short.
    for number in _STOP_SIGNALS:
        signal.signal(number, signal.SIG_IGN)
    raise KeyboardInterrupt
