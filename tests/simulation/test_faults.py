from datetime import date

import numpy as np
import pytest

from gridqa.domain.timeline import Timeline
from gridqa.simulation import faults

TIMELINE = Timeline(date(2025, 3, 1), date(2025, 4, 30), 30, "Europe/Berlin")
VALUES = np.random.default_rng(0).gamma(1, 0.5, (30, len(TIMELINE))).round(3)


@pytest.mark.parametrize(
    "inject", [faults.paper_spikes, faults.paper_night, faults.varied_spikes, faults.field_faults, faults.gaps]
)
def test_exactly_the_marked_readings_change(inject):
    values = VALUES.copy()
    values[0], values[1, ::7] = np.nan, np.nan
    before = values.copy()
    faulty, where = inject(values, TIMELINE, np.random.default_rng(1))
    assert where.any()
    assert np.array_equal(where, (faulty != values) & ~np.isnan(values))
    assert np.isnan(faulty[np.isnan(values)]).all()
    assert np.array_equal(values, before, equal_nan=True)


def test_the_papers_faults_have_its_rates_heights_and_hours():
    faulty, where = faults.paper_spikes(VALUES, TIMELINE, np.random.default_rng(1))
    assert where.mean() == pytest.approx(0.02, rel=0.1)
    assert ((faulty - VALUES) / VALUES.std(axis=1, keepdims=True))[where] == pytest.approx(6, abs=0.01)
    _, where = faults.paper_night(VALUES, TIMELINE, np.random.default_rng(1))
    assert where.mean() == pytest.approx(0.05 / 3, rel=0.1)
    assert set(TIMELINE.clock_slot[where.any(axis=0)] // 2) == {23, 0, 1, 2, 3, 4, 5, 6}
