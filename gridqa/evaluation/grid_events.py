"""Labelled grid events: making them where a grid has none, and measuring a detector against them."""

from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa
from sklearn.metrics import average_precision_score

from gridqa.domain.arrays import Mask
from gridqa.domain.errors import GridqaError
from gridqa.grid.signals import Signals
from gridqa.grid.snapshots import Scores, Snapshots


@dataclass(frozen=True)
class Event:
    kind: str
    node_id: str
    during: Mask
    """Per snapshot."""


def read_events(table: pa.Table, snapshots: Snapshots) -> list[Event]:
    """From the columns `kind`, `start`, `end` (exclusive) and `node_id`."""
    if lacking := {"kind", "start", "end", "node_id"} - set(table.column_names):
        raise GridqaError(f"The events need the columns {', '.join(sorted(lacking))}.")
    time_s = snapshots.time_s
    return [
        Event(
            row["kind"], str(row["node_id"]), (time_s >= row["start"].timestamp()) & (time_s < row["end"].timestamp())
        )
        for row in table.to_pylist()
    ]


def inject_events(snapshots: Snapshots, first: int, seed: int) -> tuple[Snapshots, list[Event]]:
    """A copy with a sensor fault of 3 to 10 snapshots in every hundred from `first` on."""
    rng, values, events = np.random.default_rng(seed), snapshots.values.copy(), []
    signals = Signals.learnt(values)
    for number, slot in enumerate(range(first, len(snapshots) - 10, 100)):
        start = int(rng.integers(slot, min(slot + 80, len(snapshots) - 10)))
        span, kind = slice(start, start + rng.integers(3, 11)), ("offset", "stuck", "zero")[number % 3]
        # A fault on a value that is absent or zero anyway would be no fault.
        live = np.flatnonzero((np.abs(signals.raw(values[start - 1 : span.stop])) > 0).all(0))
        if not len(live):
            continue
        signal = rng.choice(live)
        node, series = signals.node[signal], values[:, signals.node[signal], signals.feature[signal]]
        if kind == "offset":
            series[span] += rng.choice([-1, 1]) * rng.uniform(1, 3) * np.nanstd(series)
        elif kind == "stuck":
            values[span, node] = values[start - 1, node]
        else:
            series[span] = 0
        during = np.zeros(len(snapshots), bool)
        during[span] = True
        events.append(Event(kind, snapshots.nodes[node], during))
    return replace(snapshots, values=values), events


def in_any(events: list[Event], count: int) -> Mask:
    return np.any([np.zeros(count, bool), *(event.during for event in events)], axis=0)


def names_node(scores: Scores, event: Event, nodes: list[str], among: int = 3) -> bool:
    """Whether the event's node is among those with the largest shares over the event."""
    shares = scores.blame[event.during[scores.is_anomaly]].sum((0, 2))
    return event.node_id in [nodes[node] for node in np.argsort(-shares)[:among] if shares[node] > 0]


def detection(scores: Scores, events: list[Event], nodes: list[str], tested: Mask) -> dict[str, float]:
    """By snapshot, over those `tested`. One that was not judged counts as normal."""
    truth, alarm = in_any(events, len(tested))[tested], scores.is_anomaly[tested]
    begun = [event for event in events if event.during.any() and tested[event.during].all()]
    return {
        "average precision": float(average_precision_score(truth, np.nan_to_num(scores.score[tested]))),
        "F1": float(2 * (truth & alarm).sum() / (truth.sum() + alarm.sum())),
        "false alarms": float(alarm[~truth].mean()),
        "node in top 3": float(np.mean([names_node(scores, event, nodes) for event in begun])),
    }
