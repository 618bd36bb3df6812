"""The learner as the controller sees it."""

import functools
import math
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cqctl.jit import bind
from cqctl.learning import online, sizing
from cqctl.learning.counters import COUNTERS
from cqctl.learning.grid import Floats, make_grid, resample
from cqctl.learning.policy import action_table, fill
from cqctl.learning.problem import Method, Problem

Allocate = Callable[[tuple[int, ...], Any], NDArray[Any]]


class Agent:
    def __init__(self, problem: Problem, method: Method, allocate: Allocate = np.zeros) -> None:
        self.problem = problem
        self.actions = action_table(problem)
        nodes = sizing.nodes(problem, method)
        self.q = allocate((*nodes, len(self.actions)), np.float64)
        self.arrays = {"q": self.q, "counters": allocate((COUNTERS.itemsize // 8,), np.int64)}
        self.backups = 0
        self._counters = self.arrays["counters"].view(COUNTERS)
        self._counters["random"] = np.random.SeedSequence(method.seed).generate_state(1, np.uint64)
        self._grid = make_grid(problem.axes, nodes)
        self._settings = s = np.zeros(1, online.SETTINGS)
        s["rule"] = online.RULES.index(method.update)
        s["hold"], s["interval"], s["decay"] = problem.hold, problem.h * problem.hold, problem.rho * problem.h
        s["failure_cost"] = math.nan if problem.failure_cost is None else problem.failure_cost
        s["jump_rate"] = 2 * problem.rho if method.jump_rate is None else method.jump_rate
        s["jump_duration"] = method.jump_duration or 0.1 / problem.rho
        s["jump_half_life"] = method.jump_half_life or math.inf
        s["chosen"] = -1
        self._state, self._successor = np.zeros((2, len(nodes)))
        common = (self._grid, s, self._counters, self.q.reshape(-1, len(self.actions)), self._state)
        self._choose = functools.partial(bind(online.choose, *common, True), *common)
        self._update = functools.partial(bind(online.update, *common, 0, 0.0, self._successor, 0, 0), *common)
        self._step = functools.partial(bind(online.step, *common, 0.0, 0), *common)

    @property
    def updates(self) -> int:
        return int(self._counters["updates"][0])

    def choose(self, state: Floats, explore: bool) -> int:
        fill(self._state, state)
        return _checked(self._choose(explore))

    def cancel_jump(self) -> None:
        self._counters["jump_left"] = 0

    def update(
        self, state: Floats, index: int, action: Floats, cost: float, successor: Floats, end: int, ticks: int
    ) -> None:
        fill(self._state, state)
        fill(self._successor, successor)
        _checked(self._update(index, cost, self._successor, end, ticks))

    def begin(self, state: Floats) -> int:
        self._settings["chosen"] = -1
        self.cancel_jump()
        return self.step(state, 0.0)

    def step(self, state: Floats, cost: float, end: int = 0) -> int:
        fill(self._state, state)
        return _checked(self._step(cost, end))

    def plan(self) -> int:
        return 0

    def set_parameters(self, parameters: Mapping[str, float]) -> None:
        pass

    def restore(self, arrays: Mapping[str, NDArray[Any]], learnt_under: Problem) -> None:
        q, before = arrays["q"], action_table(learnt_under)
        if (
            q.ndim != self.q.ndim
            or q.shape[-1] != len(before)
            or arrays["counters"].shape != self.arrays["counters"].shape
        ):
            raise ValueError("the stored arrays do not fit the problem that they were learnt under")
        self.arrays["counters"][...] = arrays["counters"]
        q = np.ascontiguousarray(q[..., np.abs(self.actions[:, None] - before).sum(axis=2).argmin(axis=1)])
        if q.shape == self.q.shape:
            self.q[...] = q
        else:
            count = len(self.actions)
            source = make_grid(learnt_under.axes, q.shape[:-1])
            resample(source, q.reshape(-1, count), self._grid, self.q.reshape(-1, count), self._state)
        self.cancel_jump()

    def progress(self) -> dict[str, float | None]:
        return {"model_error": None, "coverage": None}


def _checked(answer: int) -> int:
    if answer == online.REFUSED:
        raise ValueError("states, actions and costs must be finite numbers, and `end` one of 0, 1 and 2")
    return answer
