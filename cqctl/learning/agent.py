"""The learner as everything else sees it."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cqctl.learning import scope, sizing, tick
from cqctl.learning.arrays import Allocate, Arrays, Floats, fill
from cqctl.learning.carry import carry_over
from cqctl.learning.data.samples import Layout, Queue
from cqctl.learning.grid.basis import Basis
from cqctl.learning.memory import RECORDS, by_owner, make_memory
from cqctl.learning.model.regimes import count_afresh
from cqctl.learning.online import ifapp
from cqctl.learning.online.refine import Refiner
from cqctl.learning.plan.planner import Planner
from cqctl.learning.plan.stage import Plan
from cqctl.learning.policy.greedy import Policy
from cqctl.learning.policy.path_model import STRIDE
from cqctl.learning.problem import Method, Problem
from cqctl.learning.regulation import Regulation
from cqctl.learning.regulator import Stage, regulator_memory
from cqctl.learning.slices import BACKUP_NS, bound
from cqctl.learning.stored import store
from cqctl.learning.trajectory.optimiser import Optimiser

PAGE = 4096  # bytes, at least
IDLE_SHARE = 0.5  # of a tick: the planning that a run on the plant's clock gets by default
SAMPLE_IDLE = 0.01  # s of it for each sample of the model, at least: a fast plant is no easier to plan for
LONGEST_IDLE = 0.2  # s
STILL = 0.002  # of the range of V: the mean change in a round at which Q has converged
MOST_ROUNDS = 6
UNSEEN = 0.2  # of 1/ρ and of the time for which it showed: how long before that a rig may have broken
RAMP = 100  # transitions: changes of the parameters that come closer together are one change


def usual_backups(problem: Problem) -> int:
    least = SAMPLE_IDLE / (sizing.stride(problem) * problem.hold)
    return math.ceil(min(max(IDLE_SHARE * problem.h, least), LONGEST_IDLE) * 1e9 / BACKUP_NS)


class Agent:
    """Everything is compiled and allocated here. `allocate(shape, dtype)` gives the zeroed `memory`.

    `choose` and `update` change only the records, Q and unread rows of the ring. All else changes in `plan`.
    """

    def __init__(self, problem: Problem, method: Method, allocate: Allocate = np.zeros) -> None:
        self.problem, self._method, self._choices = problem, method, problem.choices
        self.memory = memory = make_memory(problem, method, allocate)
        self.live_policy, self.queue = Policy(problem, memory), Queue(memory)
        self.q, self.actions = memory["q"], self.live_policy.actions
        self._columns = {choice: (index, self.actions[index]) for index, choice in enumerate(self._choices)}
        backups = usual_backups(problem) if method.backups is None else method.backups
        self.backups = backups if method.plans else 0  # work a tick, on the plant's clock
        self._online, self._jumps, self._plans = (memory[name][0] for name in ("online", "jumps", "plans"))
        self._paused = allocate((1,), RECORDS)
        (grid, mesh), q = Basis.of(problem.axes, memory), self.q.reshape(-1, len(self.actions))
        self._plan = Plan(grid, q, np.zeros_like(q) if method.planning else q)
        self._averages, layout = ifapp.open_averages(problem, method, memory), Layout(problem)
        # The kernels read their input from these buffers, so a caller's arrays never reach them unchecked.
        self._state, inputs = np.zeros(layout.dims), np.zeros(layout.regime)
        self._start, self._action, self._parameters = np.split(inputs, [layout.dims, layout.parameters])
        self._parameters[:] = list(problem.parameters.values())
        self._samples = layout.named(memory["samples"])
        self._slots = {name: slot for slot, name in enumerate(problem.parameters)}
        self._changed_at = -math.inf  # in updates
        # s into each parameter's profile, or NaN. Whoever runs the clocks writes them before each decision.
        self.profile_clocks = np.full(len(problem.parameters), math.nan)
        acting = tick.Acting(grid, memory["records"], q, self._state, mesh)
        learning = tick.Learning(inputs, memory["ring"], memory.get("cells"), self._averages)
        self._linear_action = np.zeros(len(problem.actions))
        self._choose = bound(tick.choose, (acting, self._plan.explorer, self._linear_action), True, True)
        self._update = bound(tick.update, (acting, learning), 0, 0.0, 0, 0, 0.0)
        self.step_arrays = acting, learning, self._plan.explorer, self.actions
        self._step = bound(tick.step, self.step_arrays, 0.0, 0)
        self.regulation: Regulation | None = None  # where a look-ahead may have something to add to Q
        if scope.may_look_ahead(problem, method):
            memory |= regulator_memory(problem, allocate)
            self.regulation = Regulation(problem, memory, self._parameters, self.profile_clocks, allocate)
        self._needs_q = self.regulation.needs_q if self.regulation else lambda: True
        self.may_be_linear, self._slices = scope.may_be_linear(problem, method), 0
        self.planner: Planner | None
        self._worker: Planner | Refiner | None = None
        self.refit()

    def refit(self) -> None:
        """Start planning anew, with a fit to every sample. It allocates, so it is not for the tick."""
        if self._worker:
            self._worker.work.close()  # its frame would keep the old tables alive
        self._worker = self.planner = None
        if self._method.planning:
            self.planner = Planner(self.problem, self.memory, self._plan, self._parameters, self._needs_q)
        self._refiner = Refiner(self.problem, self._method, self.memory) if "mesh" in self.memory else None
        self._worker = self.planner or self._refiner

    @property
    def updates(self) -> int:
        return int(self._online["updates"])

    @property
    def samples(self) -> NDArray[Any]:
        """Q's dataset, with its columns by name."""
        return self._samples[: self.memory["dataset"]["size"][0]]

    @property
    def acting(self) -> str:
        """Who acts in mode learn: "probing", "look_ahead" or "grid"."""
        return Stage(self.regulation.stage if self.regulation else Stage.GRID).name.lower()

    @property
    def parameters(self) -> dict[str, float]:
        """Their present values. `problem` has the first."""
        return dict(zip(self._slots, self._parameters.tolist(), strict=True))

    def choose(self, state: Floats, explore: bool, planned: tuple[float, ...] = ()) -> tuple[float, ...]:
        """Under Q and the linear law, unless one is `planned`. Without `explore`, nothing changes."""
        fill(self._state, state)
        index = _checked(self._choose(explore, bool(planned)))
        if index < len(self._choices):
            return self._choices[index]
        return planned or tuple(self._linear_action.tolist())

    def make_optimiser(self, state: Floats) -> Optimiser | None:
        """Of trajectories from that state, for one controller."""
        if not scope.may_plan_paths(self.problem, self._method):
            return None
        return Optimiser(self.live_policy, state, self._parameters, self.memory["plans"]["is_exploring"])

    def cancel_jump(self) -> None:
        self._jumps["left"] = 0

    def update(
        self,
        state: Floats,
        action: Sequence[float],
        cost: float,
        successor: Floats,
        end: int = 0,
        ticks: int = 1,
        rate: float = math.nan,
        teaches_q: bool = True,
    ) -> None:
        """Learn from a transition and its discounted cost. Any action teaches the model, and a listed one Q.

        `rate` is g at the successor, where it is known: a sharper function to fit than its integral.
        """
        index, values = self._columns.get(tuple(action)) or (-1, action)
        fill(self._start, state)
        fill(self._action, values)
        fill(self._state, successor)
        _checked(self._update(index if teaches_q and self._needs_q() else -1, cost, end, ticks, rate))

    def begin(self, state: Floats) -> int:
        """Choose a row of `actions` for an episode's first state."""
        self._online["chosen"] = -1
        self.cancel_jump()
        return self.step(state, 0.0)

    def step(self, state: Floats, cost: float, end: int = 0) -> int:
        """Learn from the last choice, which led here at this cost, and choose again."""
        try:
            fill(self._state, state)
        except ValueError:
            self._online["chosen"] = -1  # nothing is learnt across a refusal
            raise
        index = self._step(cost, end)
        return index if index >= 0 else self._attend(index)

    def _attend(self, answer: int) -> int:
        return _checked(answer)

    def replace_choice(self, index: int) -> None:
        """This row is applied in place of the one that `step` chose."""
        self._online["chosen"], self._action[:] = index, self.actions[index]

    def plan(self, designs: bool = True) -> int:
        """One time slice of fitting, planning or refining. Returns its size in backups: 0 if idle.

        Without `designs`, the look-ahead's law stays as it is. With it, that work and Q's take turns.
        """
        if not (designs and self.regulation and self._worker):
            return next(self._worker.work) if self._worker else 0
        first, second = (self._worker.work, self.regulation.designer.work)[:: -1 if self._slices % 2 else 1]
        done = next(first) or next(second)
        self._slices += done > 0
        return done

    def converge(self) -> float | None:
        """Refit and plan until Q is still, with no clock to mind. None if there is no model to plan on.

        Returns the last round's change, as a share of the range of V.
        """
        if not self._needs_q():
            return None
        for _ in range(MOST_ROUNDS):
            before, plans = self.q.min(axis=-1), self._plans["count"]
            self.refit()  # left alone, the planner refits only once enough is new
            while self.plan(designs=False):
                pass
            if self._plans["count"] == plans:
                return None
            after = self.q.min(axis=-1)
            change = float(np.abs(after - before).mean() / (np.ptp(after) or 1.0))
            if change <= STILL:
                break
        return change

    def touch(self) -> None:
        """Take the planner's page faults now, in the process that will plan. One can cost milliseconds."""
        for array in self.planner.large_arrays if self.planner else ():
            array.reshape(-1).view(np.uint8)[::PAGE] |= 0

    def set_parameters(self, parameters: Mapping[str, float]) -> None:
        """Takes bounded time: planning again is left to `plan`."""
        for name, number in parameters.items():
            if name not in self._slots or not math.isfinite(number):
                raise ValueError(f"cannot set {name} = {number}; the parameters are {list(self._slots)}")
        for name, number in parameters.items():
            if self._parameters[self._slots[name]] != number:
                self._parameters[self._slots[name]] = number
                updates = self.updates
                if updates - self._changed_at > RAMP:
                    self.queue.drop_open_row()
                    count_afresh(
                        self.memory, explore=self.problem.cost is None
                    )  # only trying shows that cost
                self._changed_at = updates
                if self.planner:
                    self.planner.start_anew()
                if self._averages:
                    ifapp.stamp(self._averages, self.problem, self._parameters)

    def retract(self, seconds: float) -> None:
        """The rig has been broken for so long, and for a while before that showed. None of it is to teach."""
        seconds = (1 + UNSEEN) * seconds + UNSEEN / self.problem.rho
        if self.regulation:
            self.regulation.retract(seconds)
        self.retract_samples(seconds)

    def retract_samples(self, seconds: float) -> None:
        """Q's alone, of just that time."""
        if self.planner:
            record, stride = self.memory["dataset"][0], self.memory["queue"]["stride"][0]
            self.queue.drop_open_row()
            first = self.queue.written - math.ceil(seconds / (self.problem.h * self.problem.hold * stride))
            is_pending = record["retracted_from"] < record["retracted_to"]
            record["retracted_from"] = min(record["retracted_from"], first) if is_pending else first
            record["retracted_to"] = self.queue.written
            self.planner.start_anew()

    def pause(self) -> None:
        """Ticks may go on, but until the next `plan`, another process can take `stored(as_paused=True)`."""
        self._paused[:] = self.memory["records"]

    def stored(self, as_paused: bool = False) -> dict[str, NDArray[Any]]:
        """A copy of what is learnt, as a checkpoint holds it."""
        stored = store(self.problem, self.memory | by_owner(self._paused) if as_paused else self.memory)
        return stored | self.regulation.stored() if self.regulation else stored

    def restore(self, stored: Arrays, learnt_under: Problem) -> None:
        """Go on from a checkpoint, with whatever still holds under this agent's problem."""
        carry_over(stored, learnt_under, self.memory, self.problem)
        self._plans["is_steering"] &= self._method.planning
        self.memory["linear"]["reach"] = self.memory["linear"]["reach"] if self.may_be_linear else 0.0
        self.memory[STRIDE][0] *= scope.may_plan_paths(self.problem, self._method)
        self._plan.explorer[...] = self._plan.q
        self._online["chosen"] = -1
        if self.regulation:
            self.regulation.restore(stored, learnt_under, has_planned=bool(self._plans["count"]))
        self.refit()

    def progress(self) -> dict[str, float | None]:
        """`model_error` is the recent rms error of the predicted displacements, as a share of their spread.

        `coverage` is the share of the grid where the model is sure. `uncertainty` is that of the
        look-ahead's step responses, as a share of them.
        """
        accuracy, has_planned = self.memory["accuracy"][0], self._method.planning and self._plans["count"] > 0
        names = {"model_error": "error", "coverage": "coverage"}
        found = {name: float(accuracy[field]) if has_planned else None for name, field in names.items()}
        found["model_error"] = found["model_error"] or None  # 0 is where it starts, before any forecast
        found |= {"uncertainty": self.regulation.uncertainty} if self.regulation else {}
        return found | self._refiner.progress() if self._refiner else found


def _checked(answer: int) -> int:
    if answer == tick.REFUSED:
        raise ValueError("states, actions and costs must be finite numbers, and `end` one of 0, 1 and 2")
    return answer
