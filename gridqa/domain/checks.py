"""What a quality gate reports."""

from dataclasses import dataclass
from datetime import date
from enum import StrEnum


class Stage(StrEnum):
    INPUT = "input"
    OUTPUT = "output"


class Severity(StrEnum):
    WARNING = "warning"
    CRITICAL = "critical"
    """The feed is broken: the day is held back and the run fails."""


@dataclass(frozen=True)
class CheckResult:
    check_name: str
    severity: Severity
    passed: bool
    detail: str
    day: date | None = None
    observed: float | None = None
