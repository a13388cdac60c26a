"""A person's rulings, laid over whatever the methods decided."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from gridqa.domain.channels import Channel
from gridqa.domain.labels import Method, Quality, Reason
from gridqa.domain.readings import Readings, Verdict


@dataclass(frozen=True)
class Ruling:
    row: int
    channel: Channel
    from_s: float
    to_s: float
    value: float | None
    """None accepts the raw values."""


def apply_rulings(readings: Readings, verdicts: dict[Channel, Verdict], rulings: Iterable[Ruling]) -> None:
    """In place and in order, so that a later ruling goes over an earlier one. Flags stay, for the record."""
    for ruling in rulings:
        if ruling.channel not in verdicts:
            continue
        verdict, raw = verdicts[ruling.channel], readings.raw[ruling.channel][ruling.row]
        intervals = np.arange(*np.searchsorted(readings.timeline.start_s, [ruling.from_s, ruling.to_s]))
        accepts = ruling.value is None
        if accepts:
            intervals = intervals[~np.isnan(raw[intervals])]
        cells = (ruling.row, intervals)
        verdict.value[cells] = raw[intervals] if accepts else ruling.value
        verdict.quality[cells] = Quality.VERIFIED if accepts else Quality.EDITED
        verdict.method[cells] = Method.NONE if accepts else Method.PERSON
        verdict.reason[cells] = Reason.OVERRIDE
