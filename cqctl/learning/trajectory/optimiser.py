"""Between ticks, improve the path from the latest state. In the tick, follow it.

A grid finds the way, but too roughly to enter the small region that the linear law can hold. So a path begins
as the run of Q's policy on the model, and is then made cheaper. It is never dearer there than that run.
"""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from cqctl.learning.arrays import Floats, Integers
from cqctl.learning.model.dynamics import Dynamics
from cqctl.learning.objective import Objective
from cqctl.learning.plan.scene import Scene
from cqctl.learning.policy.greedy import Policy
from cqctl.learning.policy.path_model import STRIDE
from cqctl.learning.problem import End
from cqctl.learning.slices import Job, Work, Working, bound, charge
from cqctl.learning.trajectory.backward import RICCATI, sweep_back
from cqctl.learning.trajectory.forward import ROLL, roll_out
from cqctl.learning.trajectory.path import AT_GOAL, BEST, LIVE, MOST_STEPS, ON_PATH, PATH, TRIAL, steer

HORIZON = 2.0  # 1/ρ, unless that takes too many steps
ITERATIONS = 2  # in a round
SHARES = (1.0, 0.3)  # of the shifts, that are tried in turn
DAMPINGS = (1e-3, 10.0)  # the least and the most
GUIDE_EVERY = 4  # rounds, in which Q's run gets a chance to replace the path
COPY_NS = 5000


class Optimiser:
    """It reads the policy, the state, the parameters and whether mode learn still explores, all in place."""

    def __init__(self, policy: Policy, state: Floats, parameters: Floats, is_exploring: Integers) -> None:
        problem, arrays, grid, actions = policy.problem, policy.arrays, policy.basis.grid, policy.actions
        self._problem, self._state, self._parameters = problem, state, parameters
        dynamics, objective = Dynamics.of(problem, arrays), Objective.of(problem)
        q = policy.q.reshape(-1, len(actions))
        scene = Scene(dynamics, objective, grid, q, actions, policy.linear, arrays["value_range"])
        self._stride: Any = arrays[STRIDE].data
        self._is_exploring: Any = is_exploring.data
        self._paths = paths = np.zeros(3, PATH)
        rolls, works = np.zeros(1, ROLL), np.zeros(1, RICCATI)
        self._roll, self._riccati, self._trial = rolls[0], works[0], paths[TRIAL]
        spans = [*problem.ranges, *((min(values), max(values)) for values in problem.actions.values())]
        self._riccati["half"][: len(spans)], self._riccati["damping"] = np.ptp(spans, axis=1) / 2, 1.0
        self._frame = objective.frame[len(spans) : len(spans) + len(parameters)]
        self._action, self._latest, self._start = np.zeros(len(problem.actions)), *np.zeros((2, len(state)))
        self._steer = bound(steer, (paths, scene.laws, grid, state, self._action), 0.0)

        def cost_ns() -> float:
            return dynamics.cost_ns(objective) + 10 * len(actions)

        self._forward = Job(roll_out, scene, rolls, paths, ns=lambda: 2 * dynamics.motion_ns() + cost_ns())
        self._backward = Job(
            sweep_back,
            *(scene, rolls, works, paths),
            ns=lambda: 1.5 * dynamics.motion_ns() + 2 * len(spans) * cost_ns() + 2 * len(spans) ** 3,
        )
        self._where, self._due, self._steps, self._slices = AT_GOAL, 0, 0, 0
        self._asked_at: int | None = None  # the tick of the latest state, until a round begins from it
        self._work = self._run()
        self.is_busy = False  # more rounds will soon be due

    def action(self, tick: int, explore: bool) -> tuple[float, ...]:
        """Empty where the linear law or Q is to act."""
        is_off = not self._stride[0] or (explore and self._is_exploring[0])
        self._where = AT_GOAL if is_off else self._steer(float(tick))
        return tuple(self._action.tolist()) if self._where == ON_PATH else ()

    def follow(self, tick: int, has_asked: bool) -> None:
        """After every tick. A new round is due once a step."""
        self.is_busy = self._where != AT_GOAL and (has_asked or tick < self._due)
        if self.is_busy and tick >= self._due:
            self._latest[:], self._asked_at = self._state, tick
            self._due = tick + self._stride[0] * self._problem.hold

    def drop(self) -> None:
        """The next state does not follow on from the last."""
        self._work.close()
        self._paths["steps"], self._asked_at, self._due, self._work = 0, None, 0, self._run()

    def beside(self, other: Callable[[], int], takes_turns: bool) -> int:
        """One time slice, of this or of the other work. Without turns, this comes first."""
        if takes_turns and self._slices % 2:
            done = other() or next(self._work)
        else:
            done = next(self._work) or other()
        self._slices += done > 0
        return done

    def _run(self) -> Work:
        rounds = 0
        while True:
            while self._asked_at is None:
                yield 0
            yield from self._round(is_guided=rounds % GUIDE_EVERY == 0)
            rounds += 1

    def _round(self, is_guided: bool) -> Work:
        problem, paths, stride = self._problem, self._paths, max(self._stride[0], 1)
        decay = problem.rho * problem.h * problem.hold * stride
        self._roll["stride"], self._roll["now"] = stride, -math.expm1(-decay)
        self._trial["began"], self._trial["ticks"] = self._asked_at, stride * problem.hold
        self._start[:], self._frame[:], self._asked_at = self._latest, self._parameters, None
        self._steps, paths["cost"][BEST] = min(math.ceil(HORIZON / decay), MOST_STEPS), math.inf
        if is_on_path := self._where == ON_PATH:
            yield from self._try(LIVE)
        if is_guided or not is_on_path:
            yield from self._try(TRIAL)
        for _ in range(ITERATIONS if paths["cost"][BEST] < math.inf else 0):
            yield from self._iterate()
            paths[LIVE] = paths[BEST]
            # Where the model sees no way out, Q knows best how to lose.
            paths["steps"][LIVE] *= paths["end"][LIVE] != End.FAILURE
            yield charge(COPY_NS)

    def _iterate(self) -> Work:
        yield from self._backward(int(self._paths["steps"][BEST]))
        factor = 4.0
        for share in SHARES:
            if (yield from self._try(BEST, share)):
                factor = 1 / 3 if share == 1 else 1.0
                break
        self._riccati["damping"] = min(max(factor * self._riccati["damping"], DAMPINGS[0]), DAMPINGS[1])

    def _try(self, source: int, shifted: float = 0.0) -> Working[bool]:
        """Run a path, or with TRIAL the law and Q. Returns whether that is now the best."""
        roll, trial, paths = self._roll, self._trial, self._paths
        roll["source"], roll["shifted"], roll["left"] = source, shifted, 1.0
        trial["steps"], trial["cost"], trial["place"][0, : len(self._start)] = self._steps, 0.0, self._start
        yield from self._forward(self._steps)
        if is_best := bool(trial["cost"] < paths["cost"][BEST]):
            paths[BEST] = trial
        yield charge(COPY_NS)
        return is_best
