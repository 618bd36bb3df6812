import numpy as np
import pytest

from cqctl.learning.algebra import decay
from cqctl.learning.model.regression import (
    AMPLITUDE,
    DETAIL,
    FIT,
    NOISE,
    SCALES,
    SLOPE,
    WORKSPACE,
    Data,
    Regression,
    predict,
)


def finish(work):
    try:
        while True:
            next(work)
    except StopIteration as done:
        return done.value


def fitted(x, y, rounds=3):
    fits, outlying = np.zeros(1, FIT), np.ones(len(y))
    regression = Regression(np.zeros(1, WORKSPACE), fits, np.zeros(SCALES))
    ones, live = np.ones(len(y)), np.ones((2, len(x)), bool)
    for _ in range(rounds):
        outlying = finish(regression.fit(Data(x, y, ones, outlying, ones, live, is_kinked=True), steps=15))[1]
    return fits[0], outlying


def forecast(fit, points):
    mean, weights, left = np.array([predict(fit, point.copy()) for point in points.T]).T
    return fit["mean"] + fit["unit"] * mean, weights + left


def test_decay_is_the_exponential():
    x = np.linspace(0, 60, 1000)
    values = x.copy()
    decay(values)
    assert values == pytest.approx(np.exp(-x), abs=1e-12)


def test_the_sparse_fit_agrees_with_a_dense_gaussian_process():
    rng = np.random.default_rng(0)
    x, points = rng.uniform(-1, 1, (2, 150)), rng.uniform(-1, 1, (2, 30))
    y = np.sin(3 * x[0]) * x[1] + 0.02 * rng.uniform(-1, 1, 150)
    fit, _ = fitted(x, y)
    scales = fit["variance"]

    def covariance(a, b):
        squares = (a[:, :, None] - b[:, None, :]) ** 2
        near = np.exp(-np.tensordot(scales[:2], squares, 1) / 2)
        return (
            1 + scales[AMPLITUDE] * near + scales[DETAIL] * near**16 + (a.T * scales[SLOPE : SLOPE + 2]) @ b
        )

    gain = np.linalg.solve(covariance(x, x) + scales[NOISE] * np.eye(150), covariance(x, points)).T
    mean, variance = forecast(fit, points)
    assert fit["size"] < 100
    assert mean == pytest.approx(y.mean() + gain @ (y - y.mean()), abs=0.005)
    dense = np.diag(covariance(points, points) - gain @ covariance(x, points))
    assert variance == pytest.approx(dense, abs=0.15 * scales[NOISE])


def test_the_evidence_finds_the_noise_and_the_feature_that_matters():
    rng = np.random.default_rng(1)
    x = rng.uniform(-1, 1, (3, 400))
    fit, _ = fitted(x, np.sin(4 * x[1]) + 0.1 * rng.normal(size=400))
    assert np.sqrt(fit["variance"][NOISE]) * fit["unit"] == pytest.approx(0.1, rel=0.2)
    assert fit["variance"][1] > 30 * fit["variance"][[0, 2]].max()


def test_outliers_do_not_bend_the_fit():
    rng = np.random.default_rng(2)
    x = rng.uniform(-1, 1, (2, 200))
    y = x[0] - x[1] ** 2
    y[:6] += 5  # a least-squares fit would be 0.15 too high
    fit, outlying = fitted(x, y, rounds=6)
    assert forecast(fit, x)[0] == pytest.approx(x[0] - x[1] ** 2, abs=0.04)
    assert outlying[:6].min() > 100 * outlying[6:].max()
