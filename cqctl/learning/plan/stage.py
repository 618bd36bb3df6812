"""Planning on one grid: its transitions under the model, sweeps until V is still, and then a new policy."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from cqctl.jit import kernel
from cqctl.learning.arrays import Arrays, Boxed, Floats
from cqctl.learning.grid.diagonal import MIRRORS
from cqctl.learning.grid.regular import resample
from cqctl.learning.model.model import Model
from cqctl.learning.plan.sweeps import TALLY, evaluate, sweep
from cqctl.learning.plan.transitions import EXPLORER, POLICY, Transitions, build, make_steps
from cqctl.learning.problem import Problem
from cqctl.learning.slices import Job, Work, Working
from cqctl.learning.value_range import hull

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

PLANS = np.dtype(
    [
        ("count", "i8"),  # published
        ("is_steering", "i8"),  # the planner keeps Q up to date
        ("is_exploring", "i8"),  # so mode learn keeps to the explorer's Q, and follows no trajectory
    ]
)


class Plan(NamedTuple):
    """The policy's Q and the explorer's, with one row a vertex of the grid."""

    grid: Boxed
    q: Floats
    explorer: Floats


@kernel
def _start(plans: Boxed, ranges: Boxed, old: Plan, values: Floats, start: int, stop: int) -> None:
    """From an earlier plan, within today's range of values. Else from above, where sweeps converge faster."""
    (floor, ceiling), has_plan = hull(ranges[0]), plans[0].count > 0
    for vertex in range(start, stop):
        least = hoped = ceiling if has_plan else ranges[0].high
        for action in range(old.q.shape[1] if has_plan else 0):
            least, hoped = min(least, old.q[vertex, action]), min(hoped, old.explorer[vertex, action])
        values[vertex, POLICY], values[vertex, EXPLORER] = max(least, floor), max(hoped, floor)


class Stage:
    """It plans on the grid of `own`, which may be coarser than that of `live`, the plan that the tick reads.

    Only a finished plan is published, vertex by vertex. Meanwhile the tick blends it with the one before.
    """

    def __init__(self, problem: Problem, model: Model, memory: Arrays, own: Plan, live: Plan) -> None:
        dims, (self._vertices, actions) = len(problem.axes), own.q.shape
        steps, tallies, values = make_steps(problem), np.zeros(1, TALLY), np.zeros((len(own.q), 2))
        self._model, self._plans, self._step, self._tally = model, memory["plans"][0], steps[0], tallies[0]
        cell = 1 / own.grid["cells"][0, :dims].min()
        self._step["longest"] = longest = max(1.0, np.clip(cell, *STEP_DISCOUNTS) / self._step["decay"])
        self._tally["floor"], self._is_new = TINY, True
        self._tabulator = model.tabulator(own.grid)
        tables, transitions = self._tabulator.tables, Transitions.zeros(own.q.shape, dims + 1, 2, np.float32)
        # Their pages are worth touching before the first tick.
        self.large_arrays: list[NDArray[Any]] = [
            own.q,
            own.explorer,
            *transitions,
            values,
            *self._tabulator.large_arrays,
        ]
        each = (25 + 10 * dims) * (2 if longest > 1 else 1) + 3 * len(tables.objective.code)
        diagonals = 80 + min(2**dims, 2 * MIRRORS) * dims
        self._build = Job(build, steps, tables, values, transitions, ns=diagonals + actions * each)
        self._start = Job(_start, memory["plans"], tables.value_range, own, values, ns=5 + 2 * actions)
        self._sweep = Job(sweep, tallies, transitions, values, ns=actions * (3 + 1.3 * dims))
        self._evaluate = Job(
            evaluate, transitions, values, own.q, own.explorer, ns=actions * (3 + 1.3 * dims)
        )
        self._fetch, self._spread = _copying(live, own), _copying(own, live)

    def plan(self, has_new_parameters: bool, interrupted: Callable[[], bool]) -> Work:
        """On the model's last fit."""
        ingest, has_new_aim = self._model.ingest, has_new_parameters and not self._is_new
        yield from self._model.tabulate(self._tabulator, anew=has_new_parameters or self._is_new)
        if self._is_new:
            yield from self._fetch()
            yield from self._start(self._vertices)
            self._is_new = False
        # A plan that leaves the actions alone would never find out that they work again.
        if self._model.is_inert and self._plans["count"] and not has_new_aim:
            return
        self._step["optimism"] = OPTIMISM / (1 + (ingest.regimes.explored / OPTIMISM_SAMPLES) ** 2)
        self._plans["is_exploring"] = ingest.regimes.explored < OPTIMISM_SAMPLES
        self._step["has_rates"] = ingest.queue.has_rates
        for _ in range(MOST_BUILDS):
            yield from self._build(self._vertices)
            moved = yield from self._converge(interrupted)
            yield from self._publish()
            if moved < REBUILD or interrupted():
                return

    def _converge(self, interrupted: Callable[[], bool]) -> Working[float]:
        """Returns how far V has moved, as a share of it."""
        tally, moved = self._tally, 0.0
        now = -math.expm1(-self._step["decay"] * self._step["longest"])  # 1 - γ
        for count in range(1, int(LONGEST / now) + FEWEST_SWEEPS):
            tally["backward"] = not tally["backward"]
            tally["least"], tally["total"], tally["change"] = math.inf, 0.0, 0.0
            yield from self._sweep(self._vertices)
            mean, change = tally["total"] / self._vertices, tally["change"] / self._vertices
            tally["origin"] = tally["least"]
            tally["floor"] = 0.1 * abs(mean - tally["least"]) + 1e-6 * abs(mean) + TINY
            moved += change
            if change <= TOLERANCE * now or (count >= FEWEST_SWEEPS and interrupted()):
                break
        return moved

    def _publish(self) -> Work:
        yield from self._evaluate(self._vertices)
        yield from self._spread()
        self._plans["count"] += 1
        self._plans["is_steering"] = True


def _copying(source: Plan, target: Plan) -> Callable[[], Work]:
    pairs = [] if source is target else zip(source[1:], target[1:], strict=True)
    dims, (vertices, actions) = int(source.grid["dims"][0]), target.q.shape
    each = dims * (8 + 0.5 * actions)
    jobs = [
        Job(resample, source.grid, table, target.grid, out, np.zeros(dims), ns=each) for table, out in pairs
    ]
    return lambda: (amount for job in jobs for amount in job(vertices))
