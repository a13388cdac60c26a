"""Create the tables and views of the folder 0001."""

from pathlib import Path

from alembic import op

revision = "0001"
down_revision = None

_FIRST = ["audit.sql", "meters.sql"]


def upgrade() -> None:
    folder = Path(__file__).parent.parent / revision
    others = sorted(path.name for path in folder.glob("*.sql") if path.name not in _FIRST)
    for name in _FIRST + others:
        op.get_bind().exec_driver_sql((folder / name).read_text("utf-8"), execution_options={"no_parameters": True})
