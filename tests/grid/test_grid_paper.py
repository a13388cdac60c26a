from dataclasses import replace

import numpy as np
import pytest
import torch

from gridqa.domain.errors import GridqaError
from gridqa.grid import methods, paper
from gridqa.grid.fitting import fit
from gridqa.grid.options import GridOptions
from gridqa.grid.snapshots import Snapshots
from gridqa.simulation.grid import simulate_grid

BRIEF = GridOptions(paper_max_epochs=2)


@pytest.fixture(scope="module")
def snapshots():
    return Snapshots.from_table(simulate_grid(days=15).snapshots)


@pytest.fixture(scope="module")
def model(snapshots):
    return methods.train(snapshots, BRIEF, "paper")


def test_the_published_shapes_and_the_two_thresholds(model, snapshots):
    windows = paper.Windows(snapshots, model.settings, model.arrays)
    assert (windows.shape, model.metrics["windows"]) == ((33, 12), 360 - 23)
    assert model.arrays["network.encoder.weight_hh_l0"].shape == (4 * 64, 64)
    assert model.metrics["anomalies_over_all"] == methods.score(model, snapshots).is_anomaly.sum() == 17
    assert model.metrics["anomalies_over_kept"] > 17


def test_the_dense_model_has_the_published_layers(snapshots):
    small = replace(snapshots, nodes=snapshots.nodes[:2], values=snapshots.values[:, :2], node_types={})
    model = methods.train(small, GridOptions(paper_model="dense", paper_max_epochs=1), "paper")
    sizes = [len(x) for name, x in model.arrays.items() if name.endswith(".bias")]
    assert sizes == [1024, 256, 64, 256, 1024, 24 * 2 * 8]
    assert methods.score(model, small).blame.sum((1, 2)) == pytest.approx(np.ones(17))


def test_training_is_seeded(model, snapshots):
    assert methods.train(snapshots, BRIEF, "paper").curves == model.curves
    assert methods.train(snapshots, BRIEF, "paper", seed=1).curves != model.curves


def test_no_window_spans_a_gap_or_a_missing_value(model, snapshots):
    values = snapshots.values.copy()
    values[200, 5, 1] = np.nan
    holed = replace(snapshots, values=values).take(np.arange(360) != 100)
    unjudged = np.flatnonzero(np.isnan(methods.score(model, holed).score))
    assert unjudged.tolist() == [*range(23), *range(100, 123), *range(199, 223)]
    with pytest.raises(GridqaError, match="no gap"):
        methods.train(snapshots.take(np.arange(360) % 20 > 0), BRIEF, "paper")


def test_fitting_stops_early_and_keeps_the_best_weights():
    network = torch.nn.ParameterList([torch.zeros(())])
    targets = torch.tensor([1.0, 0.3])

    def loss(examples):
        return (network[0] - targets[examples]).square().mean()

    curves = fit(network, loss, torch.tensor([0]), torch.tensor([1]), epochs=100, patience=4, batch=1, rate=0.1)
    assert (curves.best_epoch, len(curves.validation)) == (3, 7)
    assert network[0].item() == pytest.approx(0.3, abs=0.01)
