from dataclasses import replace

import numpy as np
import pytest

from gridqa.evaluation import grid as evaluation
from gridqa.evaluation.grid_events import Event, detection, in_any, inject_events
from gridqa.grid.snapshots import Scores, Snapshots
from gridqa.grid.training import Parts
from gridqa.simulation.grid import simulate_grid


@pytest.fixture(scope="module")
def snapshots():
    whole = Snapshots.from_table(simulate_grid(days=50, days_per_event=None).snapshots)
    return replace(whole, nodes=whole.nodes[:6], values=whole.values[:, :6])


def test_injected_events_change_just_what_they_label(snapshots):
    faulty, events = inject_events(snapshots, 600, seed=0)
    assert len(events) == 6
    assert ((faulty.values != snapshots.values).any((1, 2)) == in_any(events, len(snapshots))).all()


def test_the_measures_on_a_worked_example():
    score = np.array([9.0, 1, 8, 7, 2, np.nan])
    blame = np.array([[[1.0], [0]], [[1], [0]], [[0], [1]]])
    scores = Scores(score, 5, score > 5, np.ones(6), np.zeros(6, int), blame)
    events = [Event("x", "b", np.arange(6) == 3), Event("x", "a", np.arange(6) == 4)]
    assert detection(scores, events, ["a", "b"], np.arange(6) > 0) == pytest.approx(
        {"average precision": (1 / 2 + 2 / 3) / 2, "F1": 0.5, "false alarms": 1 / 3, "node in top 3": 0.5}
    )


def test_a_users_own_grid_gets_every_table_and_figure(snapshots, tmp_path, monkeypatch):
    monkeypatch.setattr(evaluation, "ABLATIONS", {"bare": Parts(autoencoder=False, phase_2=False, past=False)})
    tables = evaluation.evaluate_grid(snapshots, figures=tmp_path, lstm_epochs=1, dense_epochs=0)
    compared, ablation, _, losses, counts = tables.values()
    precision = compared.set_index("detector")["average precision"]
    assert list(precision.index) == ["Default", "Gaussian", "PCA", "Paper's LSTM (epoch cap 1)"]
    assert precision.idxmax() == "Default"
    assert list(ablation.detector) == ["Default", "bare"]
    assert list(losses["published MSE"]) == [0.000185, 0.000179]
    assert counts.anomalous[0] == 59
    assert len(list(tmp_path.glob("grid-*.png"))) == 3
