"""Where the SQL, the DAGs and the plugin are: inside the package in a wheel, beside it in a checkout."""

from pathlib import Path
from typing import Literal

_PACKAGE = Path(__file__).parent.parent


def bundled(folder: Literal["sql", "dags", "plugins"]) -> Path:
    beside = _PACKAGE.parent
    return (beside if (beside / "pyproject.toml").exists() else _PACKAGE / "_bundled") / folder
