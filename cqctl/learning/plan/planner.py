"""The work between ticks: take samples, refit the model when it is out of date, and plan on it.

A plan on a large grid takes seconds, while a young model is out of date after a few samples. So the first
plans are made on coarser grids, each of which is left for good once a plan on it has kept up with the model.
"""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cqctl.learning import sizing
from cqctl.learning.arrays import Boxed, Floats
from cqctl.learning.grid.regular import make_grid
from cqctl.learning.model.model import Model
from cqctl.learning.plan.stage import Stage, Tables
from cqctl.learning.policy.greedy import action_table
from cqctl.learning.problem import Problem
from cqctl.learning.slices import Work

MOST_ROUNDS = 10  # on a coarse grid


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
        self._counters, self._parameters = counters[0], parameters
        self._model = model = Model(problem, grid, action_table(problem), arrays, counters)
        steering = Tables(grid, arrays["q"].reshape(explorer.shape), explorer)
        # A coarse plan must not replace the one that a checkpoint holds.
        coarser = [] if counters["plans"][0] else sizing.coarser(problem, arrays["q"].shape[:-1])
        tables = [
            Tables(make_grid(problem.axes, nodes), *np.zeros((2, math.prod(nodes), explorer.shape[1])))
            for nodes in coarser
        ]
        self._stages = [Stage(problem, model, counters, own, steering) for own in (*tables, steering)]
        self.large_arrays = [
            *model.large_arrays,
            *(table for stage in self._stages for table in stage.large_arrays),
        ]
        self.has_new_parameters = True  # the parameters have changed since the last plan began
        self.work = self._run()

    def _run(self) -> Work:
        """Yields 0 while there is nothing to do."""
        model = self._model
        yield from model.resume()
        while not model.ready:
            yield from self._take_or_rest()
        for stage in self._stages[:-1]:
            for _ in range(MOST_ROUNDS):
                yield from self._round(stage)
                if not self._interrupted():
                    break
        while True:
            yield from self._round(self._stages[-1])
            while not self._interrupted():
                yield from self._take_or_rest()

    def _interrupted(self) -> bool:
        return self._model.outdated or self.has_new_parameters

    def _round(self, stage: Stage) -> Work:
        model, counters = self._model, self._counters
        for _ in range(counters["head"] - counters["tail"]):
            yield from model.take()
        has_new_parameters, self.has_new_parameters = self.has_new_parameters, False
        yield from model.fit(self._parameters)
        # Planning takes longer the larger the grid, so the ring is kept empty meanwhile.
        for count, amount in enumerate(stage.plan(has_new_parameters, self._interrupted)):
            yield amount
            if count % 4 == 0 and counters["head"] > counters["tail"]:
                yield from model.take()

    def _take_or_rest(self) -> Work:
        counters = self._counters
        while counters["head"] == counters["tail"] and not (self.has_new_parameters and self._model.ready):
            yield 0
        if counters["head"] > counters["tail"]:
            yield from self._model.take()
