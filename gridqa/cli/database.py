"""`gridqa db`."""

from datetime import date
from typing import Annotated

import typer

from gridqa.cli.common import connect, parse_day

app = typer.Typer(help="Start, stop, upgrade and trim the database.", no_args_is_help=True)


@app.command()
def start() -> None:
    """Start the embedded server if it is in use, create or upgrade the schema, and print the database's URL."""
    context = connect()
    print(context.db.public_url if context.settings.database_url else context.db.url)


@app.command()
def stop() -> None:
    """Stop the embedded server."""
    from gridqa.jobs.context import embedded_server
    from gridqa.settings import load_settings

    settings = load_settings()
    if settings.database_url:
        print("The database is not the embedded one, and is left running.")
    else:
        print("Stopped." if embedded_server(settings).stop() else "The embedded server is not running.")


@app.command()
def upgrade() -> None:
    """Create the schema, or bring it up to this release."""
    from gridqa.store.schema import revisions

    connect()
    print(f"The schema is at revision {revisions()[-1]}.")


@app.command("drop-months")
def drop_months(
    before: Annotated[date, typer.Option(parser=parse_day, metavar="DAY", help="Months that end before this day go.")],
    yes: Annotated[bool, typer.Option("--yes", help="Really drop them. Without this, only say what would go.")] = False,
) -> None:
    """Drop old months for good: raw data, results and their history."""
    from gridqa.jobs.retention import drop_months

    months = drop_months(connect(), before, really=yes)
    if not months:
        print(f"No whole month before {before} is stored.")
    else:
        span = f"{len(months)} month(s), {months[0]:%Y-%m} to {months[-1]:%Y-%m}"
        print(f"Dropped {span}." if yes else f"This would drop {span}, for good. Add --yes to do it.")
