"""The model at the grid's vertices: each output for each action, and how unsure the model is."""

import numpy as np
from numpy.typing import NDArray

from cqctl.jit import inlined, kernel
from cqctl.learning.algebra import dot
from cqctl.learning.features import embed
from cqctl.learning.grid import Boxed, Floats, Record, make_grid, position
from cqctl.learning.pieces import Job, Work
from cqctl.learning.problem import Problem
from cqctl.learning.regression import AMPLITUDE, NOISE, SLOPE, predict, prediction_ns, similarity
from cqctl.learning.samples import Layout
from cqctl.learning.sizing import CENTRES, DOUBT_VERTICES, FEATURES, lattice

UNSURE = 0.1  # a standard deviation of this share of an output's spread is half of full doubt

DOUBT, COST_DEVIATION = range(2)  # from 0 to 1, over all outputs; the learnt cost's standard deviation

QUERY = np.dtype(
    [
        ("output", "i8"),
        ("split", "i8"),  # the features before this one are the state's
        ("point", "f8", FEATURES),
        ("slope", "f8", FEATURES),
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
    """The exponential is a product: take the actions' factors once, with the constant in the last column."""
    query = queries[0]
    fit = fits[query.output]
    weight = fit.weight[: fit.size]
    for action in range(start, stop):
        _ask(query, features, inputs, grids[0].dims, actions[action])
        row, constant = factors[action, : fit.size], 0.0
        similarity(fit, query.point, fit.centre, query.split, fit.features, 0, row)
        for j in range(fit.size):
            row[j] *= fit.variance[AMPLITUDE] * weight[j]
            constant += weight[j]
        for feature in range(fit.features):
            query.slope[feature] = fit.variance[SLOPE + feature] * dot(weight, fit.centre[feature])
            constant += query.slope[feature] * query.point[feature] if feature >= query.split else 0.0
        factors[action, CENTRES] = constant


@kernel
def _tabulate(
    grids: Boxed,
    queries: Boxed,
    fits: Boxed,
    features: Boxed,
    inputs: Floats,
    factors: Floats,
    fields: NDArray[np.float32],
    start: int,
    stop: int,
) -> None:
    query = queries[0]
    fit, field = fits[query.output], fields[query.output]
    near = fit.near[: fit.size]
    for vertex in range(start, stop):
        position(grids[0], vertex, inputs)
        embed(features[: query.split], inputs, query.point)
        similarity(fit, query.point, fit.centre, 0, query.split, 0, near)
        linear = dot(query.slope[: query.split], query.point)
        for action in range(len(factors)):
            total = linear + factors[action, CENTRES] + dot(near, factors[action])
            field[vertex, action] = fit.mean + fit.unit * total


@kernel
def _doubt(
    grids: Boxed,
    queries: Boxed,
    fits: Boxed,
    features: Boxed,
    inputs: Floats,
    actions: Floats,
    doubt: Floats,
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
        doubt[vertex, DOUBT] = max(doubt[vertex, DOUBT], (weights + left) / (weights + left + unsure))
        if query.output == grids[0].dims:
            doubt[vertex, COST_DEVIATION] = fits[query.output].unit * np.sqrt(weights + left)


class Fields:
    """`values[output, vertex, action]`, and `doubt` on the coarse grid `doubt_grid`."""

    def __init__(self, problem: Problem, grid: Boxed, actions: Floats, features: Boxed, fits: Boxed) -> None:
        layout, nodes = Layout.of(problem), lattice(problem.axes, DOUBT_VERTICES[len(problem.axes) - 1])
        vertices = np.prod(grid["nodes"][0, : layout.dims])
        self.values = np.zeros((layout.outputs, vertices, len(actions)), np.float32)
        self.doubt_grid, self.doubt = make_grid(problem.axes, nodes), np.zeros((np.prod(nodes), 2))
        self.inputs = np.zeros(layout.inputs)  # the caller sets the parameters and the era
        queries, factors = np.zeros(1, QUERY), np.zeros((len(actions), CENTRES + 1))
        self._query, self._fits = queries[0], fits
        self._query["split"] = (features["column"] < layout.dims).sum()
        common = (queries, fits, features, self.inputs)
        self._separate = Job(_separate, grid, *common, actions, factors)
        self._tabulate = Job(_tabulate, grid, *common, factors, self.values)
        self._doubt = Job(_doubt, self.doubt_grid, *common, actions, self.doubt)

    def tabulate(self, output: int) -> Work:
        self._query["output"] = output
        size, (vertices, actions) = int(self._fits["size"][output]), self.values.shape[1:]
        yield from self._separate(actions, 200 + 3 * size)
        yield from self._tabulate(vertices, 80 + 0.7 * size + actions * (5 + 0.06 * size))

    def add_doubt(self, output: int) -> Work:
        self._query["output"] = output
        yield from self._doubt(len(self.doubt), prediction_ns(int(self._fits["size"][output])))
