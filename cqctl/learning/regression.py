"""A sparse Gaussian process for one output, fitted in pieces.

The covariance is a constant, plus a linear part, plus two squared exponentials, each feature with scales of
its own. The second exponential is for costs and ends: one rings where it is fitted to a kink. The scales
climb the evidence of a subset. Centres are the pivots of a Cholesky factorisation, so a simple output needs
few, and all samples are then projected on them (FITC).
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from cqctl.jit import inlined, kernel, vectorised
from cqctl.learning.algebra import add, assign, decay, dot, eliminate, factor_row, invert_row, multiply
from cqctl.learning.grid import Boxed, Floats, Record
from cqctl.learning.pieces import Job, Work, Working, charge
from cqctl.learning.sizing import CENTRES, FEATURES, SAMPLES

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
BENCH = np.dtype(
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
        ("doubt", "f8", SAMPLES),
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
def _covariance(fit: Record, point: Floats, x: Floats, offset: int, out: Floats) -> None:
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
def _pick(bench: Record, fit: Record, i: int) -> None:
    for feature in range(fit.features):
        bench.point[feature] = bench.x[feature, i]


@kernel
def predict(fit: Record, point: Floats) -> tuple[float, float, float]:
    """The mean, the weights' variance and the variance that the centres leave out, all for unit size."""
    near, white = fit.near[: fit.size], fit.white[: fit.size]
    _covariance(fit, point, fit.centre, 0, near)
    doubt = 0.0
    for j in range(fit.size):
        white[j] = dot(near[: j + 1], fit.whiten[j])
    for j in range(fit.size):
        doubt += dot(white[: j + 1], fit.posterior[j]) ** 2
    return dot(near, fit.weight), doubt, max(_prior(fit, point) - dot(white, white), 0.0)


@kernel
def _factor_subset(benches: Boxed, fits: Boxed, start: int, stop: int) -> None:
    bench, fit = benches[0], fits[0]
    for i in range(start, stop):
        _pick(bench, fit, i)
        _covariance(fit, bench.point, bench.x, i, bench.square[i, i : bench.count])
        bench.square[i, i] += fit.variance[NOISE] * bench.noise[i]
        factor_row(bench.square, fit.posterior, i, bench.count, bench.y, bench.solution)


@vectorised
def _gradient(benches: Boxed, fits: Boxed, start: int, stop: int) -> None:
    """Of the log evidence in the log scales: half the sum of (ααᵀ - K⁻¹) ∂K, taken over one triangle."""
    bench, fit = benches[0], fits[0]
    for i in range(start, stop):
        _pick(bench, fit, i)
        point, pull, near = bench.point, bench.line[: i + 1], fit.near[: i + 1]
        assign(pull, 0.0)
        add(pull, bench.solution[i], bench.solution)
        eliminate(pull, fit.posterior[:, i], fit.posterior, i, bench.count, 0)
        bench.gradient[NOISE] += pull[i] * fit.variance[NOISE] * bench.noise[i]
        pull[i] /= 2
        similarity(fit, point, bench.x, 0, fit.features, 0, near)
        amplitude, detail, all_broad, all_fine = fit.variance[AMPLITUDE], fit.variance[DETAIL], 0.0, 0.0
        for j in range(i + 1):
            broad, fine = amplitude * pull[j] * near[j], detail * pull[j] * sharpened(near[j])
            near[j], all_broad, all_fine = broad + 16 * fine, all_broad + broad, all_fine + fine
        bench.gradient[AMPLITUDE] += 2 * all_broad
        bench.gradient[DETAIL] += 2 * all_fine
        for feature in range(fit.features):
            if fit.variance[SLOPE + feature] == 0:
                continue
            row, at, spread = bench.x[feature], point[feature], 0.0
            for j in range(i + 1):
                spread += near[j] * (row[j] - at) * (row[j] - at)
            bench.gradient[feature] -= fit.variance[feature] * spread
            bench.gradient[SLOPE + feature] += 2 * fit.variance[SLOPE + feature] * at * dot(pull, row)


@kernel
def _start_pivoting(benches: Boxed, fits: Boxed, start: int, stop: int) -> None:
    for i in range(start, stop):
        _pick(benches[0], fits[0], i)
        benches[0].left[i] = _prior(fits[0], benches[0].point)


@kernel
def _pivot(benches: Boxed, fits: Boxed, start: int, stop: int) -> None:
    """Make sample `pivot` centre number `row`, and give a range of samples their coordinate along it."""
    bench, fit = benches[0], fits[0]
    j, column, point = bench.row, bench.rows[:, bench.pivot], bench.point
    _pick(bench, fit, bench.pivot)
    if start == 0:
        bench.diagonal = np.sqrt(bench.left[bench.pivot])
        invert_row(fit.whiten, column, j, bench.diagonal)
        for feature in range(fit.features):
            fit.centre[feature, j] = point[feature]
    row, left = bench.rows[j, start:stop], bench.left[start:stop]
    _covariance(fit, point, bench.x, start, row)
    eliminate(row, column, bench.rows, 0, j, start)
    multiply(row, 1 / bench.diagonal)
    for i in range(len(row)):
        left[i] = max(left[i] - row[i] ** 2, 0.0)


@kernel
def _precision(benches: Boxed, fits: Boxed, start: int, stop: int) -> None:
    """Part of a row of I + Φ noise⁻¹ Φᵀ. Its last part also factorises the row."""
    bench, fit = benches[0], fits[0]
    j, line = bench.row, bench.line[: bench.count]
    if start == j:
        for i in range(len(line)):
            line[i] = bench.rows[j, i] / bench.noise[i]
        bench.target[j] = dot(line, bench.y)
    for k in range(start, stop):
        bench.square[j, k] = dot(line, bench.rows[k]) + (k == j)
    if stop == fit.size:
        factor_row(bench.square, fit.posterior, j, fit.size, bench.target, bench.solution)


@kernel
def _weights(benches: Boxed, fits: Boxed, start: int, stop: int) -> None:
    for j in range(start, stop):
        fits[0].weight[j] = 0.0
        add(fits[0].weight[: j + 1], benches[0].solution[j], fits[0].whiten[j])


@kernel
def _leave_out(benches: Boxed, fits: Boxed, start: int, stop: int) -> None:
    """Turn `y` into residuals, and find each sample's error and variance had it been left out."""
    bench, fit = benches[0], fits[0]
    for i in range(start, stop):
        _pick(bench, fit, i)
        mean, doubt, left = predict(fit, bench.point)
        rest = max(1 - doubt / bench.noise[i], 1e-9)
        bench.y[i] -= mean
        bench.error[i], bench.doubt[i] = bench.y[i] / rest, doubt / rest + left


def prediction_ns(size: int) -> float:
    return 150 + 14 * size + 0.08 * size**2


class Data(NamedTuple):
    x: Floats  # one column a sample
    y: Floats
    noise: Floats  # each sample's relative variance
    outlying: Floats  # a further factor on it, so that an outlier cannot bend the fit
    priority: Floats  # for the subset
    live: NDArray[np.bool_]  # the features that may matter: to the exponentials, and to the linear part
    is_kinked: bool = False  # whether to look for detail, which takes centres from a smooth output


class Regression:
    """All outputs share one bench. `fits` holds this output's record, and `scales` its stored scales."""

    def __init__(self, benches: Boxed, fits: Boxed, scales: Floats) -> None:
        self._bench, self._fit, self._scales = benches[0], fits[0], scales
        self._factor_subset = Job(_factor_subset, benches, fits)
        self._gradient = Job(_gradient, benches, fits)
        self._start_pivoting = Job(_start_pivoting, benches, fits)
        self._pivot = Job(_pivot, benches, fits)
        self._precision = Job(_precision, benches, fits)
        self._weights = Job(_weights, benches, fits)
        self._leave_out = Job(_leave_out, benches, fits)

    def fit(self, data: Data, climbs: int) -> Working[tuple[Floats, Floats]]:
        """Returns each sample's residual, and its `outlying` for the next fit."""
        x, y, noise, outlying, priority, live, is_kinked = data
        bench, fit, count = self._bench, self._fit, len(y)
        trust = 1 / outlying
        trust /= trust.sum()
        yield charge(15_000)
        fit["features"], fit["mean"] = len(x), (trust * y).sum()
        fit["unit"] = np.sqrt((trust * (y - fit["mean"]) ** 2).sum())
        if fit["unit"] <= 1e-9 * abs(fit["mean"]):
            fit["size"], fit["unit"] = 0, 0.0
            yield charge(15_000)
            return np.zeros(count), outlying
        y = (y - fit["mean"]) / fit["unit"]
        free = np.zeros(SCALES, np.bool_)
        free[: len(x)], free[SLOPE : SLOPE + len(x)] = live
        free[AMPLITUDE:], free[DETAIL] = True, is_kinked
        yield charge(20_000)
        subset = np.argpartition(-priority, min(count, SUBSET) - 1)[:SUBSET]
        yield charge(15_000)
        yield from self._load(x[:, subset], y[subset], noise[subset] * outlying[subset])
        yield from self._climb(free, climbs)
        noise = noise * fit["variance"][NOISE]
        yield from self._load(x, y, noise * outlying)
        yield from self._choose_centres(TOLERANCE * count / (1 / noise).sum())
        bench["noise"][:count] += bench["left"][:count]
        size = int(fit["size"])
        for row in range(size):
            bench["row"] = row
            yield from self._precision(size, 40 + 0.13 * count, first=row)
        yield from self._weights(size, 50)
        yield from self._leave_out(count, prediction_ns(size))
        outlying = np.maximum(1.0, (bench["error"][:count] ** 2 / TAIL - bench["doubt"][:count]) / noise)
        yield charge(15_000)
        residuals = bench["y"][:count].clip(-WILDEST, WILDEST) * fit["unit"]
        yield charge(10_000)
        return residuals, outlying

    def _load(self, x: Floats, y: Floats, noise: Floats) -> Work:
        bench, count = self._bench, len(y)
        bench["count"] = count
        bench["y"][:count], bench["noise"][:count] = y, noise
        for feature, row in enumerate(x):
            bench["x"][feature, :count] = row
            yield charge(2 * count)

    def _climb(self, free: NDArray[np.bool_], climbs: int) -> Work:
        """Rprop: each scale keeps a step of its own, and uses only the gradient's sign."""
        bench, scales, count = self._bench, self._scales, int(self._bench["count"])
        step, before = np.full(SCALES, 0.2), np.zeros(SCALES)
        self._fit["variance"] = free * (PRIOR_CENTRE * np.exp(scales)) ** 2
        for _ in range(climbs):
            bench["gradient"] = -scales / PRIOR_WIDTH**2
            yield from self._factor_subset(count, 200 + 12 * count + 0.03 * count**2)
            yield from self._gradient(count, 300 + 10 * count + 0.02 * count**2)
            direction = np.where(np.isfinite(bench["gradient"]), np.sign(bench["gradient"]), 0.0)
            turned = direction * before < 0
            step = np.minimum(step * np.where(turned, 0.5, 1 + 0.4 * abs(before)), 0.7)
            before = np.where(turned, 0.0, direction)
            np.clip(scales + step * direction, LEAST, MOST, out=scales)
            self._fit["variance"] = free * (PRIOR_CENTRE * np.exp(scales)) ** 2
            yield charge(15_000)

    def _choose_centres(self, tolerance: float) -> Work:
        bench, count = self._bench, int(self._bench["count"])
        yield from self._start_pivoting(count, 10)
        left = bench["left"][:count]
        tolerance = max(tolerance, 1e-11 * left.max())
        for row in range(min(count, CENTRES)):
            pivot = left.argmax()
            if row and left[pivot] < tolerance:
                break
            bench["row"], bench["pivot"], self._fit["size"] = row, pivot, row + 1
            yield from self._pivot(count, 5 + 0.13 * row)
