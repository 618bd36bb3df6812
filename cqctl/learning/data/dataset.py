"""A bounded dataset of samples that covers everywhere the plant has been, with the newest that it has."""

import functools
from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cqctl.jit import bind, kernel, vectorised
from cqctl.learning.algebra import assign
from cqctl.learning.arrays import Boxed, Floats, Record
from cqctl.learning.data.features import embed_rows, make_features
from cqctl.learning.data.samples import COST, COUNT, FAILURE, SERIAL, SUCCESS, Layout
from cqctl.learning.grid.regular import difference
from cqctl.learning.problem import Problem
from cqctl.learning.sizing import SAMPLES, stride
from cqctl.learning.slices import Job, Work, charge

TWINS = 0.03  # distance in features within which two samples are one
HEAVIEST = 4  # samples that an average counts for, so that it follows a drift
GOLDEN = 0.6180339887  # its multiples, modulo 1, spread evenly


@vectorised
def _measure(x: Floats, point: Floats, out: Floats) -> None:
    assign(out, 0.0)
    for feature in range(len(x)):
        row, at = x[feature], point[feature]
        for i in range(len(out)):
            out[i] += (row[i] - at) * (row[i] - at)


@kernel
def _merge(grids: Boxed, context: int, heaviest: float, twin: Floats, row: Floats) -> bool:
    """Average a row into its twin, if both went on and their columns from `context` to the regime agree."""
    dims = grids[0].dims
    alike = twin[SUCCESS] + twin[FAILURE] + row[SUCCESS] + row[FAILURE] == 0 and not np.isnan(twin[COST])
    for column in range(context, len(row) + COST - dims):
        alike &= twin[column] == row[column]
    if alike:
        share = row[COUNT] / (row[COUNT] + twin[COUNT])
        for axis in range(dims):
            twin[axis] += share * difference(grids[0], axis, row[axis], twin[axis])
        for column in range(dims, len(row) + SUCCESS):
            twin[column] += share * (row[column] - twin[column])
        twin[COUNT] = min(twin[COUNT] + row[COUNT], heaviest)
    return bool(alike)


class Dataset:
    """Distances are squared, and taken over the features of state and action."""

    def __init__(
        self, problem: Problem, grid: Boxed, arrays: Mapping[str, NDArray[Any]], counters: Record
    ) -> None:
        layout = Layout.of(problem)
        self.rows = arrays["samples"]
        self.gaps = arrays["gaps"]  # each sample's distance from its nearest neighbour when it came
        self.outlying = arrays["outlying"]  # by output and sample: a factor on the noise's variance
        self.residuals = np.zeros_like(self.outlying)  # of the last fit
        self.priority = np.zeros(0)
        self.features = features = make_features(problem)
        self.placing = int((features["column"] < layout.parameters).sum())  # those of state and action
        self.x = np.zeros((len(features), SAMPLES))  # one column a sample
        # Inputs and features with the successor for the state. Costs and ends are simpler functions of these.
        self.arrivals, self.x_arrived = np.zeros((SAMPLES, layout.inputs)), np.zeros_like(self.x)
        self._counters, self._dims = counters, layout.dims
        self.has_moved = bool(self.rows[: len(self), COST - layout.dims : COST].any())
        self._places, self._distances = self.x[: self.placing], np.zeros(SAMPLES)
        self._embed = Job(embed_rows, features, self.rows, self.x)
        self._embed_arrivals = Job(embed_rows, features, self.arrivals, self.x_arrived)
        self._measure = bind(_measure, self._places, self._distances, self._distances)
        fixed = (grid, layout.parameters, float(HEAVIEST * stride(problem)))
        self._merge = functools.partial(bind(_merge, *fixed, self.rows[0], self.rows[0]), *fixed)

    def __len__(self) -> int:
        return int(self._counters["stored"])

    def embed(self) -> Work:
        yield from self._embed(len(self), 10 * len(self.x))
        rows, arrivals = self.rows[: len(self)], self.arrivals[: len(self)]
        for column in range(arrivals.shape[1]):
            arrivals[:, column] = rows[:, column]
            if column < self._dims:
                arrivals[:, column] += rows[:, COST - self._dims + column]
            yield charge(3 * len(rows))
        yield from self._embed_arrivals(len(self), 10 * len(self.x))

    def add(self, row: Floats, point: Floats, expected: bool) -> int:
        """Return the slot that the sample went to, or -1 if it was averaged into its twin.

        A plant at rest would fill the dataset with twins, and the fit would give up all else to follow them.
        When the dataset is full, a sample replaces its nearest, unless another pair is closer still.
        """
        self.has_moved = self.has_moved or bool(row[COST - self._dims : COST].any())
        slot = count = len(self)
        distances = self._distances[:count]
        self._measure(self._places, point, distances)
        nearest = int(distances.argmin()) if count else 0
        gap = distances[nearest] if count else np.inf
        if expected and gap < TWINS**2 and self._merge(self.rows[nearest], row):
            return -1
        if count < SAMPLES:
            self.gaps[slot] = gap
            self._counters["stored"] += 1
        else:
            slot = int(self.gaps.argmin())
            if gap > self.gaps[slot]:
                self.gaps[slot] = gap
            else:
                slot = nearest
        self.rows[slot], self.x[:, slot] = row, point
        self.outlying[:, slot], self.residuals[:, slot] = 1.0, 0.0
        return slot

    def rank(self, count: int) -> Work:
        """Set `priority`. Its `count` highest are new samples, ends, isolated ones and a few of the rest."""
        rows = self.rows[: len(self)]
        self.priority = rows[:, SERIAL] * GOLDEN % 1
        yield charge(20_000)
        if len(rows) > count:
            self.priority[np.argpartition(-self.gaps[: len(rows)], count // 3)[: count // 3]] += 1
            self.priority[np.argpartition(-rows[:, SERIAL], count // 6)[: count // 6]] += 1
            yield charge(20_000)
            self.priority[
                np.flatnonzero((rows[:, SUCCESS] == 1) | (rows[:, FAILURE] == 1))[-count // 6 :]
            ] += 1
            yield charge(10_000)
