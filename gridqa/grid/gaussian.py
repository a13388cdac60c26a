"""Conditional z-scores: how far each signal lies from what the other signals say of it."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Self

import numpy as np

from gridqa.domain.arrays import Floats, Ints, Mask


@dataclass(frozen=True)
class Gaussian:
    mean: Floats
    precision: Floats

    @classmethod
    def fitted(cls, values: Floats) -> Self:
        """From (times, signals). Missing values are handled by expectation-maximisation."""
        missing = np.isnan(values)
        seen = np.maximum((~missing).sum(0), 1)
        mean = np.nansum(values, 0) / seen
        centred = np.where(missing, 0, values - mean)
        variance = np.maximum((centred**2).sum(0) / seen, 1e-6)
        # The fewer snapshots for each signal, the less the finest relations between signals can be trusted.
        ridge = np.diag(variance * (1e-5 + 0.01 * len(mean) / len(values)))
        precision = np.diag(1 / variance)
        for _ in range(5 if missing.any() else 1):
            filled, unsure = centred.copy(), np.zeros_like(precision)
            for rows, gone in _patterns(missing):
                covariance = np.linalg.inv(precision[np.ix_(gone, gone)])
                filled[np.ix_(rows, gone)] = -centred[rows] @ precision[:, gone] @ covariance
                unsure[np.ix_(gone, gone)] += len(rows) * covariance
            precision = np.linalg.inv((filled.T @ filled + unsure) / len(values) + ridge)
        return cls(mean, precision)

    def z_scores(self, values: Floats) -> Floats:
        """Given the signals that are present; 0 for those that are not."""
        missing = np.isnan(values)
        pull = np.where(missing, 0, values - self.mean) @ self.precision
        own = np.diag(self.precision)
        z = pull / np.sqrt(own)
        for rows, gone in _patterns(missing):
            links = self.precision[gone]
            through = np.linalg.solve(links[:, gone], links)
            left = np.maximum(own - (links * through).sum(0), 1e-12)
            z[rows] = (pull[rows] - pull[np.ix_(rows, gone)] @ through) / np.sqrt(left)
        return np.where(missing, 0, z)


def _patterns(missing: Mask) -> Iterator[tuple[Ints, Ints]]:
    """For each set of signals that are missing together: the rows, and those signals."""
    rows_of: dict[bytes, list[int]] = {}
    for row in np.flatnonzero(missing.any(1)).tolist():
        rows_of.setdefault(missing[row].tobytes(), []).append(row)
    for rows in rows_of.values():
        yield np.array(rows), np.flatnonzero(missing[rows[0]])
