"""Shows gridqa's report in Airflow's UI, behind its login."""

from typing import Any

from airflow.plugins_manager import AirflowPlugin

from gridqa.orchestration.names import REPORT_PREFIX, report_address


async def report_app(scope: Any, receive: Any, send: Any) -> None:
    # Every task and the scheduler load this file too, and have no use for a web app.
    from gridqa.orchestration.report_page import app

    await app(scope, receive, send)


class GridqaPlugin(AirflowPlugin):
    name = "gridqa"
    fastapi_apps = [{"name": "gridqa", "app": report_app, "url_prefix": REPORT_PREFIX}]  # noqa: RUF012
    external_views = [  # noqa: RUF012
        {"name": "gridqa", "href": report_address(), "destination": "nav", "url_route": "gridqa"}
    ]
