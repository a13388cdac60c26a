"""Checks on what users ask for, shared by several jobs."""

from datetime import date

from gridqa.domain.errors import GridqaError


def require_day_order(first_day: date | None, last_day: date | None) -> None:
    if first_day and last_day and first_day > last_day:
        raise GridqaError(f"The first day, {first_day}, is after the last, {last_day}. Swap them.")


def given_reason(reason: str) -> str:
    if not reason.strip():
        raise GridqaError("Give a reason: it is what an auditor will read.")
    return reason
