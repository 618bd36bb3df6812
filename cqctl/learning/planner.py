"""The work between ticks: take samples, refit the model when it is out of date, sweep until Q is still."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cqctl.learning import links, sweeps
from cqctl.learning.discount import cost_weights
from cqctl.learning.grid import Boxed, Floats
from cqctl.learning.model import Model
from cqctl.learning.pieces import Job, Work, Working
from cqctl.learning.policy import action_table
from cqctl.learning.problem import Problem

STEP_DISCOUNT = 0.05  # ρ times the longest step
OPTIMISM = 0.5  # the share of its cost that the explorer waives in an unknown place
OPTIMISM_SAMPLES = 1000  # samples after which it has halved
CAUTION = 1.0  # standard deviations of a learnt cost that the policy adds to it
TINY = 1e-300
TOLERANCE = 0.02  # relative to V: the estimated distance from the fixed point at which sweeps stop
RELINK = 0.1  # once V has moved by this share, the cells' diagonals are chosen again
MOST_LINKINGS = 3
LONGEST = 20  # horizons of 1/ρ: the most that sweeps go on for
FEWEST_SWEEPS = 10  # between two fits


class Planner:
    def __init__(
        self,
        problem: Problem,
        grid: Boxed,
        arrays: Mapping[str, NDArray[Any]],
        counters: Boxed,
        explorer: Floats,
        parameters: Floats,
    ) -> None:
        actions, dims, interval = action_table(problem), len(problem.axes), problem.h * problem.hold
        self._problem, self._counters, self._parameters = problem, counters[0], parameters
        self._model = model = Model(problem, grid, actions, arrays, counters)
        plans, (early, late) = np.zeros(1, links.PLAN), cost_weights(problem.rho, interval)
        self._plan = plan = plans[0]
        plan["rho"], plan["decay"], plan["late"] = problem.rho, problem.rho * interval, late / (early + late)
        plan["stride"] = max(1.0, STEP_DISCOUNT / plan["decay"])
        plan["failure_cost"] = math.nan if problem.failure_cost is None else problem.failure_cost
        self._vertices, self._actions = explorer.shape
        q, self._values = arrays["q"].reshape(explorer.shape), np.zeros((self._vertices, 2))
        corners = np.zeros((*q.shape, dims + 1), np.uint32)
        weights, tallies = np.zeros((*q.shape, dims + 4), np.float32), np.zeros(1, sweeps.TALLY)
        self._tally = tallies[0]
        self._tally["floor"] = TINY
        fields = model.fields
        common = (grid, plans, counters, model.objective, model.code, model.frame, actions, fields.values)
        self._price = Job(links.price, *common)
        self._link = Job(links.link, *common, fields.doubt_grid, fields.doubt, self._values, corners, weights)
        self._adopt = Job(sweeps.adopt, plans, counters, q, self._values)
        self._sweep = Job(sweeps.sweep, tallies, corners, weights, self._values, q, explorer)
        # The large arrays, whose pages are worth touching before the first tick.
        self.tables: list[NDArray[Any]] = [explorer, corners, weights, self._values, *model.tables]
        self.repriced = True  # the parameters have changed since the last plan began
        self.work = self._run()

    def _run(self) -> Work:
        """Yields 0 while there is nothing to do."""
        model, counters = self._model, self._counters
        yield from model.resume()
        while not model.ready:
            yield from self._take_or_rest()
        adopted = False
        while True:
            for _ in range(counters["head"] - counters["tail"]):
                yield from model.take()
            repriced, self.repriced = self.repriced, False
            first = len(self._problem.axes) + len(self._problem.actions)
            model.frame[first : first + len(self._parameters)] = self._parameters
            yield from model.fit(self._parameters)
            yield from self._taking(model.tabulate(anew=repriced))
            yield from self._taking(self._solve(repriced, adopted))
            adopted = True
            while not (model.outdated or self.repriced):
                yield from self._take_or_rest()

    def _take_or_rest(self) -> Work:
        counters = self._counters
        while counters["head"] == counters["tail"] and not (self.repriced and self._model.ready):
            yield 0
        if counters["head"] > counters["tail"]:
            yield from self._model.take()

    def _taking(self, work: Work) -> Work:
        """Keep the ring empty during work whose length grows with the grid."""
        counters = self._counters
        for count, amount in enumerate(work):
            yield amount
            if count % 4 == 0 and counters["head"] > counters["tail"]:
                yield from self._model.take()

    def _solve(self, repriced: bool, adopted: bool) -> Work:
        plan, counters, dims = self._plan, self._counters, len(self._problem.axes)
        formulas = 3 * len(self._model.code)
        if repriced and self._problem.cost is not None:
            yield from self._price(self._vertices, 30 + self._actions * (10 + formulas))
        if not adopted:
            yield from self._adopt(self._vertices, 5 + self._actions)
        plan["learnt"] = self._model.learnt_ends()
        plan["optimism"] = OPTIMISM / (1 + (counters["explored_samples"] / OPTIMISM_SAMPLES) ** 2)
        plan["caution"] = CAUTION
        each = (25 + 10 * dims) * (2 if plan["stride"] > 1 else 1) + formulas
        for _ in range(MOST_LINKINGS):
            yield from self._link(self._vertices, 80 + 2**dims * dims + self._actions * each)
            moved = yield from self._converge()
            if moved < RELINK or self._interrupted:
                return

    @property
    def _interrupted(self) -> bool:
        return self._model.outdated or self.repriced

    def _converge(self) -> Working[float]:
        """Returns how far V has moved, as a share of it."""
        tally, counters, moved = self._tally, self._counters, 0.0
        lost = -math.expm1(-self._plan["decay"] * self._plan["stride"])
        for count in range(1, int(LONGEST / lost) + FEWEST_SWEEPS):
            tally["backward"] = not tally["backward"]
            tally["least"], tally["total"], tally["change"] = math.inf, 0.0, 0.0
            yield from self._sweep(self._vertices, self._actions * (3 + 1.3 * len(self._problem.axes)))
            counters["plans"] += 1
            counters["steering"] = 1
            mean, change = tally["total"] / self._vertices, tally["change"] / self._vertices
            tally["origin"] = tally["least"]
            tally["floor"] = 0.1 * abs(mean - tally["least"]) + 1e-6 * abs(mean) + TINY
            moved += change
            if change <= TOLERANCE * lost or (count >= FEWEST_SWEEPS and self._interrupted):
                break
        return moved
