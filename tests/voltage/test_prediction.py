import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest

from gridqa.domain.channels import Channel
from gridqa.domain.errors import GridqaError
from gridqa.voltage.prediction import predict_voltage

P, Q, V = Channel.P, Channel.Q, Channel.V
# The mean absolute value of 0.1 V of noise, rounded to 0.1 V.
NOISE_FLOOR_VOLT = 0.083


def test_the_error_is_the_meters_noise(street):
    assert NOISE_FLOOR_VOLT < street.error_volt(street.later) < 1.12 * NOISE_FLOOR_VOLT


def test_without_noise_the_error_is_under_half_of_the_papers(simulate, street_of):
    perfect = street_of(simulate(noise_volt=0))
    assert perfect.error_volt(perfect.later) / 230 <= 1.1e-4


@pytest.mark.parametrize("change_volt", [2, -30, 2000, np.nan])
def test_a_meters_own_voltage_has_no_part_in_its_prediction(street, change_volt):
    readings = street.copy()
    readings.raw[V][9, ::3] = np.nan
    before = street.predict(readings)
    readings.raw[V][5] += change_volt
    np.testing.assert_allclose(street.predict(readings)[5], before[5], atol=1e-3)


def test_gaps_and_error_codes_cost_little(street):
    readings, rng = street.copy(), np.random.default_rng(0)
    for channel, code in ((P, 65535), (Q, np.inf), (V, 0)):
        chance = rng.random(readings.raw[channel].shape)
        readings.raw[channel][chance < 0.04] = np.nan
        readings.raw[channel][chance < 0.01] = code
    assert np.abs(street.predict(readings) - street.later.raw[V]).mean() < 1.3 * NOISE_FLOOR_VOLT


def test_nothing_is_predicted_without_another_voltage_or_without_power(street):
    readings = street.copy()
    readings.raw[V][1:, 0] = readings.raw[V][:, 1] = readings.raw[P][:, 2] = np.nan
    predicted = street.predict(readings)
    assert np.isnan(predicted[0, 0]) and np.isnan(predicted[:, 1:3]).all()
    assert np.isfinite(predicted[1:, 0]).all() and np.isfinite(predicted[:, 3:]).all()
    assert np.isnan(street.predict(replace(readings, raw={P: readings.raw[P]}))).all()


def test_meters_are_matched_by_id(street):
    order = np.random.default_rng(0).permutation(43)
    np.testing.assert_allclose(street.predict(street.later.take(order)), street.predict(street.later)[order])
    renamed = replace(street.later, meter_ids=np.array(["new", *street.later.meter_ids[1:]], dtype=object))
    assert np.isnan(street.predict(renamed)[0]).all()
    assert street.error_volt(renamed) < 1.2 * NOISE_FLOOR_VOLT


def test_a_model_from_a_later_release_is_refused(street):
    model = replace(street.model, settings=street.model.settings | {"format": 99})
    with pytest.raises(GridqaError, match="format 99"):
        predict_voltage(model, street.later.meter_ids, street.later.raw)


def test_no_heavy_library_is_imported():
    check = "import sys, gridqa.voltage.training, gridqa.voltage.witness; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", check], capture_output=True, text=True, check=True).stdout.split()
    assert "numpy" in loaded and not {"torch", "sklearn", "pandas", "scipy"} & set(loaded)
