from dataclasses import dataclass, replace
from datetime import date

import numpy as np
import pytest

from gridqa.domain.channels import Channel
from gridqa.domain.models import TrainedModel
from gridqa.domain.readings import Readings
from gridqa.domain.timeline import Timeline
from gridqa.simulation.feeder import simulate_feeder
from gridqa.voltage.options import VoltageOptions
from gridqa.voltage.prediction import predict_voltage
from gridqa.voltage.training import train_voltage_model
from gridqa.voltage.witness import testify

# The days held out include the clock change of 30 March.
TIMELINE = Timeline(date(2025, 1, 15), date(2025, 4, 5), 30, "Europe/Berlin")
LAST_TRAINING_DAY, FIRST_NEW_DAY = date(2025, 3, 15), date(2025, 3, 16)


@dataclass(frozen=True)
class Street:
    """A simulated feeder: its history, the model trained on that, and the days that follow."""

    history: Readings
    model: TrainedModel
    later: Readings

    @classmethod
    def of(cls, readings):
        history = readings.between(TIMELINE.first_day, LAST_TRAINING_DAY)
        model = train_voltage_model(history, {}, VoltageOptions(), 0)
        return cls(history, model, readings.between(FIRST_NEW_DAY, TIMELINE.last_day))

    def copy(self):
        """The later readings, free to be changed."""
        return replace(self.later, raw={channel: x.copy() for channel, x in self.later.raw.items()})

    def hear(self, readings, prior=None):
        return testify(self.model, readings, prior or {}, VoltageOptions())

    def predict(self, readings):
        return predict_voltage(self.model, readings.meter_ids, readings.raw)

    def error_volt(self, readings):
        return np.nanmean(np.abs(self.predict(readings) - readings.raw[Channel.V]))


@pytest.fixture(scope="session")
def simulate():
    return lambda **options: simulate_feeder(TIMELINE, **{"seed": 3} | options).readings


@pytest.fixture(scope="session")
def street_of():
    return Street.of


@pytest.fixture(scope="session")
def street(simulate):
    return Street.of(simulate())
