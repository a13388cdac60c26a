import socket
import sys
import time

import psutil
import pytest
from pydantic import SecretStr

from gridqa.domain.errors import GridqaError
from gridqa.jobs.context import embedded_server
from gridqa.orchestration import services
from gridqa.orchestration.local import LocalAirflow, configure
from gridqa.settings import load_settings
from tests.orchestration.helpers import query


def test_the_local_airflow_is_private_and_keeps_out_of_other_databases(database_url, monkeypatch):
    monkeypatch.setenv("AIRFLOW__DATABASE__SQL_ALCHEMY_CONN", database_url)
    monkeypatch.setenv("AIRFLOW__CORE__SIMPLE_AUTH_MANAGER_ALL_ADMINS", "true")
    monkeypatch.setenv("AIRFLOW__API__HOST", "0.0.0.0")
    settings = load_settings(database_url=SecretStr(database_url))
    with services.database_as_found(settings):
        local = configure(settings, 8123)
        assert configure(settings, 8123) == local
        metadata = local.environment["AIRFLOW__DATABASE__SQL_ALCHEMY_CONN"].replace("+psycopg", "")
        assert query(metadata, "select current_database()") == [("airflow",)]
        assert not query(database_url, "select from pg_database where datname = 'airflow'")
    assert not embedded_server(settings).is_running()
    assert local.environment["AIRFLOW__API__HOST"] == "127.0.0.1"
    assert "AIRFLOW__CORE__SIMPLE_AUTH_MANAGER_ALL_ADMINS" not in local.environment
    assert not any(path.stat().st_mode & 0o077 for path in (local.folder, *local.folder.iterdir()))


def test_a_taken_port_is_named(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        local = LocalAirflow(tmp_path, taken.getsockname()[1], {})
        with pytest.raises(GridqaError, match="--port"), services.running(local):
            pass


def test_stopping_reaches_a_child_that_left_the_session_and_ignores_sigterm(tmp_path, monkeypatch):
    monkeypatch.setattr(services, "_GRACE_S", 0.2)
    script = (
        "import os, signal, time\n"
        "if not os.fork(): os.setsid(); signal.signal(15, signal.SIG_IGN); print(os.getpid(), flush=True)\n"
        "time.sleep(600)"
    )
    with services.Service(LocalAirflow(tmp_path, 0, {}), "stubborn", [sys.executable, "-c", script]) as service:
        while not service.log.read_text().endswith("\n"):
            time.sleep(0.05)
        child = psutil.Process(int(service.log.read_text()))
    assert not services._is_alive(child)
