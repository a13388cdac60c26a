"""How training tells of its progress."""

from collections.abc import Callable

Progress = Callable[[str], None]


def silent(message: str) -> None:
    """The `Progress` that shows nothing."""
