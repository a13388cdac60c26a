"""Scale errors: runs of readings that are ten, a hundred or a thousand times too large."""

import numpy as np

from gridqa.domain.arrays import Floats, Ints
from gridqa.domain.labels import Method, Quality, Reason
from gridqa.domain.timeline import Timeline
from gridqa.meters.findings import Finding
from gridqa.meters.profiles import HOME_KW
from gridqa.meters.rules import LONGEST_RUN_HOURS
from gridqa.meters.windows import intervals_in, padded, sliding

_DECADES = np.arange(4, dtype=np.float32)
_SHORTEST_HOURS = 7
_MOST_EVIDENCE_AN_HOUR = 2.0
_CELLS_AT_ONCE = 2**15


def scale_errors(x: Floats, raw: Floats, profile: np.ndarray, timeline: Timeline) -> list[Finding]:
    """Near readings far above the meter's ceiling, find the power of ten that makes each reading usual again.

    The error is undone when the run also reaches a power that this meter cannot plausibly draw.
    """
    size, reach = np.abs(x), intervals_in(LONGEST_RUN_HOURS, timeline)
    ceiling = np.where(profile["ceiling"] > 0, profile["ceiling"], np.nan)[:, None]
    held = np.minimum(size[:, 1:], size[:, :-1])
    rows = np.flatnonzero((held > 1.25 * ceiling).any(axis=1))
    highest = sliding(np.fmax, padded(held[rows], 0, 1), reach, reach - 1)
    near = np.flatnonzero((highest > 1.25 * ceiling[rows]) & (size[rows] > 0))
    row, column = rows[near // x.shape[1]], near % x.shape[1]
    parts = [np.s_[first : first + _CELLS_AT_ONCE] for first in range(0, len(near) + 1, _CELLS_AT_ONCE)]
    decade = np.concatenate([_likeliest_decade(size, row[part], column[part], profile, timeline) for part in parts])
    highest = sliding(np.fmax, size[rows], reach, reach).take(near)
    clear = (decade > 0) & (highest > np.maximum(2.5 * ceiling[row, 0], 0.6 * HOME_KW))
    # Without a base load to compare with, an ordinary busy day looks like a quiet one ten times over.
    doubtful = (decade > 0) & ~clear & (profile["floor"][row] > 0)
    cells, repair = row * x.shape[1] + column, raw[row[clear], column[clear]] / 10.0 ** decade[clear]
    return [
        Finding(Reason.SCALE, Quality.REPLACED, cells[clear], 1.0, repair, Method.RESCALED),
        Finding(Reason.SCALE, Quality.SUSPECT, cells[doubtful], 0.5),
    ]


def _likeliest_decade(size: Floats, row: Ints, column: Ints, profile: np.ndarray, timeline: Timeline) -> Ints:
    """Viterbi's algorithm from both sides of each reading, with a price on every change of scale."""
    if not len(row):
        return row
    reach = intervals_in(LONGEST_RUN_HOURS, timeline) - 1
    width = size.shape[1] + 2 * reach
    centre = row * width + column + reach
    # Windows overlap, so each cell's cost is worked out once, in a list that keeps neighbours together.
    fresh = np.minimum(np.diff(centre, prepend=centre[0] - 2 * reach - 1), 2 * reach + 1)
    at = np.cumsum(fresh) - 1 - reach
    cell_row, cell_column = np.divmod(np.repeat(centre - at, fresh) + np.arange(fresh.sum()), width)
    inside = (cell_column >= reach) & (cell_column < width - reach)
    values = np.where(inside, size.take(cell_row * size.shape[1] + cell_column - reach, mode="clip"), np.nan)
    cost = _cost(values, cell_row, profile) * np.float32(timeline.hours)

    change = np.float32(_SHORTEST_HOURS * _MOST_EVIDENCE_AN_HOUR / 2)
    total = cost[:, reach:-reach].copy()
    for side in (-1, 1):
        best = np.zeros_like(total)
        best[1:] = change
        for distance in range(reach, 0, -1):
            best += cost[:, reach + side * distance :][:, : best.shape[1]]
            np.minimum(best, best.min(axis=0) + change, out=best)
        total += best
    return total[:, at - reach].argmin(axis=0)


def _cost(size: Floats, row: Ints, profile: np.ndarray) -> Floats:
    """How unusual each reading is once divided by each power of ten, shaped (decades, cells)."""
    ceiling = np.maximum(profile["ceiling"], 1e-9)
    floor = np.log10(np.maximum(profile["floor"], 1e-4 * ceiling))[row]
    level = np.log10(np.maximum(np.abs(profile["level"]), 0.05 * ceiling))[row]
    value = np.log10(np.where(size > 0, size, np.nan)) - _DECADES[:, None]
    cost = (
        20 * np.maximum(floor - 0.1 - value, 0)
        + 3 * np.maximum(value - level + 0.2, 0)
        + 8 * np.maximum(value - np.log10(ceiling)[row], 0)
    )
    cost -= cost.min(axis=0)
    # However large, a short run is no scale error: a car charges for hours.
    cost[0] = np.minimum(cost[0], _MOST_EVIDENCE_AN_HOUR)
    return np.nan_to_num(cost)
