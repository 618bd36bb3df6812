"""The look-ahead's stages joined up, and what a checkpoint holds of them."""

import contextlib
import math
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cqctl.learning import scope
from cqctl.learning.arrays import Allocate, Arrays, Floats
from cqctl.learning.data.history import KEPT, RECENT, named
from cqctl.learning.designer import Designer
from cqctl.learning.lookahead.planned import planned_course
from cqctl.learning.model.calm import FreeRun
from cqctl.learning.model.likelihood import rescale
from cqctl.learning.model.response import straight_curves
from cqctl.learning.policy.jumps import JUMPS, set_up_jumps
from cqctl.learning.policy.probing import FIRST_AMPLITUDE
from cqctl.learning.problem import Method, Problem
from cqctl.learning.regulator import LONGEST_GAP, Regulator, Stage, Turn, regulator_memory

FIGURES = {  # each with its record and field
    "stage": ("regulation", "stage"),
    "step_ticks": ("history", "step"),
    "steps_since_fit": ("history", "news"),
    "steps_at_search": ("regulation", "searched"),
    "estimator_bandwidth": ("regulation", "bandwidth"),
}
# Plain integers: an enum's members are slow in the tick.
PROBING, LOOK_AHEAD, GRID = map(int, Stage)
OTHER, REGULATOR, EXPLORING = map(int, Turn)


def has_law(stored: Arrays) -> bool:
    """Whether the look-ahead acts, and not Q."""
    return bool(stored.get("stage") == Stage.LOOK_AHEAD)


class Regulation:
    def __init__(
        self,
        problem: Problem,
        memory: Arrays,
        parameters: Floats,
        clocks: Floats,
        allocate: Allocate = np.zeros,
    ) -> None:
        self.problem, self._memory = problem, memory
        self.regulator = Regulator(problem, memory, parameters, clocks, allocate)
        self.designer = Designer(problem, memory, self.regulator)
        self._stage: Any = memory["regulation"].view(np.int64)[:1].data
        self.reads_logs = False  # whose excitation is the reader's to judge
        self._has_range = scope.has_range(problem)

    @classmethod
    def frozen(cls, problem: Problem, stored: Arrays) -> "Regulation":
        """That of a checkpoint which was learnt under `problem`, with no learner behind it."""
        memory = regulator_memory(problem) | {"jumps": np.zeros(1, JUMPS)}
        set_up_jumps(memory["jumps"], problem, Method())
        parameters = np.array(list(problem.parameters.values()), np.float64)
        regulation = cls(problem, memory, parameters, np.full(len(parameters), math.nan))
        regulation.restore(stored, problem, has_planned=False)
        return regulation

    @property
    def stage(self) -> int:
        return self._stage[0]  # type: ignore[no-any-return]

    def needs_q(self) -> bool:
        """With listed values, Q stays planned for whoever asks for a policy with no memory."""
        return not self._has_range or self._stage[0] == GRID

    def choose(self, state: Floats, explore: bool) -> tuple[float, ...]:
        """Unless the stage is GRID. Nothing changes until `follow`."""
        if not explore and self._stage[0] == PROBING:
            return self.regulator.safe
        self.regulator.sample[:] = state
        return self.regulator.decide(explore)

    def follow(
        self, state: Floats | None, action: Sequence[float], turn: int, teaches: bool, ticks: int = 1
    ) -> bool:
        """After each tick: `action` was applied in `state`. Ticks with no sample may come several at once.

        Returns whether the plant has stopped answering, and then `verdict` says more.
        """
        regulator = self.regulator
        regulator.sample[:], regulator.action[:] = math.nan if state is None else state, action
        if ticks > LONGEST_GAP and state is None:
            regulator.restart()
        return regulator.follow(turn, teaches, ticks)

    def verdict(self) -> tuple[list[int], list[int], float]:
        """Which actions have had no effect on which states, and for how many seconds."""
        step, problem = self.regulator.step, self.problem
        action, ticks = int(step["dead_action"]), step["dead_steps"] * self._memory["history"]["step"][0]
        seconds = ticks * problem.h
        if action < 0:
            return list(range(len(problem.actions))), scope.modelled_states(problem), float(seconds)
        return [action], [scope.modelled_states(problem)[step["suspicions"]["state"][action]]], float(seconds)

    def retract(self, seconds: float) -> None:
        """The rig was broken for so long. If there is no law, probing begins gently again."""
        history, state = self.designer.history, self._memory["regulation"][0]["probing"]
        history.retract(math.ceil(seconds / (self.problem.h * history.record["step"])))
        if self.stage == PROBING:
            state["amplitude"], state["probed"], state["watched"] = FIRST_AMPLITUDE, 0.0, 0.0

    def start_over(self) -> None:
        """The rig was broken all along, so the history and the law go."""
        self.designer.history.retract(KEPT + RECENT)
        self._memory["regulation"][["is_trusted", "searched"]] = self._memory["candidates"]["order"] = 0
        self._stage[0] = PROBING if self._has_range else GRID
        self.regulator.withdraw_law()
        self.designer.reopen(is_tuned=False)

    def conclude(self, free_run: FreeRun | None = None) -> None:
        """Fit to all the history now. If that gives no law, Q is to act."""
        self.designer.conclude(free_run)
        if self.stage == PROBING:
            self._stage[0] = GRID

    @contextlib.contextmanager
    def borrowed(self) -> Iterator[None]:
        """For frozen runs on other plants, after which this one's run goes on as if they had not been."""
        running = self.regulator.running
        kept = [array.copy() for array in running]
        try:
            yield
        finally:
            for array, before in zip(running, kept, strict=True):
                array[...] = before

    @property
    def uncertainty(self) -> float | None:
        return float(self._memory["responses"]["uncertainty"].max()) if self.stage == LOOK_AHEAD else None

    def planned_course(self) -> dict[str, Floats]:
        """From any process. The tick takes no lock, so once in a while this is a plan in the making."""
        design, query = self.regulator.law.designs.copy()[0], self.regulator.running.queries.copy()[0]
        return planned_course(self.problem, design, query, int(self._memory["history"]["step"][0]))

    def stored(self) -> dict[str, NDArray[Any]]:
        memory, record = self._memory, self._memory["regulation"][0]
        stored = {name: memory[owner][field][0] for name, (owner, field) in FIGURES.items()} | {
            "history": named(self.problem, self.designer.history.rows),
            "responses": memory["responses"],
            "responses.candidates": memory["candidates"],
            "move_costs": record["move_costs"][: len(self.problem.actions)],
            "probing_amplitude": record["probing"]["amplitude"],
            "probed_horizons": record["probing"]["probed"],
        }
        return {name: np.array(value) for name, value in stored.items()}

    def restore(self, stored: Arrays, before: Problem, has_planned: bool) -> None:
        """The history holds unless its steps no longer suit. `has_planned` is said of the stored Q."""
        memory, after, record = self._memory, self.problem, self._memory["regulation"][0]
        for name, fresh in regulator_memory(after).items():
            memory[name][...] = fresh
        self.regulator.withdraw_law()
        self.regulator.restart(is_safe=True)
        is_kept = scope.least_step(after) <= stored.get("step_ticks", 0) <= 2 * scope.step_ticks(after)
        if is_kept:
            for name, (owner, field) in FIGURES.items():
                memory[owner][field] = stored[name]
            size = memory["history"]["size"] = min(len(stored["history"]), KEPT)
            named(after, memory["steps"][:size])[:] = stored["history"][len(stored["history"]) - size :]
            # A law soon widens the stored amplitude to all. If it fails, probing begins as in a first run.
            record["first_amplitude"] = record["probing"]["amplitude"]
            record["probing"]["amplitude"] = stored["probing_amplitude"]
            record["probing"]["probed"] = stored["probed_horizons"]
        if self.stage == PROBING and (not self._has_range or (has_planned and "stage" not in stored)):
            self._stage[0] = GRID
        is_same = is_kept and stored["responses"]["state"].tolist() == scope.modelled_states(after)
        if is_same:  # a new fit must beat these, and a search from nothing may well not
            _copy_fields(memory["candidates"], stored.get("responses.candidates"))
            states, actions = (
                straight_curves(old)["half"] / straight_curves(new)["half"]
                for old, new in zip(_scales(before), _scales(after), strict=True)
            )
            rescale(memory["candidates"], states[scope.modelled_states(after)], actions)
        if is_same and self.stage == LOOK_AHEAD:
            _copy_fields(memory["responses"], stored["responses"])
            record["move_costs"][: len(after.actions)] = stored["move_costs"]
        elif self.stage == LOOK_AHEAD:  # the cost or the limits read other states now
            self._stage[0] = PROBING if self._has_range else GRID
            self.designer.conclude()
            return
        # The law is the same for whoever opens it. A field's value is a mere stand-in until the first sample.
        parameters, now = self.regulator.course.parameters, self.regulator.course.parameters.copy()
        if is_tuned := _aim(before) == _aim(after):
            parameters[:] = [before.parameters.get(*item) for item in after.parameters.items()]
        self.designer.reopen(is_tuned)
        parameters[:] = now


def _scales(problem: Problem) -> tuple[Sequence[Sequence[float]], ...]:
    return problem.ranges, [(min(values), max(values)) for values in problem.actions.values()]


def _aim(problem: Problem) -> object:
    return problem.cost, problem.rho, dict(problem.actuators), _scales(problem)


def _copy_fields(target: NDArray[Any], source: NDArray[Any] | None) -> None:
    """By name, so that a release may add one."""
    for name in set(target.dtype.names or ()) & set(() if source is None else source.dtype.names or ()):
        target[name] = source[name]  # type: ignore[index]
