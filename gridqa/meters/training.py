"""Trains the fleet's spike detector."""

import numpy as np

from gridqa.domain.channels import Channel
from gridqa.domain.labels import Quality
from gridqa.domain.models import TrainedModel
from gridqa.domain.readings import Readings
from gridqa.meters.detector import peak_features
from gridqa.meters.evidence import gather_evidence
from gridqa.meters.forest import fit_forest
from gridqa.meters.options import MeterOptions
from gridqa.meters.profiles import fit_profiles, named
from gridqa.simulation.faults import varied_spikes

SAMPLE_READINGS = 1_500_000


def train_detector(samples: list[Readings], options: MeterOptions, seed: int) -> TrainedModel:
    features = [np.random.default_rng(seed).normal(3, 1, (4, 64))]
    for sample in samples:
        profiles = fit_profiles(sample)
        features += [peak_features(x, named(profiles, channel, sample))[1] for channel, x in sample.raw.items()]
    return TrainedModel(fit_forest(np.hstack(features), 16, 128, seed), {"format": 1}, seed)


def assess_detector(
    model: TrainedModel, readings: Readings, profiles: dict[Channel, np.ndarray], options: MeterOptions, seed: int
) -> float:
    """The F1 score on spikes injected into these readings."""
    channel = next(iter(readings.raw))
    faulty, where = varied_spikes(readings.raw[channel], readings.timeline, np.random.default_rng(seed))
    peaks = gather_evidence(Readings.of(readings.timeline, {channel: faulty}), profiles, model, options)[channel].peaks
    flagged = np.concatenate([some.cells[some.quality != Quality.VALID] for some in peaks] or [np.empty(0, int)])
    return float(2 * where.take(flagged).sum() / max(where.sum() + len(flagged), 1))
