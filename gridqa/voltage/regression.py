"""Ridge regression of a feeder's voltages on its powers."""

import numpy as np

from gridqa.domain.arrays import Floats, Mask
from gridqa.voltage.model import FeederModel, Layout

_RIDGE_KW2 = 0.01
"""Light on purpose: a shrunken slope would make every real peak look like a reading that is too low."""
_LEAST_NOISE_VOLT = 0.01
_PHYSICAL_SHARE = 0.3
"""No real reading, and no real load, moves a voltage by more than this share."""
_ABSENT_VOLT_SPREAD = 30.0


def fit(layout: Layout, table: Floats, weight: Floats, guesswork: Floats, typical: Floats) -> FeederModel:
    """The model of a table with no gaps.

    `guesswork` is, per column, the mean variance of the estimates that stand in for readings; they fit too well, so
    it is added back. `typical` holds the rows `median`, `width` and `lowest`.
    """
    powers, volts = layout.powers, layout.volts
    weight = weight / weight.max()
    count = weight.sum()
    mean = weight @ table / count
    centred = (table - mean) * np.sqrt(weight)[:, None]
    products = centred.T @ centred
    inverse = np.linalg.inv(products[powers, powers] + _RIDGE_KW2 * np.eye(powers.stop))
    slopes = products[volts, powers] @ inverse
    meters = len(slopes)
    residual = np.hstack([-slopes, np.eye(meters)])

    # Both corrections are for the degrees of freedom spent: on the slopes, and on inverting the covariance.
    effective = count**2 / (weight @ weight)
    optimism = effective / max(effective - powers.stop - meters - 2, effective / 10)
    covariance = residual @ (products / count + np.diag(guesswork)) @ residual.T * optimism
    covariance += _LEAST_NOISE_VOLT**2 * np.eye(meters)

    spread = np.maximum(np.sqrt(products.diagonal() / count), 0.05)
    spread[volts] = _ABSENT_VOLT_SPREAD
    steepest = np.maximum(np.abs(residual).max(0), 1e-3)
    median, width, lowest = typical
    return FeederModel(
        layout,
        balance=np.linalg.solve(np.linalg.cholesky(covariance), residual),
        mean=mean,
        spread=spread,
        median=median,
        width=width,
        lowest=lowest,
        reach=_PHYSICAL_SHARE * np.median(mean[volts]) / steepest,
        leverage=np.concatenate([inverse.diagonal(), np.zeros(meters)]),
        service_drop=_service_drop(layout, slopes),
        false_high=np.zeros(len(mean)),
        false_low=np.zeros(len(mean)),
        often_low=np.zeros(len(mean)),
    )


def _service_drop(layout: Layout, slopes: Floats) -> Floats:
    """How much more a load lowers its own meter's voltage than any other."""
    own = layout.own_volt[layout.powers] - layout.volts.start
    column = np.flatnonzero(own >= 0)
    others = slopes.copy()
    others[own[column], column] = np.inf
    drop = np.zeros(len(layout.meter))
    drop[column] = np.maximum(others.min(0)[column] - slopes[own[column], column], 0)
    return drop


def first_guesses(layout: Layout, table: Floats, unknown: Mask, median: Floats) -> tuple[Floats, Floats]:
    """The table with its unknowns filled well enough to start from, and the `guesswork` in it."""
    volts = layout.volts
    filled = np.where(unknown, median, table)
    known = ~unknown[:, volts]
    supply = (filled[:, volts] - median[volts]).sum(1) / np.maximum(known.sum(1), 1)
    filled[:, volts] += supply[:, None] * ~known

    # Refitting mends short gaps, but would take many rounds over a meter that was absent for months.
    guesswork = np.zeros(table.shape[1])
    coverage = 1 - unknown.mean(0)
    partial = coverage < min(0.9, 0.9 * np.median(coverage[volts]))
    partial[layout.powers] = False
    if partial.any():
        inputs = np.column_stack([filled[:, ~partial] - median[~partial], np.ones(len(table))])
        all_products = inputs.T @ inputs + _RIDGE_KW2 * np.eye(inputs.shape[1])
        for column in np.flatnonzero(partial):
            gap = unknown[:, column]
            target = np.where(gap, 0, filled[:, column] - median[column])
            guess = inputs @ np.linalg.solve(all_products - inputs[gap].T @ inputs[gap], target @ inputs)
            filled[gap, column] = guess[gap] + median[column]
            guesswork[column] = (
                ((guess - target)[~gap] ** 2).sum() / max((~gap).sum() - len(all_products), 1) * gap.mean()
            )
    return filled, guesswork
