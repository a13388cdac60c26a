"""Names for the array types in signatures, and a bound on their values."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.floating[Any]]
Ints = NDArray[np.integer[Any]]
Mask = NDArray[np.bool_]


_LARGEST = 1e15


def bounded(values: Floats, dtype: type[np.floating[Any]] = np.float64) -> Floats:
    """A copy in which sums and squares stay finite. Some systems write the largest double to mean no value."""
    return np.clip(values, -_LARGEST, _LARGEST, out=np.empty(values.shape, dtype), casting="same_kind")
