from datetime import date, timedelta

import numpy as np
import pyarrow as pa
import pytest

from gridqa.domain.errors import GridqaError
from gridqa.grid.snapshots import Snapshots
from gridqa.simulation import grid_network as network
from gridqa.simulation.grid import EVENT_KINDS, simulate_grid

NOMINAL = network.NOMINAL_MW[None], network.NOMINAL_MVAR[None], np.ones(1)


def test_the_power_flow_gives_the_reference_solution():
    voltage, loss_mw = network.power_flow(*NOMINAL)
    assert loss_mw.sum() * 1000 == pytest.approx(202.68, abs=0.005)
    assert (voltage.min(), voltage.argmin()) == (pytest.approx(0.91309, abs=5e-6), 17)


def test_every_switching_keeps_each_bus_fed_by_one_line():
    for tie in range(len(network.TIES)):
        for bus in network.loop_buses(tie):
            voltage, loss_mw = network.power_flow(NOMINAL[0] / 3, NOMINAL[1] / 3, NOMINAL[2], (tie, bus))
            assert voltage.min() > 0.8
            assert (loss_mw[0, 1:] > 0).all()


@pytest.mark.parametrize(("zone", "hours"), [("UTC", 384), ("Europe/Berlin", 383), ("Asia/Kolkata", 384)])
def test_days_simulated_apart_join_up(zone, hours):
    first, settings = date(2025, 3, 20), {"zone": zone, "seed": 3, "days_per_event": 2}
    whole = simulate_grid(first, 16, **settings)
    days = [simulate_grid(first + timedelta(days=number), 1, **settings).snapshots for number in range(16)]
    assert pa.concat_tables(days).equals(whole.snapshots)
    assert len(whole.snapshots) == 33 * hours


def test_the_labels_are_exactly_what_differs_from_a_calm_grid():
    eventful = simulate_grid(days=16, days_per_event=2)
    calm = Snapshots.from_table(simulate_grid(days=16, days_per_event=None).snapshots)
    differs = (Snapshots.from_table(eventful.snapshots).values != calm.values).any(2)
    labelled = np.zeros(len(calm), bool)
    for event in eventful.events.to_pylist():
        during = (calm.time_s >= event["start"].timestamp()) & (calm.time_s < event["end"].timestamp())
        assert differs[during, calm.nodes.index(event["node_id"])].all()
        labelled |= during
    assert (differs.any(1) == labelled).all()
    assert set(eventful.events["kind"].to_pylist()) == set(EVENT_KINDS)


def test_no_days_is_refused():
    with pytest.raises(GridqaError, match="days"):
        simulate_grid(days=0)
