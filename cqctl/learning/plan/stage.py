"""Planning on one grid: its transitions under the model, and sweeps until Q is still."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from cqctl.learning.arrays import Boxed, Floats
from cqctl.learning.discount import cost_weights
from cqctl.learning.grid.regular import resample
from cqctl.learning.model.model import Model
from cqctl.learning.plan import sweeps, transitions
from cqctl.learning.policy.greedy import action_table
from cqctl.learning.problem import Problem
from cqctl.learning.slices import Job, Work, Working

# ρ times the longest step is a cell's share of its range, within these. A long step blurs when to switch,
# and short ones smear the values, the more the larger the cells.
STEP_DISCOUNTS = (0.02, 0.05)
OPTIMISM = 0.5  # the share of its cost that the explorer waives in an unknown place
OPTIMISM_SAMPLES = 1000  # samples after which it has halved
TINY = 1e-300
TOLERANCE = 0.02  # relative to V: the estimated distance from the fixed point at which sweeps stop
REBUILD = 0.1  # once V has moved by this share, the cells' diagonals are chosen again
MOST_BUILDS = 3
LONGEST = 20  # horizons of 1/ρ: the most that sweeps go on for
FEWEST_SWEEPS = 10  # between two fits


class Tables(NamedTuple):
    """The policy's Q and the explorer's, with one row a vertex of the grid."""

    grid: Boxed
    q: Floats
    explorer: Floats


class Stage:
    """It plans in `own`. Where that is coarser than `steering`, which the tick reads, it fills that too."""

    def __init__(
        self, problem: Problem, model: Model, counters: Boxed, own: Tables, steering: Tables
    ) -> None:
        actions, dims, interval = action_table(problem), len(problem.axes), problem.h * problem.hold
        self._problem, self._model, self._counters = problem, model, counters[0]
        plans, (early, late) = np.zeros(1, transitions.PLAN), cost_weights(problem.rho, interval)
        self._plan = plan = plans[0]
        plan["rho"], plan["decay"], plan["late"] = problem.rho, problem.rho * interval, late / (early + late)
        cell = 1 / own.grid["cells"][0, :dims].min()
        plan["stride"] = max(1.0, np.clip(cell, *STEP_DISCOUNTS) / plan["decay"])
        plan["failure_cost"] = math.nan if problem.failure_cost is None else problem.failure_cost
        grid, q, explorer = own
        (self._vertices, self._actions), values = q.shape, np.zeros((len(q), 2))
        corners = np.zeros((*q.shape, dims + 1), np.uint32)
        weights, tallies = np.zeros((*q.shape, dims + 4), np.float32), np.zeros(1, sweeps.TALLY)
        self._tally = tallies[0]
        self._tally["floor"] = TINY
        self._tables = tables = model.make_tables(grid)
        common = (grid, plans, counters, model.objective, model.code, model.frame, actions, tables.values)
        self._tabulate_cost = Job(transitions.tabulate_cost, *common)
        self._build = Job(
            transitions.build, *common, tables.uncertainty_grid, tables.uncertainty, values, corners, weights
        )
        self._adopt = Job(sweeps.adopt, plans, counters, q, explorer, values)
        self._sweep = Job(sweeps.sweep, tallies, corners, weights, values, q, explorer)
        self._fetch, self._publish = _copying(steering, own), _copying(own, steering)
        # The large arrays, whose pages are worth touching before the first tick.
        self.large_arrays: list[NDArray[Any]] = [q, explorer, corners, weights, values, *tables.large_arrays]
        self._is_new = True

    def plan(self, has_new_parameters: bool, interrupted: Callable[[], bool]) -> Work:
        """On the model's last fit."""
        plan, counters, dims = self._plan, self._counters, len(self._problem.axes)
        formulas, anew = 3 * len(self._model.code), has_new_parameters or self._is_new
        yield from self._model.tabulate(self._tables, anew)
        if anew and self._problem.cost is not None:
            yield from self._tabulate_cost(self._vertices, 30 + self._actions * (10 + formulas))
        if self._is_new:
            yield from self._fetch()
            yield from self._adopt(self._vertices, 5 + 2 * self._actions)
            self._is_new = False
        plan["learnt"] = self._model.learnt_ends()
        plan["optimism"] = OPTIMISM / (1 + (counters["explored_samples"] / OPTIMISM_SAMPLES) ** 2)
        each = (25 + 10 * dims) * (2 if plan["stride"] > 1 else 1) + formulas
        for _ in range(MOST_BUILDS):
            yield from self._build(self._vertices, 80 + 2**dims * dims + self._actions * each)
            moved = yield from self._converge(interrupted)
            if moved < REBUILD or interrupted():
                return

    def _converge(self, interrupted: Callable[[], bool]) -> Working[float]:
        """Returns how far V has moved, as a share of it."""
        tally, counters, moved = self._tally, self._counters, 0.0
        share_now = -math.expm1(-self._plan["decay"] * self._plan["stride"])
        for count in range(1, int(LONGEST / share_now) + FEWEST_SWEEPS):
            tally["backward"] = not tally["backward"]
            tally["least"], tally["total"], tally["change"] = math.inf, 0.0, 0.0
            yield from self._sweep(self._vertices, self._actions * (3 + 1.3 * len(self._problem.axes)))
            mean, change = tally["total"] / self._vertices, tally["change"] / self._vertices
            tally["origin"] = tally["least"]
            tally["floor"] = 0.1 * abs(mean - tally["least"]) + 1e-6 * abs(mean) + TINY
            moved += change
            if change <= TOLERANCE * share_now or (count >= FEWEST_SWEEPS and interrupted()):
                break
        yield from self._publish()
        counters["plans"] += 1
        counters["steering"] = 1
        return moved


def _copying(source: Tables, target: Tables) -> Callable[[], Work]:
    pairs = [] if source is target else zip(source[1:], target[1:], strict=True)
    dims, (vertices, actions) = int(source.grid["dims"][0]), target.q.shape
    jobs = [Job(resample, source.grid, table, target.grid, out, np.zeros(dims)) for table, out in pairs]

    def copy() -> Work:
        for job in jobs:
            yield from job(vertices, dims * (8 + 0.5 * actions))

    return copy
