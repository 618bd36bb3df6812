"""The detector alone, against a model that forecasts 1 ± 0.1 everywhere."""

import numpy as np
import pytest

from cqctl.learning.data.samples import COUNT, SERIAL
from cqctl.learning.model.change_detector import DETECTOR, judge
from cqctl.learning.model.regression import AMPLITUDE, FIT, NOISE

SIGMA = 0.1


def alarms(errors, moving=True, variance=0.0):
    """For each error, in standard deviations: the serial at which the alarm says a change began, or -1."""
    detectors, fits, row, found = np.zeros(1, DETECTOR), np.zeros(1, FIT), np.zeros(8), []
    detectors["dims"] = detectors["state_features"] = detectors["settled"] = row[COUNT] = 1
    # One centre, which explains the constant of the covariance in full.
    fits["mean"] = fits["unit"] = fits["size"] = 1
    fits["whiten"][0, 0, 0] = 1 / (1 + variance)
    fits["variance"][0, [NOISE, AMPLITUDE]] = SIGMA**2, variance
    for row[SERIAL], error in enumerate(errors):
        detectors["point"][0, 0] = moving * (row[SERIAL] % 2)
        judge(detectors, fits, row, np.array([1 + SIGMA * error]), 0, 1)
        found.append(detectors["since"][0])
    return np.array(found)


def delay(errors, start, **options):
    return np.flatnonzero(alarms(errors, **options) >= 0)[0] + 1 - start


def test_noise_raises_no_alarm():
    assert (alarms(np.random.default_rng(0).normal(size=5000)) == -1).all()


def test_a_change_is_found_after_four_samples_and_dated_to_its_first():
    assert alarms([0] * 100 + [10] * 4)[-2:].tolist() == [-1, 100]


def test_lone_glitches_raise_no_alarm_however_large():
    assert (alarms(([0] * 50 + [1e6] * 2) * 10) == -1).all()


def test_a_run_in_one_place_counts_for_less():
    errors = [0] * 100 + [4] * 50
    assert delay(errors, 100, moving=False) > 2 * delay(errors, 100)


def test_an_output_that_often_surprises_needs_a_longer_run():
    assert delay(([0] * 9 + [10]) * 30 + [0] * 10 + [10] * 50, 310) > 6


@pytest.mark.parametrize(("error", "variance"), [(-10, 0.0), (50, 0.5)])
def test_standing_still_or_an_unsure_forecast_shows_no_change(error, variance):
    assert (alarms([0] * 100 + [error] * 20, variance=variance) == -1).all()
