import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from gridqa.grid.gaussian import Gaussian
from gridqa.grid.snapshots import MAX_TRAINING_VALUES, Snapshots, training_sample
from gridqa.grid.threshold import alarm_threshold


def correlated(rows, seed=0):
    rng = np.random.default_rng(seed)
    return rng.normal(size=(rows, 2)) @ rng.normal(size=(2, 6)) + 0.2 * rng.normal(size=(rows, 6))


@given(st.lists(st.booleans(), min_size=6, max_size=6).filter(any))
def test_a_missing_signal_counts_as_one_that_never_existed(present):
    values = correlated(50)
    covariance, mean = np.cov(values.T), values.mean(0)
    z = Gaussian(mean, np.linalg.inv(covariance)).z_scores(np.where(present, values, np.nan))
    smaller = Gaussian(mean[present], np.linalg.inv(covariance[np.ix_(present, present)]))
    assert z[:, present] == pytest.approx(smaller.z_scores(values[:, present]))
    assert not z[:, np.logical_not(present)].any()


def test_holes_in_training_do_not_loosen_the_relations():
    values = correlated(4000)
    holed = np.where(np.random.default_rng(1).random(values.shape) < 0.1, np.nan, values)
    assert Gaussian.fitted(holed).z_scores(values).std(0) == pytest.approx(np.ones(6), abs=0.07)


@pytest.mark.parametrize("event_share", [0, 0.03, 0.1])
def test_unlabelled_events_do_not_move_the_threshold(event_share):
    normal = np.abs(np.random.default_rng(0).standard_t(20, (20_000, 50))).max(1)
    scores = np.where(np.arange(4000) % 200 < 200 * event_share, 8 * normal[:4000], normal[:4000])
    assert 0.001 < (normal > alarm_threshold(scores, 0.003)).mean() < 0.005


def test_runs_stop_at_gaps_and_unusable_snapshots():
    snapshots = Snapshots(np.array([0, 10, 21, 30, 50, 60, 70, 80]), [], [], np.empty((8, 0, 0)), {})
    assert snapshots.run_lengths(10, snapshots.time_s != 60).tolist() == [1, 2, 3, 4, 1, 0, 1, 2]


def test_a_history_too_large_for_memory_is_sampled_from_end_to_end():
    sample = training_sample(210_000, 6000)
    assert 0.9 * MAX_TRAINING_VALUES < 6000 * len(sample) <= MAX_TRAINING_VALUES
    assert (sample[0], sample[-1]) == (0, 209_999)
