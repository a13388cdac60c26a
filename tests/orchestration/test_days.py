from datetime import UTC, date, datetime, timedelta

import pytest

from gridqa.domain.errors import GridqaError
from gridqa.orchestration.days import day_of_run

NOW = datetime.fromisoformat("2025-04-24T09:30:15Z")


@pytest.mark.parametrize("zone", ["Europe/Berlin", "America/New_York", "Pacific/Auckland", "UTC"])
@pytest.mark.parametrize(
    ("key", "logical_date", "day"),
    [
        ("2025-03-30", None, "2025-03-30"),
        ("2025-03-30", NOW, "2025-03-30"),
        (None, datetime(2025, 3, 30, tzinfo=UTC), "2025-03-30"),
        (None, datetime(2025, 3, 30, 8, tzinfo=UTC), "2025-03-30"),
        (None, None, "2025-04-23"),
        (None, NOW, "2025-04-23"),
    ],
)
def test_a_run_covers_the_day_that_was_named_or_else_the_last_whole_one(zone, key, logical_date, day):
    assert day_of_run(zone, key, logical_date, NOW) == date.fromisoformat(day)


def test_local_midnight_names_the_day_that_it_starts():
    assert day_of_run("Europe/Berlin", None, datetime.fromisoformat("2025-03-29T23:00Z"), NOW) == date(2025, 3, 30)


def test_an_undated_run_just_after_local_midnight_covers_the_day_just_ended():
    assert day_of_run("Europe/Berlin", None, None, datetime.fromisoformat("2025-04-23T22:01Z")) == date(2025, 4, 23)


def test_a_day_that_has_not_ended_is_refused():
    with pytest.raises(GridqaError, match="has not ended"):
        day_of_run("UTC", str(datetime.now(UTC).date() + timedelta(days=1)), None, NOW)
