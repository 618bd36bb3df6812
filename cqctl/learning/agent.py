"""The learner as the controller sees it."""

import functools
import math
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cqctl.jit import bind
from cqctl.learning import sizing
from cqctl.learning.arrays import Allocate, Floats
from cqctl.learning.carry import carry_over
from cqctl.learning.counters import COUNTERS
from cqctl.learning.data.samples import Layout
from cqctl.learning.grid.basis import Basis
from cqctl.learning.model.regression import SCALES
from cqctl.learning.online import ifapp, updates
from cqctl.learning.online.refine import Refiner, refining_arrays
from cqctl.learning.plan.planner import Planner
from cqctl.learning.policy.greedy import action_table, fill, fits
from cqctl.learning.problem import Method, Problem
from cqctl.learning.slices import BACKUP_NS

PAGE = 4096  # bytes, at least
IDLE_SHARE = 0.5  # of a tick: the planning that a run on the plant's clock gets by default
LONGEST_IDLE = 0.2  # s

# Random jumps, in units of the horizon 1/ρ: rate, mean duration and half-life.
PLANNED_JUMPS = (5.0, 0.04, 2.0)
PLAIN_JUMPS = (0.25, 0.5, math.inf)


def make_arrays(problem: Problem, method: Method, allocate: Allocate) -> dict[str, NDArray[Any]]:
    """What a checkpoint holds. The model's part stays when planning is off, so that it is not lost."""
    nodes = sizing.nodes(problem, method)
    if method.refine == "off":
        arrays = {"q": allocate((*nodes, sizing.action_count(problem)), np.float64)}
    else:
        arrays = refining_arrays(problem, nodes, method, allocate)
    if method.update == "ifapp":
        arrays |= ifapp.make_arrays(arrays["q"], nodes, method, allocate)
    return arrays | _model_arrays(problem, allocate)


def _model_arrays(problem: Problem, allocate: Allocate) -> dict[str, NDArray[Any]]:
    layout = Layout.of(problem)
    return {
        "counters": allocate((COUNTERS.itemsize // 8,), np.int64),
        "ring": allocate((sizing.RING, layout.width), np.float64),
        "samples": allocate((sizing.SAMPLES, layout.width), np.float64),
        "gaps": allocate((sizing.SAMPLES,), np.float64),
        "outlying": allocate((layout.outputs, sizing.SAMPLES), np.float64),
        "scales": allocate((layout.outputs, SCALES), np.float64),
    }


def _settings(problem: Problem, method: Method) -> NDArray[Any]:
    boxed = np.zeros(1, updates.SETTINGS)
    settings, (rate, duration, half_life) = boxed[0], PLANNED_JUMPS if method.planning else PLAIN_JUMPS
    settings["rule"] = updates.RULES.index(method.update)
    settings["hold"], settings["interval"] = problem.hold, problem.h * problem.hold
    settings["rho"], settings["decay"] = problem.rho, problem.rho * problem.h
    settings["stride"] = sizing.stride(problem) if method.planning else 0
    settings["failure_cost"] = math.nan if problem.failure_cost is None else problem.failure_cost
    settings["jump_rate"] = rate * problem.rho if method.jump_rate is None else method.jump_rate
    settings["jump_duration"] = method.jump_duration or duration / problem.rho
    settings["jump_half_life"] = method.jump_half_life or half_life / problem.rho
    settings["chosen"] = -1
    return boxed


class Agent:
    """Everything is compiled and allocated here. `allocate(shape, dtype)` gives the zeroed `arrays`.

    `choose` and `update` change only the counters, Q and unread rows of the ring. All else changes in `plan`.
    """

    def __init__(self, problem: Problem, method: Method, allocate: Allocate = np.zeros) -> None:
        self.problem, self._planning = problem, method.planning
        self.actions = action_table(problem)
        nodes, layout = sizing.nodes(problem, method), Layout.of(problem)
        self.arrays = make_arrays(problem, method, allocate)
        self.q = self.arrays["q"]
        idle = min(IDLE_SHARE * problem.h, LONGEST_IDLE)
        backups = math.ceil(idle * 1e9 / BACKUP_NS) if method.backups is None else method.backups
        self.backups = backups if method.plans else 0  # work a tick, on the plant's clock
        self._boxed_counters = self.arrays["counters"].view(COUNTERS)
        self._counters = self._boxed_counters[0]
        self._counters["random"] = np.random.SeedSequence(method.seed).generate_state(1, np.uint64)[0]
        self._grid, self._mesh = Basis.of(problem.axes, self.arrays)
        self._settings, self._method = _settings(problem, method), method
        self._averages = ifapp.open_averages(problem, nodes, method, self.arrays)
        q = self.q.reshape(-1, len(self.actions))
        self._explorer = np.zeros_like(q) if method.planning else q
        # The kernels read their input from these buffers, so a caller's arrays never reach them unchecked.
        self._state, inputs = np.zeros(layout.dims), np.zeros(layout.regime)
        self._start, self._action, self._parameters = np.split(inputs, [layout.dims, layout.parameters])
        self._parameters[:] = list(problem.parameters.values())
        self._slots = {name: slot for slot, name in enumerate(problem.parameters)}
        common = (self._grid, self._settings, self._boxed_counters, q, self._state, self._mesh)
        taught = (self.arrays["ring"], inputs, self.arrays.get("cells"), self._averages)
        self._choose = _bound(updates.choose, (*common, self._explorer), True)
        self._update = _bound(updates.update, (*common, *taught), 0, 0.0, 0, 0, 0.0)
        self._step = _bound(updates.step, (*common, self._explorer, *taught, self.actions), 0.0, 0)
        self._planner: Planner | None
        self._worker: Planner | Refiner | None = None
        self.refit()

    def refit(self) -> None:
        """Start planning anew, with a fit to every sample. It allocates, so it is not for the tick."""
        if self._worker:
            self._worker.work.close()  # its frame would keep the old tables alive
        self._worker = self._planner = None
        shared = (self.arrays, self._boxed_counters, self._explorer, self._parameters)
        self._planner = Planner(self.problem, self._grid, *shared) if self._planning else None
        self._refiner = Refiner(self.problem, self._method, self.arrays) if self._mesh else None
        self._worker = self._planner or self._refiner

    @property
    def updates(self) -> int:
        return int(self._counters["updates"])

    def choose(self, state: Floats, explore: bool) -> int:
        """An index into `actions`. Without `explore` it is the frozen policy's, and nothing changes."""
        fill(self._state, state)
        return _checked(self._choose(explore))

    def cancel_jump(self) -> None:
        self._counters["jump_left"] = 0

    def update(
        self,
        state: Floats,
        index: int,
        action: Floats,
        cost: float,
        successor: Floats,
        end: int,
        ticks: int,
        rate: float = math.nan,
    ) -> None:
        """Learn from one transition and its discounted cost. With index -1, only the model learns.

        `rate` is g at the successor, where it is known: a sharper function to fit than its integral.
        """
        fill(self._start, state)
        fill(self._action, action)
        fill(self._state, successor)
        _checked(self._update(index, cost, end, ticks, rate))

    def begin(self, state: Floats) -> int:
        """Choose for an episode's first state."""
        self._settings["chosen"] = -1
        self.cancel_jump()
        return self.step(state, 0.0)

    def step(self, state: Floats, cost: float, end: int = 0) -> int:
        """Learn from the last choice, which led here at this cost, and choose again."""
        try:
            fill(self._state, state)
        except ValueError:
            self._settings["chosen"] = -1  # nothing is learnt across a refusal
            raise
        return _checked(self._step(cost, end))

    def plan(self) -> int:
        """Do some 30 µs of fitting, planning or refining. Returns its size in backups: 0 if none is left."""
        return next(self._worker.work) if self._worker else 0

    def touch(self) -> None:
        """Take the planner's page faults now, in the process that will plan. One can cost milliseconds."""
        for table in self._planner.large_arrays if self._planner else ():
            table.reshape(-1).view(np.uint8)[::PAGE] |= 0

    def set_parameters(self, parameters: Mapping[str, float]) -> None:
        """Takes bounded time: planning again is left to `plan`."""
        for name, number in parameters.items():
            if name not in self._slots or not math.isfinite(number):
                raise ValueError(f"cannot set {name} = {number}; the parameters are {list(self._slots)}")
        for name, number in parameters.items():
            if self._parameters[self._slots[name]] != number:
                self._parameters[self._slots[name]] = number
                self._counters["window"] = self._counters["seen"] = self._counters["seen_before"] = 0
                if self._planner:
                    self._planner.has_new_parameters = True
                if self._planner and self.problem.cost is None:  # only trying shows what the cost is now
                    self._counters["explored_samples"] = 0
                if self._averages:
                    ifapp.stamp(self._averages, self.problem, self._parameters)

    def restore(self, arrays: Mapping[str, NDArray[Any]], learnt_under: Problem) -> None:
        """Load a checkpoint's arrays, with whatever still holds under this agent's problem."""
        if "q" not in arrays or not fits(learnt_under, arrays):
            raise ValueError("the stored Q does not fit these states")
        for name, wanted in _model_arrays(learnt_under, _outline).items():
            if name not in arrays or (arrays[name].shape, arrays[name].dtype) != (wanted.shape, wanted.dtype):
                raise ValueError(f"the stored array {name} does not fit what it was learnt under")
        carry_over(arrays, learnt_under, self.arrays, self.problem)
        self._counters["steering"] &= self._planning
        self._explorer[...] = self.q.reshape(self._explorer.shape)
        self._settings["chosen"] = -1
        self.refit()

    def progress(self) -> dict[str, float | None]:
        """`model_error` is the recent rms error of the predicted displacements, as a share of their spread.

        `coverage` is the share of the grid where the model is sure.
        """
        planned = self._planning and self._counters["plans"] > 0
        found = {
            name: float(self._counters[name]) if planned else None for name in ("model_error", "coverage")
        }
        return found | self._refiner.progress() if self._refiner else found


def _outline(shape: tuple[int, ...], dtype: Any) -> NDArray[Any]:
    return np.broadcast_to(np.zeros((), dtype), shape)


def _bound(function: Callable[..., int], arrays: tuple[object, ...], *example: object) -> Callable[..., int]:
    return functools.partial(bind(function, *arrays, *example), *arrays)


def _checked(answer: int) -> int:
    if answer == updates.REFUSED:
        raise ValueError("states, actions and costs must be finite numbers, and `end` one of 0, 1 and 2")
    return answer
