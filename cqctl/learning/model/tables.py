"""The model at the grid's vertices: each output for each action, and how unsure the model is."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from cqctl.jit import inlined, kernel
from cqctl.learning.algebra import copy, dot
from cqctl.learning.arrays import Boxed, Floats, Singles
from cqctl.learning.data.features import embed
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
from cqctl.learning.objective import Objective, cost
from cqctl.learning.problem import Problem
from cqctl.learning.sizing import CENTRES, FEATURES, VARIANCE_VERTICES, lattice
from cqctl.learning.slices import Job, Work
from cqctl.learning.value_range import HUGE, widen

UNSURE = 0.1  # a standard deviation of this share of an output's spread is half of full uncertainty
LARGE = 0.3  # of an output's spread: a change between two fits that is half averaged out and half believed

UNCERTAINTY, COST_DEVIATION = range(2)  # from 0 to 1, over all outputs; the learnt cost's standard deviation

QUERY = np.dtype(
    [
        ("output", "i8"),
        ("split", "i8"),  # the features before this one are the state's
        ("share", "f8"),  # of the draft in the table
        ("point", "f8", FEATURES),
        ("slope", "f8", FEATURES),
        ("near", "f8", 2 * CENTRES),
    ]
)


class Fitted(NamedTuple):
    """The regressions, and how to ask them."""

    fits: Boxed  # by output
    features: Boxed
    inputs: Floats  # room for a state and an action, and then the parameters and the regime of the last fit


class Tables(NamedTuple):
    """All that a planner knows of the plant."""

    grids: Boxed
    actions: Floats
    objective: Objective
    value_range: Boxed
    motion: Singles  # the displacement in a decision, by axis, vertex and action
    cost: Singles  # g/ρ, by vertex and action
    ends: Singles  # the chance of a success, and of a failure, that the objective does not explain
    has_ends: NDArray[np.bool_]  # whether each of those is in use
    coarse: Boxed
    variance: Floats  # UNCERTAINTY and COST_DEVIATION, on the `coarse` grid


@inlined
def _ask(fitted: Fitted, tables: Tables, action: int, point: Floats) -> None:
    copy(fitted.inputs[tables.grids[0].dims :], tables.actions[action])
    embed(fitted.features, fitted.inputs, point)


@kernel
def _separate(queries: Boxed, fitted: Fitted, tables: Tables, factors: Floats, start: int, stop: int) -> None:
    """Each exponential is a product: take the actions' factors once, with the constant in the last column."""
    query = queries[0]
    fit = fitted.fits[query.output]
    weight = fit.weight[: fit.size]
    for action in range(start, stop):
        _ask(fitted, tables, action, query.point)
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
def _draft(
    queries: Boxed, fitted: Fitted, grids: Boxed, factors: Floats, draft: Singles, start: int, stop: int
) -> None:
    query = queries[0]
    fit = fitted.fits[query.output]
    near = query.near[: 2 * fit.size]
    broad, fine = near[: fit.size], near[fit.size :]
    for vertex in range(start, stop):
        position(grids[0], vertex, fitted.inputs)
        embed(fitted.features[: query.split], fitted.inputs, query.point)
        similarity(fit, query.point, fit.centre, 0, query.split, 0, broad)
        for j in range(len(fine)):
            fine[j] = sharpened(broad[j])
        linear = dot(query.slope[: query.split], query.point)
        for action in range(len(factors)):
            total = linear + factors[action, -1] + dot(near, factors[action])
            draft[vertex, action] = fit.mean + fit.unit * total


@kernel
def _adopt(
    queries: Boxed, fitted: Fitted, tables: Tables, draft: Singles, values: Singles, start: int, stop: int
) -> None:
    """A large change is news, and counts in full. But a cost that falls may only be a fit's overshoot."""
    query, least = queries[0], tables.value_range[0].low
    table, is_cost = values[query.output], query.output == tables.grids[0].dims
    large = (LARGE * fitted.fits[query.output].unit) ** 2 + 1e-300
    for vertex in range(start, stop):
        for action in range(draft.shape[1]):
            # A dip below the least cost ever seen would take many fits to average out.
            new = max(draft[vertex, action], least) if is_cost else draft[vertex, action]
            change = float(new) - float(table[vertex, action])
            news = 0.0 if is_cost and change < 0 else change**2 / (change**2 + large)
            table[vertex, action] = new - (1 - query.share) * (1 - news) * change


@kernel
def _add_variance(queries: Boxed, fitted: Fitted, tables: Tables, start: int, stop: int) -> None:
    """Neighbouring vertices take turns at the actions, which interpolation then mixes."""
    query = queries[0]
    fit = fitted.fits[query.output]
    for vertex in range(start, stop):
        position(tables.coarse[0], vertex, fitted.inputs)
        _ask(fitted, tables, vertex % len(tables.actions), query.point)
        _, weights, left = predict(fit, query.point)
        row, unsure = tables.variance[vertex], UNSURE**2 + fit.variance[NOISE]
        row[UNCERTAINTY] = max(row[UNCERTAINTY], (weights + left) / (weights + left + unsure))
        if query.output == tables.grids[0].dims:
            row[COST_DEVIATION] = fit.unit * np.sqrt(weights + left)


@kernel
def _tabulate_cost(tables: Tables, start: int, stop: int) -> None:
    """From its expression, and widen the range of values to hold it."""
    grid, frame = tables.grids[0], tables.objective.frame
    for vertex in range(start, stop):
        position(grid, vertex, frame)
        for action in range(len(tables.actions)):
            copy(frame[grid.dims :], tables.actions[action])
            tables.cost[vertex, action] = value = cost(tables.objective)
            if abs(value) < HUGE:
                widen(tables.value_range[0], value)


class Tabulator:
    """Fills its `tables`, one output at a time: first as a draft, which `local` may correct."""

    def __init__(
        self, problem: Problem, grid: Boxed, fitted: Fitted, objective: Objective, span: Boxed
    ) -> None:
        dims, actions = len(problem.axes), np.array(problem.choices)
        self._vertices, count = int(np.prod(grid["nodes"][0, :dims])), len(actions)
        values = np.zeros((len(fitted.fits), self._vertices, count), np.float32)
        draft, nodes = np.zeros_like(values[0]), lattice(problem.axes, VARIANCE_VERTICES[dims - 1])
        outputs = values[:dims], values[dims], values[dims + 1 :], np.zeros(2, np.bool_)
        variance = make_grid(problem.axes, nodes), np.zeros((np.prod(nodes), 2))
        self.tables = tables = Tables(grid, actions, objective, span, *outputs, *variance)
        self.local = LocalCorrection(problem.axes, grid, draft)
        self.large_arrays: list[NDArray[Any]] = [values, draft, self.local.table]
        queries, factors = np.zeros(1, QUERY), np.zeros((count, 2 * CENTRES + 1))
        self._query, both = queries[0], (queries, fitted)
        self._query["split"] = (fitted.features["column"] < dims).sum()

        def size() -> int:
            return int(fitted.fits["size"][queries["output"][0]])

        self._separate = Job(_separate, *both, tables, factors, ns=lambda: 200 + 3 * size())
        self._draft = Job(
            _draft, *both, grid, factors, draft, ns=lambda: 80 + 5 * count + (8 + count) * size() / 10
        )
        self._adopt = Job(_adopt, *both, tables, draft, values, ns=2 + 1.5 * count)
        self._add_variance = Job(_add_variance, *both, tables, ns=lambda: prediction_ns(size()))
        self._tabulate_cost = Job(_tabulate_cost, tables, ns=30 + count * (10 + 3 * len(objective.code)))

    def draft(self, output: int) -> Work:
        """The other methods then work on this output."""
        self._query["output"] = output
        yield from self._separate(len(self.tables.actions))
        yield from self._draft(self._vertices)

    def adopt(self, share: float) -> Work:
        """Fits differ by the luck of which samples are kept. An average keeps the policy steady."""
        self._query["share"] = share
        return self._adopt(self._vertices)

    def add_variance(self) -> Work:
        return self._add_variance(len(self.tables.variance))

    def tabulate_cost(self) -> Work:
        return self._tabulate_cost(self._vertices)
