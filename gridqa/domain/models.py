"""A trained model in the form that the registry stores: plain arrays and JSON, never code."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np


@dataclass(frozen=True)
class TrainedModel:
    arrays: dict[str, np.ndarray]
    """Numeric arrays only; stored as safetensors."""
    settings: dict[str, Any]
    """Whatever else is needed to use or to repeat it, as JSON: options, identifiers, a `format` number."""
    seed: int = 0
    metrics: dict[str, float] = field(default_factory=dict)
    curves: dict[str, list[float]] = field(default_factory=dict)
    """Learning curves: a loss per epoch, by name."""
