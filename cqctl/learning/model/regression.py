"""A sparse Gaussian process for one output, fitted in time slices.

The covariance is a constant, plus a linear part, plus two squared exponentials, each feature with scales of
its own. The second exponential is for costs and ends: one rings where it is fitted to a kink. The scales
maximise the evidence of a subset. Centres are the pivots of a Cholesky factorisation, so a simple output
needs few, and all samples are then projected on them (FITC).
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from cqctl.jit import inlined, kernel, vectorised
from cqctl.learning.algebra import add, assign, decay, dot, eliminate, factor_row, invert_row, multiply
from cqctl.learning.arrays import Boxed, Floats, Record
from cqctl.learning.sizing import CENTRES, FEATURES, SAMPLES
from cqctl.learning.slices import PAUSE, Job, Work, Working

SUBSET = 160  # samples whose evidence chooses the scales
TOLERANCE = 0.1  # variance left out by the centres, in noise variances
WILDEST = 20.0  # residual that is passed on, for an output of unit size
TAIL = 8.0  # a sample's squared error counts for at most this many variances, as under Student's t


# The scales, for features within ±1 and an output of unit size: one over each length, each slope, the
# exponentials' amplitudes, and the noise. They are stored as logarithms, relative to the prior's centre.
SLOPE, AMPLITUDE, DETAIL, NOISE = FEATURES, *range(2 * FEATURES, 2 * FEATURES + 3)
SCALES = NOISE + 1
_COUNTS = (FEATURES, FEATURES, 1, 1, 1)
PRIOR_CENTRE = np.repeat([0.7, 0.5, 0.5, 0.01, 0.05], _COUNTS)
PRIOR_WIDTH = np.repeat([1.2, 2.0, 1.5, 2.5, 2.5], _COUNTS)
LEAST = np.log(np.repeat([0.01, 1e-3, 0.01, 1e-4, 2e-3], _COUNTS) / PRIOR_CENTRE)
MOST = np.log(np.repeat([30.0, 100.0, 30.0, 2.0, 2.0], _COUNTS) / PRIOR_CENTRE)

FIT = np.dtype(
    [
        ("features", "i8"),
        ("size", "i8"),  # centres
        ("mean", "f8"),
        ("unit", "f8"),
        ("variance", "f8", SCALES),  # the scales, squared
        ("weight", "f8", CENTRES),
        ("centre", "f8", (FEATURES, CENTRES)),
        ("whiten", "f8", (CENTRES, CENTRES)),  # W of the centres' covariance
        ("posterior", "f8", (CENTRES, CENTRES)),  # W of the whitened weights' precision
        ("near", "f8", CENTRES),  # scratch
        ("white", "f8", CENTRES),  # scratch
    ]
)
WORKSPACE = np.dtype(
    [
        ("count", "i8"),
        ("pivot", "i8"),
        ("row", "i8"),
        ("diagonal", "f8"),
        ("x", "f8", (FEATURES, SAMPLES)),
        ("y", "f8", SAMPLES),
        ("noise", "f8", SAMPLES),  # each sample's variance
        ("left", "f8", SAMPLES),  # prior variance that the centres leave out
        ("error", "f8", SAMPLES),
        ("variance", "f8", SAMPLES),
        ("line", "f8", SAMPLES),
        ("point", "f8", FEATURES),
        ("gradient", "f8", SCALES),
        ("target", "f8", CENTRES),
        ("solution", "f8", CENTRES),
        ("square", "f8", (CENTRES, CENTRES)),
        ("rows", "f8", (CENTRES, SAMPLES)),
    ]
)


@vectorised
def similarity(
    fit: Record, point: Floats, x: Floats, first: int, last: int, offset: int, out: Floats
) -> None:
    """The exponential between a point and columns of x from `offset` on, over a range of features."""
    assign(out, 0.0)
    for feature in range(first, last):
        row, at, sharpness = x[feature, offset:], point[feature], fit.variance[feature] / 2
        if sharpness > 0:
            for i in range(len(out)):
                out[i] += sharpness * (row[i] - at) * (row[i] - at)
    decay(out)


@inlined
def sharpened(near: float) -> float:
    """The exponential with a quarter of the lengths, which is its 16th power."""
    near = near * near if near > 0.1 else 0.0  # subnormal numbers are slow
    near *= near
    near *= near
    return near * near


@vectorised
def covariance(fit: Record, point: Floats, x: Floats, offset: int, out: Floats) -> None:
    similarity(fit, point, x, 0, fit.features, offset, out)
    amplitude, detail = fit.variance[AMPLITUDE], fit.variance[DETAIL]
    for i in range(len(out)):
        out[i] = 1 + amplitude * out[i] + detail * sharpened(out[i])
    for feature in range(fit.features):
        if point[feature] != 0:
            add(out, fit.variance[SLOPE + feature] * point[feature], x[feature, offset:])


@inlined
def _prior(fit: Record, point: Floats) -> float:
    total = 1 + fit.variance[AMPLITUDE] + fit.variance[DETAIL]
    for feature in range(fit.features):
        total += fit.variance[SLOPE + feature] * point[feature] ** 2
    return float(total)


@inlined
def _pick(work: Record, fit: Record, i: int) -> None:
    for feature in range(fit.features):
        work.point[feature] = work.x[feature, i]


@kernel
def predict(fit: Record, point: Floats) -> tuple[float, float, float]:
    """The mean, the weights' variance and the variance that the centres leave out, all for unit size."""
    near, white = fit.near[: fit.size], fit.white[: fit.size]
    covariance(fit, point, fit.centre, 0, near)
    variance = 0.0
    for j in range(fit.size):
        white[j] = dot(near[: j + 1], fit.whiten[j])
    for j in range(fit.size):
        variance += dot(white[: j + 1], fit.posterior[j]) ** 2
    return dot(near, fit.weight), variance, max(_prior(fit, point) - dot(white, white), 0.0)


@kernel
def _factor_subset(workspaces: Boxed, fits: Boxed, start: int, stop: int) -> None:
    work, fit = workspaces[0], fits[0]
    for i in range(start, stop):
        _pick(work, fit, i)
        covariance(fit, work.point, work.x, i, work.square[i, i : work.count])
        work.square[i, i] += fit.variance[NOISE] * work.noise[i]
        factor_row(work.square, fit.posterior, i, work.count, work.y, work.solution)


@vectorised
def _gradient(workspaces: Boxed, fits: Boxed, start: int, stop: int) -> None:
    """Of the log evidence in the log scales: half the sum of (ααᵀ - K⁻¹) ∂K, taken over one triangle."""
    work, fit = workspaces[0], fits[0]
    for i in range(start, stop):
        _pick(work, fit, i)
        point, pull, near = work.point, work.line[: i + 1], fit.near[: i + 1]
        assign(pull, 0.0)
        add(pull, work.solution[i], work.solution)
        eliminate(pull, fit.posterior[:, i], fit.posterior, i, work.count, 0)
        work.gradient[NOISE] += pull[i] * fit.variance[NOISE] * work.noise[i]
        pull[i] /= 2
        similarity(fit, point, work.x, 0, fit.features, 0, near)
        amplitude, detail, all_broad, all_fine = fit.variance[AMPLITUDE], fit.variance[DETAIL], 0.0, 0.0
        for j in range(i + 1):
            broad, fine = amplitude * pull[j] * near[j], detail * pull[j] * sharpened(near[j])
            near[j], all_broad, all_fine = broad + 16 * fine, all_broad + broad, all_fine + fine
        work.gradient[AMPLITUDE] += 2 * all_broad
        work.gradient[DETAIL] += 2 * all_fine
        for feature in range(fit.features):
            if fit.variance[SLOPE + feature] == 0:
                continue
            row, at, spread = work.x[feature], point[feature], 0.0
            for j in range(i + 1):
                spread += near[j] * (row[j] - at) * (row[j] - at)
            work.gradient[feature] -= fit.variance[feature] * spread
            work.gradient[SLOPE + feature] += 2 * fit.variance[SLOPE + feature] * at * dot(pull, row)


@kernel
def _start_pivoting(workspaces: Boxed, fits: Boxed, start: int, stop: int) -> None:
    for i in range(start, stop):
        _pick(workspaces[0], fits[0], i)
        workspaces[0].left[i] = _prior(fits[0], workspaces[0].point)


@kernel
def _pivot(workspaces: Boxed, fits: Boxed, start: int, stop: int) -> None:
    """Make sample `pivot` centre number `row`, and give a range of samples their coordinate along it."""
    work, fit = workspaces[0], fits[0]
    j, column, point = work.row, work.rows[:, work.pivot], work.point
    _pick(work, fit, work.pivot)
    if start == 0:
        work.diagonal = np.sqrt(work.left[work.pivot])
        invert_row(fit.whiten, column, j, work.diagonal)
        for feature in range(fit.features):
            fit.centre[feature, j] = point[feature]
    row, left = work.rows[j, start:stop], work.left[start:stop]
    covariance(fit, point, work.x, start, row)
    eliminate(row, column, work.rows, 0, j, start)
    multiply(row, 1 / work.diagonal)
    for i in range(len(row)):
        left[i] = max(left[i] - row[i] ** 2, 0.0)


@kernel
def _precision(workspaces: Boxed, fits: Boxed, start: int, stop: int) -> None:
    """Part of a row of I + Φ noise⁻¹ Φᵀ. Its last part also factorises the row."""
    work, fit = workspaces[0], fits[0]
    j, line = work.row, work.line[: work.count]
    if start == j:
        for i in range(len(line)):
            line[i] = work.rows[j, i] / work.noise[i]
        work.target[j] = dot(line, work.y)
    for k in range(start, stop):
        work.square[j, k] = dot(line, work.rows[k]) + (k == j)
    if stop == fit.size:
        factor_row(work.square, fit.posterior, j, fit.size, work.target, work.solution)


@kernel
def _weights(workspaces: Boxed, fits: Boxed, start: int, stop: int) -> None:
    for j in range(start, stop):
        fits[0].weight[j] = 0.0
        add(fits[0].weight[: j + 1], workspaces[0].solution[j], fits[0].whiten[j])


@kernel
def _leave_out(workspaces: Boxed, fits: Boxed, start: int, stop: int) -> None:
    """Turn `y` into residuals, and find each sample's error and variance had it been left out."""
    work, fit = workspaces[0], fits[0]
    for i in range(start, stop):
        _pick(work, fit, i)
        mean, variance, left = predict(fit, work.point)
        rest = max(1 - variance / work.noise[i], 1e-9)
        work.y[i] -= mean
        work.error[i], work.variance[i] = work.y[i] / rest, variance / rest + left


def _quadratic(size: int, a: float, b: float, c: float) -> float:
    return a + b * int(size) + c * int(size) ** 2


def prediction_ns(size: int) -> float:
    return _quadratic(size, 150, 14, 0.08)


class Data(NamedTuple):
    x: Floats  # one column a sample
    y: Floats
    noise: Floats  # each sample's relative variance
    outlying: Floats  # a further factor on it, so that an outlier cannot bend the fit
    priority: Floats  # for the subset
    live: NDArray[np.bool_]  # the features that may matter: to the exponentials, and to the linear part
    is_kinked: bool = False  # whether to look for detail, which takes centres from a smooth output


class Regression:
    """All outputs share one workspace. `fits` holds this output's record, and `scales` its stored scales."""

    def __init__(self, workspaces: Boxed, fits: Boxed, scales: Floats) -> None:
        self._workspace, self._fit, self._scales = workspaces[0], fits[0], scales
        work, fit, both = self._workspace, self._fit, (workspaces, fits)
        self._factor_subset = Job(_factor_subset, *both, ns=lambda: _quadratic(work["count"], 200, 12, 0.03))
        self._gradient = Job(_gradient, *both, ns=lambda: _quadratic(work["count"], 300, 10, 0.02))
        self._start_pivoting = Job(_start_pivoting, *both, ns=10)
        self._pivot = Job(_pivot, *both, ns=lambda: 5 + 0.13 * int(work["row"]))
        self._precision = Job(_precision, *both, ns=lambda: 40 + 0.13 * int(work["count"]))
        self._weights = Job(_weights, *both, ns=50)
        self._leave_out = Job(_leave_out, *both, ns=lambda: prediction_ns(fit["size"]))

    def fit(self, data: Data, steps: int) -> Working[tuple[Floats, Floats]]:
        """Returns each sample's residual, and its `outlying` for the next fit."""
        x, y, noise, outlying, priority, live, is_kinked = data
        work, fit, count = self._workspace, self._fit, len(y)
        trust = 1 / outlying
        trust /= trust.sum()
        yield PAUSE
        fit["features"], fit["mean"] = len(x), (trust * y).sum()
        fit["unit"] = np.sqrt((trust * (y - fit["mean"]) ** 2).sum())
        if fit["unit"] <= 1e-9 * abs(fit["mean"]):
            fit["size"], fit["unit"] = 0, 0.0
            yield PAUSE
            return np.zeros(count), outlying
        y = (y - fit["mean"]) / fit["unit"]
        free = np.zeros(SCALES, np.bool_)
        free[: len(x)], free[SLOPE : SLOPE + len(x)] = live
        free[AMPLITUDE:], free[DETAIL] = True, is_kinked
        yield PAUSE
        subset = np.argpartition(-priority, min(count, SUBSET) - 1)[:SUBSET]
        yield PAUSE
        yield from self._load(x[:, subset], y[subset], noise[subset] * outlying[subset])
        yield from self._optimise_hyperparameters(free, steps)
        noise = noise * fit["variance"][NOISE]
        yield from self._load(x, y, noise * outlying)
        yield from self._choose_centres(TOLERANCE * count / (1 / noise).sum())
        work["noise"][:count] += work["left"][:count]
        size = int(fit["size"])
        for row in range(size):
            work["row"] = row
            yield from self._precision(size, first=row)
        yield from self._weights(size)
        yield from self._leave_out(count)
        error, variance = work["error"][:count], work["variance"][:count]
        outlying = np.maximum(1.0, (error**2 / TAIL - variance) / noise)
        yield PAUSE
        residuals = work["y"][:count].clip(-WILDEST, WILDEST) * fit["unit"]
        yield PAUSE
        return residuals, outlying

    def _load(self, x: Floats, y: Floats, noise: Floats) -> Work:
        work, count = self._workspace, len(y)
        work["count"], work["x"][: len(x), :count] = count, x
        work["y"][:count], work["noise"][:count] = y, noise
        yield PAUSE

    def _optimise_hyperparameters(self, free: NDArray[np.bool_], steps: int) -> Work:
        """Rprop: each scale keeps a step of its own, and uses only the gradient's sign."""
        work, scales, count = self._workspace, self._scales, int(self._workspace["count"])
        step, before = np.full(SCALES, 0.2), np.zeros(SCALES)
        self._fit["variance"] = free * (PRIOR_CENTRE * np.exp(scales)) ** 2
        for _ in range(steps):
            work["gradient"] = -scales / PRIOR_WIDTH**2
            yield from self._factor_subset(count)
            yield from self._gradient(count)
            direction = np.where(np.isfinite(work["gradient"]), np.sign(work["gradient"]), 0.0)
            turned = direction * before < 0
            step = np.minimum(step * np.where(turned, 0.5, 1 + 0.4 * abs(before)), 0.7)
            before = np.where(turned, 0.0, direction)
            np.clip(scales + step * direction, LEAST, MOST, out=scales)
            self._fit["variance"] = free * (PRIOR_CENTRE * np.exp(scales)) ** 2
            yield PAUSE

    def _choose_centres(self, tolerance: float) -> Work:
        work, count = self._workspace, int(self._workspace["count"])
        yield from self._start_pivoting(count)
        left = work["left"][:count]
        tolerance = max(tolerance, 1e-11 * left.max())
        for row in range(min(count, CENTRES)):
            pivot = left.argmax()
            if row and left[pivot] < tolerance:
                break
            work["row"], work["pivot"], self._fit["size"] = row, pivot, row + 1
            yield from self._pivot(count)
