"""Runs of equal cells along the rows of an array."""

import numpy as np

from gridqa.domain.arrays import Ints, Mask


def true_runs(mask: Mask) -> tuple[Ints, Ints, Ints]:
    """Each run's row, first column and the column after its last, in order."""
    width = mask.shape[1] + 1
    edges = np.flatnonzero(np.diff(mask, axis=1, prepend=False, append=False))
    return edges[::2] // width, edges[::2] % width, edges[1::2] % width
