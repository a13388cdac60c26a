import numpy as np
import pytest
from sklearn.ensemble import IsolationForest

from gridqa.domain.channels import Channel
from gridqa.domain.labels import Quality, Reason
from gridqa.meters.options import MeterOptions
from gridqa.meters.paper import clean_as_in_paper


def test_it_is_the_forest_then_the_median_then_the_low_pass(street):
    x = street.homes(1)[0]
    outlier = IsolationForest(contamination=0.01, random_state=7).fit_predict(x[:, None]) == -1
    spectrum = np.fft.rfft(np.where(outlier, np.median(x), x))
    spectrum[np.fft.rfftfreq(len(x), 1 / 48) > 6] = 0
    verdict = clean_as_in_paper(street.readings(x[None]), MeterOptions(paper_cycles_per_day=6), 7)[Channel.P]
    assert verdict.value[0] == pytest.approx(np.fft.irfft(spectrum, len(x)), abs=1e-4)
    assert np.array_equal(verdict.reason[0] == Reason.SPIKE, outlier)
    assert (verdict.reason == Reason.LOW_PASS).mean() > 0.9
    assert np.array_equal(verdict.quality[0] == Quality.VALID, verdict.value[0] == x)


def test_gaps_empty_meters_and_voltages_pass_through(street):
    p = street.homes(3)
    p[0, 100:400] = p[1] = p[2, 1:] = np.nan
    v = np.random.default_rng(0).normal(230, 2, p.shape)
    verdicts = clean_as_in_paper(street.readings(p, raw={Channel.V: v}), MeterOptions(), 0)
    assert np.array_equal(np.isnan(verdicts[Channel.P].value), np.isnan(p))
    assert np.array_equal(verdicts[Channel.P].quality == Quality.MISSING, np.isnan(p))
    assert np.array_equal(verdicts[Channel.V].value, v)
