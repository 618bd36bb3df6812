"""The model at the grid's vertices: each output for each action, and how unsure the model is."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from cqctl.jit import inlined, kernel
from cqctl.learning.algebra import dot
from cqctl.learning.arrays import Boxed, Floats, Record
from cqctl.learning.data.features import embed
from cqctl.learning.data.samples import Layout
from cqctl.learning.grid.regular import make_grid, position
from cqctl.learning.model.local import LocalCorrection
from cqctl.learning.model.regression import (
    AMPLITUDE,
    DETAIL,
    NOISE,
    SLOPE,
    predict,
    prediction_ns,
    sharpened,
    similarity,
)
from cqctl.learning.problem import Problem
from cqctl.learning.sizing import CENTRES, FEATURES, VARIANCE_VERTICES, lattice
from cqctl.learning.slices import Job, Work

UNSURE = 0.1  # a standard deviation of this share of an output's spread is half of full uncertainty
LARGE = 0.3  # of an output's spread: a change between two fits that is half averaged out and half believed

UNCERTAINTY, COST_DEVIATION = range(2)  # from 0 to 1, over all outputs; the learnt cost's standard deviation

QUERY = np.dtype(
    [
        ("output", "i8"),
        ("split", "i8"),  # the features before this one are the state's
        ("share", "f8"),  # of the draft in the table
        ("least_cost", "f8"),
        ("point", "f8", FEATURES),
        ("slope", "f8", FEATURES),
        ("near", "f8", 2 * CENTRES),
    ]
)


@inlined
def _ask(query: Record, features: Boxed, inputs: Floats, dims: int, action: Floats) -> None:
    for i in range(len(action)):
        inputs[dims + i] = action[i]
    embed(features, inputs, query.point)


@kernel
def _separate(
    grids: Boxed,
    queries: Boxed,
    fits: Boxed,
    features: Boxed,
    inputs: Floats,
    actions: Floats,
    factors: Floats,
    start: int,
    stop: int,
) -> None:
    """Each exponential is a product: take the actions' factors once, with the constant in the last column."""
    query = queries[0]
    fit = fits[query.output]
    weight = fit.weight[: fit.size]
    for action in range(start, stop):
        _ask(query, features, inputs, grids[0].dims, actions[action])
        row, constant = factors[action, : 2 * fit.size], 0.0
        similarity(fit, query.point, fit.centre, query.split, fit.features, 0, row[: fit.size])
        for j in range(fit.size):
            row[fit.size + j] = fit.variance[DETAIL] * weight[j] * sharpened(row[j])
            row[j] *= fit.variance[AMPLITUDE] * weight[j]
            constant += weight[j]
        for feature in range(fit.features):
            query.slope[feature] = fit.variance[SLOPE + feature] * dot(weight, fit.centre[feature])
            constant += query.slope[feature] * query.point[feature] if feature >= query.split else 0.0
        factors[action, -1] = constant


@kernel
def _tabulate(
    grids: Boxed,
    queries: Boxed,
    fits: Boxed,
    features: Boxed,
    inputs: Floats,
    factors: Floats,
    draft: NDArray[np.float32],
    start: int,
    stop: int,
) -> None:
    query = queries[0]
    fit = fits[query.output]
    near = query.near[: 2 * fit.size]
    broad, fine = near[: fit.size], near[fit.size :]
    for vertex in range(start, stop):
        position(grids[0], vertex, inputs)
        embed(features[: query.split], inputs, query.point)
        similarity(fit, query.point, fit.centre, 0, query.split, 0, broad)
        for j in range(len(fine)):
            fine[j] = sharpened(broad[j])
        linear = dot(query.slope[: query.split], query.point)
        for action in range(len(factors)):
            total = linear + factors[action, -1] + dot(near, factors[action])
            draft[vertex, action] = fit.mean + fit.unit * total


@kernel
def _adopt(
    queries: Boxed,
    fits: Boxed,
    draft: NDArray[np.float32],
    tables: NDArray[np.float32],
    start: int,
    stop: int,
) -> None:
    """A large change is news, and counts in full. But a cost that falls may only be a fit's overshoot."""
    query = queries[0]
    table, is_cost = tables[query.output], query.output == len(tables) - 3
    large = (LARGE * fits[query.output].unit) ** 2 + 1e-300
    for vertex in range(start, stop):
        for action in range(draft.shape[1]):
            # A dip below the least cost ever seen would take many fits to average out.
            fitted = max(draft[vertex, action], query.least_cost) if is_cost else draft[vertex, action]
            change = float(fitted) - float(table[vertex, action])
            news = 0.0 if is_cost and change < 0 else change**2 / (change**2 + large)
            table[vertex, action] = fitted - (1 - query.share) * (1 - news) * change


@kernel
def _uncertainty(
    grids: Boxed,
    queries: Boxed,
    fits: Boxed,
    features: Boxed,
    inputs: Floats,
    actions: Floats,
    uncertainty: Floats,
    start: int,
    stop: int,
) -> None:
    """Neighbouring vertices take turns at the actions, which interpolation then mixes."""
    query = queries[0]
    for vertex in range(start, stop):
        position(grids[0], vertex, inputs)
        _ask(query, features, inputs, grids[0].dims, actions[vertex % len(actions)])
        _, weights, left = predict(fits[query.output], query.point)
        unsure = UNSURE**2 + fits[query.output].variance[NOISE]
        uncertainty[vertex, UNCERTAINTY] = max(
            uncertainty[vertex, UNCERTAINTY], (weights + left) / (weights + left + unsure)
        )
        if query.output == grids[0].dims:
            uncertainty[vertex, COST_DEVIATION] = fits[query.output].unit * np.sqrt(weights + left)


class ModelTables:
    """`values[output, vertex, action]`, and `uncertainty` on the coarse grid `uncertainty_grid`."""

    def __init__(
        self, problem: Problem, grid: Boxed, actions: Floats, features: Boxed, fits: Boxed, inputs: Floats
    ) -> None:
        layout, nodes = Layout.of(problem), lattice(problem.axes, VARIANCE_VERTICES[len(problem.axes) - 1])
        vertices = np.prod(grid["nodes"][0, : layout.dims])
        self.values = np.zeros((layout.outputs, vertices, len(actions)), np.float32)
        self.draft = np.zeros_like(self.values[0])  # one output, as the last fit alone has it
        self.uncertainty_grid, self.uncertainty = (
            make_grid(problem.axes, nodes),
            np.zeros((np.prod(nodes), 2)),
        )
        self.local = LocalCorrection(problem.axes, grid, self.draft)
        self.large_arrays: list[NDArray[Any]] = [self.values, self.draft, self.local.table]
        queries, factors = np.zeros(1, QUERY), np.zeros((len(actions), 2 * CENTRES + 1))
        self._query, self._fits = queries[0], fits
        self._query["split"] = (features["column"] < layout.dims).sum()
        common = (queries, fits, features, inputs)
        self._separate = Job(_separate, grid, *common, actions, factors)
        self._tabulate = Job(_tabulate, grid, *common, factors, self.draft)
        self._adopt = Job(_adopt, queries, fits, self.draft, self.values)
        self._uncertainty = Job(_uncertainty, self.uncertainty_grid, *common, actions, self.uncertainty)

    def tabulate(self, output: int) -> Work:
        """Into the draft."""
        self._query["output"] = output
        size, (vertices, actions) = int(self._fits["size"][output]), self.values.shape[1:]
        yield from self._separate(actions, 200 + 3 * size)
        yield from self._tabulate(vertices, 80 + 0.8 * size + actions * (5 + 0.1 * size))

    def adopt(self, output: int, share: float, least_cost: float) -> Work:
        """Fits differ by the luck of which samples are kept. An average keeps the policy steady."""
        self._query["output"], self._query["share"], self._query["least_cost"] = output, share, least_cost
        yield from self._adopt(len(self.draft), 2 + 1.5 * self.draft.shape[1])

    def add_uncertainty(self, output: int) -> Work:
        self._query["output"] = output
        yield from self._uncertainty(len(self.uncertainty), prediction_ns(int(self._fits["size"][output])))
