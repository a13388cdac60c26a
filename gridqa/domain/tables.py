"""Readings as a table with the input columns: a row per meter and interval."""

import numpy as np
import pyarrow as pa

from gridqa.domain.arrays import Ints
from gridqa.domain.readings import Readings


def key_columns(readings: Readings, row: Ints, interval: Ints) -> dict[str, pa.Array]:
    return {
        "meter_id": pa.array(readings.meter_ids, pa.string()).take(row),
        "ts": pa.array(readings.timeline.start_s[interval], pa.timestamp("s", "UTC")),
    }


def readings_table(readings: Readings) -> pa.Table:
    """Intervals with no value on any channel are left out."""
    cells = np.nonzero(np.any([~np.isnan(x) for x in readings.raw.values()], axis=0))
    values = {channel.value: pa.array(x[cells], from_pandas=True) for channel, x in readings.raw.items()}
    return pa.table(key_columns(readings, *cells) | values)
