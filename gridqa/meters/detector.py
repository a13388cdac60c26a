"""The fleet's spike detector at scoring time."""

import numpy as np

from gridqa.domain.arrays import Floats, Ints
from gridqa.domain.channels import Channel
from gridqa.domain.labels import Quality
from gridqa.domain.models import TrainedModel
from gridqa.domain.timeline import Timeline
from gridqa.meters.findings import Peaks
from gridqa.meters.forest import isolation_score
from gridqa.meters.options import MeterOptions
from gridqa.meters.windows import around, padded


def peak_features(x: Floats, profile: np.ndarray) -> tuple[Ints, Floats]:
    wide = padded(x, 1, 1)
    scale = np.where(profile["scale"] > 0, profile["scale"], np.nan)
    cells = np.flatnonzero(x - np.fmax(wide[:, 2:], wide[:, :-2]) > 2 * scale[:, None])
    row, column = np.divmod(cells, x.shape[1])
    return cells, np.nan_to_num((x.take(cells) - around(x, row, column, np.array([-2, -1, 1, 2]))) / scale[row])


class Detector:
    def __init__(self, model: TrainedModel, options: MeterOptions) -> None:
        self.model = model
        self.thresholds = {"suspect": 0.5, "replace": 0.99}

    def judge(self, x: Floats, profile: np.ndarray, timeline: Timeline, channel: Channel) -> Peaks:
        cells, features = peak_features(x, profile)
        height = features.min(axis=0)
        probability = 1 / (1 + np.exp(2 * (4.2 - np.clip(height, 0, 30))))
        quality = np.select([probability > 0.99, probability > 0.5], [Quality.REPLACED, Quality.SUSPECT])
        return Peaks(cells, probability, isolation_score(self.model.arrays, features), height, height < 0, quality)
