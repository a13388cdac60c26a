"""Names that the DAGs and the plugin share."""

from urllib.parse import urlsplit

from airflow.sdk import conf

METERS_DAG = "gridqa_daily_meters"
GRID_DAG = "gridqa_daily_grid"
TRAINING_DAG = "gridqa_train"
BACKFILL_DAG = "gridqa_backfill"
REPORT_PREFIX = "/gridqa"


def report_address() -> str:
    """Without a host, so that the login's cookie is sent under whatever name the browser knows the server."""
    return f"{urlsplit(conf.get('api', 'base_url', fallback='')).path.rstrip('/')}{REPORT_PREFIX}/report"
