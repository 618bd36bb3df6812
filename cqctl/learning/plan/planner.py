"""The work between ticks: take samples, refit the model when it is out of date, and plan on it.

A plan on a large grid takes seconds, while a young model is out of date after a few samples. So the first
plans are made on coarser grids, each of which is left for good once a plan on it has kept up with the model.
"""

import math
from collections.abc import Callable

import numpy as np

from cqctl.learning import scope, sizing
from cqctl.learning.arrays import Arrays, Floats
from cqctl.learning.grid.regular import make_grid
from cqctl.learning.model.model import Model
from cqctl.learning.plan.reach import LinearDesigner
from cqctl.learning.plan.stage import TINY, Plan, Stage
from cqctl.learning.policy.path_model import STRIDE
from cqctl.learning.problem import Method, Problem
from cqctl.learning.slices import Work, charge, rest

MOST_ROUNDS = 10  # on a coarse grid
PATH_STEP, FAST = 0.15, 0.98  # of a range: what a trajectory's step covers, at this quantile of the speeds


class Planner:
    def __init__(
        self, problem: Problem, memory: Arrays, live: Plan, parameters: Floats, is_wanted: Callable[[], bool]
    ) -> None:
        """While it is not wanted, it only takes samples."""
        self._is_wanted, self._problem, self._stride = is_wanted, problem, memory[STRIDE]
        self.model = model = Model(problem, live.grid, memory)
        self._ingest, self._queue, self._parameters = model.ingest, model.ingest.queue, parameters
        # A coarse plan must not replace the one that a checkpoint holds.
        coarser = [] if memory["plans"]["count"][0] else sizing.coarser(problem, memory["q"].shape[:-1])
        plans = [
            Plan(make_grid(problem.axes, nodes), *np.zeros((2, math.prod(nodes), live.q.shape[1])))
            for nodes in coarser
        ]
        self._stages = [Stage(problem, model, memory, own, live) for own in (*plans, live)]
        has_law = scope.may_be_linear(problem, Method())
        self._design = LinearDesigner(problem, model, memory, live).design if has_law else lambda: ()
        self.large_arrays = model.large_arrays + [
            array for stage in self._stages for array in stage.large_arrays
        ]
        self.has_new_parameters = True  # since the last plan began
        self.work = self._run()

    def start_anew(self) -> None:
        """The plan no longer holds. Trajectories wait for the next, or they would leave it no time."""
        self.has_new_parameters, self._stride[0] = True, 0

    def _run(self) -> Work:
        """Yields 0 while there is nothing to do."""
        yield from self.model.dataset.embed()
        while not (self.model.ready and self._is_wanted()):
            yield from self._take_or_rest()
        for stage in self._stages[:-1]:
            for _ in range(MOST_ROUNDS):
                yield from self._round(stage)
                if not self._interrupted():
                    break
        while True:
            yield from self._round(self._stages[-1])
            while not (self._interrupted() and self._is_wanted()):
                yield from self._take_or_rest()

    def _interrupted(self) -> bool:
        return self._ingest.calls_for_fit or self.has_new_parameters

    def _round(self, stage: Stage) -> Work:
        yield from self.model.take_waiting()
        yield from self._ingest.regimes.drop_retracted()
        while not self.model.ready:
            yield from self._take_or_rest()
        has_new_parameters, self.has_new_parameters = self.has_new_parameters, False
        yield from self.model.fit(self._parameters)
        # Planning takes longer the larger the grid, so the ring is kept empty meanwhile.
        for count, amount in enumerate(self._plan(stage, has_new_parameters)):
            yield amount
            if count % 4 == 0 and self._queue:
                yield from self._ingest.take()

    def _plan(self, stage: Stage, has_new_parameters: bool) -> Work:
        """The linear law is quick, so it comes first. Given time, it is compared with the new Q too."""
        yield from self._design()
        yield from stage.plan(has_new_parameters, self._interrupted)
        self._stride[0] = 0 if self.has_new_parameters else self._path_stride()
        yield charge(100_000)
        if not self._interrupted():
            yield from self._design()

    def _path_stride(self) -> int:
        """A trajectory knows only the ends that have expressions, and tries no action that it doubts."""
        problem, samples = self._problem, self.model.dataset.samples
        has_other_ends = (samples["success"] == 1).any() or (samples["failure"] == 1).any()
        if has_other_ends or self.model.is_inert or not scope.may_plan_paths(problem, Method()):
            return 0
        speeds = (abs(samples["displacement"]) / np.ptp(problem.ranges, axis=1)).max(axis=1)
        fast = np.partition(speeds, rank := int(FAST * len(speeds)))[rank]
        return round(min(max(PATH_STEP / (fast + TINY), 1), sizing.stride(problem)))

    def _take_or_rest(self) -> Work:
        yield from rest(
            lambda: self._queue or (self.has_new_parameters and self.model.ready and self._is_wanted())
        )
        if self._queue:
            yield from self._ingest.take()
