"""Runs of equal elements."""

import numpy as np

from gridqa.domain.arrays import Ints, Mask


def run_starts(*keys: np.ndarray) -> Ints:
    """Where any of the keys differs from the element before, the first element included."""
    differs = np.ones(len(keys[0]), np.bool_)
    np.not_equal(keys[0][1:], keys[0][:-1], out=differs[1:])
    for key in keys[1:]:
        differs[1:] |= key[1:] != key[:-1]
    return np.flatnonzero(differs)


def true_runs(mask: Mask) -> tuple[Ints, Ints, Ints]:
    """The row, the first column and the length of every run of True along the rows, in order."""
    cells = np.flatnonzero(mask)
    starts = np.flatnonzero((np.diff(cells, prepend=-2) != 1) | (cells % mask.shape[1] == 0))
    return *np.divmod(cells[starts], mask.shape[1]), np.diff(starts, append=len(cells))


def positions(lengths: Ints) -> Ints:
    """For runs laid end to end: each cell's position in its run."""
    return np.arange(lengths.sum()) - np.repeat(np.cumsum(lengths) - lengths, lengths)
