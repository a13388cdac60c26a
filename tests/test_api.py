import pandas as pd
import pytest

from gridqa import api
from gridqa.jobs.run import run
from tests.support import feeder, homes, load, query, smooth


def test_a_frame_is_cleaned_as_the_database_would(new_context):
    zone = "Europe/Berlin"
    meters, rows = feeder(6, 35, zone=zone, faults=True)
    rows = pd.concat([rows, homes(3, 35, zone=zone, faults=True)])
    context = new_context(timezone=zone)
    load(context, meters, "meters")
    load(context, rows)
    run(context)

    found = api.clean(rows.sample(frac=1, random_state=0), meters, timezone=zone)
    stored = query(context, f"select {', '.join(found.columns)} from readings_clean order by meter_id, channel, ts")
    assert found.quality.ne("valid").any()
    pd.testing.assert_frame_equal(found, stored.astype(found.dtypes), check_exact=True)


def test_the_frame_is_left_as_it_was_and_the_environment_is_not_read(monkeypatch):
    monkeypatch.setenv("GRIDQA_PROFILE", "paper")
    rows = smooth(7, 2).set_index("ts")
    before = rows.copy()
    found = api.clean(rows)
    assert (found.value.tolist(), set(found.meter_id)) == (before.p_kw.tolist(), {"7"})
    assert rows.equals(before)


@pytest.mark.parametrize(
    ("rows", "settings", "message"),
    [
        (smooth("A", 1).drop(columns="ts"), {}, "ts"),
        (smooth("A", 1).assign(p_kw=["x", *["1"] * 47]), {}, "Row 1 of readings"),
        (smooth("A", 1)[:0], {}, "no readings"),
        (smooth("A", 1), {"time_zone": "UTC"}, "time_zone: no such setting"),
    ],
)
def test_bad_input_names_its_cause(rows, settings, message):
    with pytest.raises(api.GridqaError, match=message):
        api.clean(rows, **settings)
