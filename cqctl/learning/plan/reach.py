"""How far from the goal the linear law is to act: as far as it does better than Q, on the model.

Both are run from states about the goal and states that the plant has been in, the nearest first.
"""

import math

import numpy as np

from cqctl.jit import kernel
from cqctl.learning.algebra import copy
from cqctl.learning.arrays import Arrays, Boxed, Floats
from cqctl.learning.model.dynamics import cost_at
from cqctl.learning.model.model import Model
from cqctl.learning.objective import ending
from cqctl.learning.plan.goal import GoalFinder, Lqr
from cqctl.learning.plan.scene import Scene, advance, ask_q
from cqctl.learning.plan.stage import Plan
from cqctl.learning.policy.linear import feed_back, named, quadratic_value
from cqctl.learning.problem import End, Problem
from cqctl.learning.scope import HORIZON_STEPS, MAX_ACTIONS
from cqctl.learning.sizing import MAX_DIMS, SAMPLES
from cqctl.learning.slices import PAUSE, Job, Work, Working
from cqctl.learning.value_range import end_value, within

STARTS = 48  # among the samples, and more of those near the goal
NEAR = np.geomspace(3e-4, 0.1, 16)  # of the ranges: further starts, since no sample may be that close yet
MOST_LOSSES = 6  # in a row, after which no farther start is tried
MODE_STEP = 0.05  # of the fastest mode's time: the longest step of a run
CLOSER = 0.5  # of its quadratic value: a run that ends above this has not shown the law to work,
DOUBT = 0.1  # and must beat Q by this much more. So a law that is stuck never ends the exploring.

RUN = np.dtype(
    [
        ("is_linear", "i8"),
        ("stride", "f8"),  # decisions a step
        ("now", "f8"),  # 1 - γ for a step
        ("left", "f8"),  # the discount so far; 0 after an end
        ("end", "i8"),
        ("total", "f8"),
        ("rest", "f8"),  # V where it now is
        ("value", "f8"),  # the quadratic one there
        *((name, "f8", MAX_DIMS + MAX_ACTIONS) for name in ("at", "middle", "after")),
    ]
)


@kernel
def _values(laws: Boxed, grids: Boxed, rows: Floats, out: Floats, start: int, stop: int) -> None:
    for i in range(start, stop):
        out[i] = quadratic_value(laws[0], grids[0], rows[i])


@kernel
def _advance(runs: Boxed, scene: Scene, start: int, stop: int) -> None:
    run, law, grid, span = runs[0], scene.laws[0], scene.grids[0], scene.spans[0]
    dynamics, objective = scene.dynamics, scene.objective
    at = run.at[: dynamics.width]
    for _ in range(start, stop):
        if run.is_linear:
            feed_back(law, grid, at, at[grid.dims :])
        else:
            ask_q(scene, at, at[grid.dims :])
        advance(dynamics, at, run.stride, run.middle[: len(at)], run.after[: len(at)])
        copy(at, run.after[: len(at)])
        run.total += run.left * run.now * within(span, cost_at(dynamics, objective, grid, at))
        run.left *= 1 - run.now
        end = ending(grid, objective)
        if run.left > 0 and end != End.NONE:
            run.total, run.left, run.end = run.total + run.left * end_value(span, end), 0.0, end
    run.value = quadratic_value(law, grid, at)
    run.rest = min(ask_q(scene, at, None), law.least + run.value)  # each errs upwards where the other holds


class LinearDesigner:
    def __init__(self, problem: Problem, model: Model, memory: Arrays, live: Plan) -> None:
        self._problem, self._model, self._plans = problem, model, memory["plans"][0]
        self._live, self._laws = memory["linear"], memory["linear"].copy()
        self._finder, runs = GoalFinder(problem, model, live.grid), np.zeros(1, RUN)
        room = len(NEAR) + SAMPLES
        self._run, self._states, self._values = runs[0], np.zeros((room, MAX_DIMS)), np.zeros(room)
        directions = np.random.default_rng(0).uniform(-1, 1, (len(NEAR), len(problem.axes)))
        self._near = NEAR[:, None] * directions * np.ptp(problem.ranges, axis=1)
        self._rank = Job(
            _values, self._laws, live.grid, self._states, self._values, ns=20 + 3 * len(problem.axes) ** 2
        )
        dynamics, actions, spans = model.dynamics, np.array(problem.choices), memory["value_range"]
        scene = Scene(dynamics, model.objective, live.grid, live.q, actions, self._laws, spans)

        def step_ns() -> float:
            return 300 + min(float(self._run["stride"]), 2) * dynamics.motion_ns() + model.cost_ns()

        self._advance = Job(_advance, runs, scene, ns=step_ns)

    def design(self) -> Work:
        """On the model's last fit. The law is published in one slice."""
        law, dims = named(self._laws, self._problem), len(self._problem.axes)
        law["linear.reach"][...] = 0.0
        if found := (yield from self._finder.find()):
            law["linear.goal"][:], law["linear.action"][:] = np.split(found.place, [dims])
            law["linear.gain"][:], law["linear.value"][:] = found.gain, found.value
            law["linear.least"][...] = found.cost
            law["linear.reach"][...] = (yield from self._reach(found)) if self._plans["count"] else 0.0
        self._live[:] = self._laws
        yield PAUSE

    def _reach(self, found: Lqr) -> Working[float]:
        problem, samples = self._problem, self._model.dataset.samples
        decay, count = problem.rho * problem.h * problem.hold, len(NEAR) + len(samples)
        stride = max(min(1 / (decay * HORIZON_STEPS), MODE_STEP / found.fastest), 1.0)
        steps = min(math.ceil(1 / (decay * stride)), HORIZON_STEPS)
        self._run["stride"], self._run["now"] = stride, -math.expm1(-decay * stride)
        dims = len(problem.axes)
        self._states[:count, :dims] = np.vstack([found.place[:dims] + self._near, samples["state"]])
        yield from self._rank(count)
        values = np.maximum(self._values[:count], 1e-300)
        order = values.argsort()
        yield PAUSE
        starts = order[np.unique(np.rint(np.linspace(0, 1, STARTS) ** 2 * (count - 1)).astype(int))]
        reach, lead, losses = 0.0, 0.0, 0
        for start, farther in zip(starts, [*values[starts[1:]], math.inf], strict=True):
            of_q = yield from self._cost(start, steps, is_linear=False)
            has_q_failed = self._run["end"] == End.FAILURE
            own = yield from self._cost(start, steps, is_linear=True)
            if reach and has_q_failed and self._run["end"] == End.FAILURE:
                # A start that nothing saves is no reason to leave the others that are as far out to Q.
                reach = reach if lead else math.sqrt(values[start] * farther)
                continue
            gain = (of_q - own) / (abs(of_q) + abs(own) + 1e-300)
            gain -= DOUBT * (self._run["left"] > 0 and not self._run["value"] < CLOSER * values[start])
            lead, losses = lead + gain, 0 if gain > 0 else losses + 1
            if lead > 0:
                reach, lead = math.sqrt(values[start] * farther), 0.0
            if losses == MOST_LOSSES:
                break
        return reach

    def _cost(self, start: int, steps: int, is_linear: bool) -> Working[float]:
        """Over that of staying at the goal."""
        run = self._run
        run["at"][:MAX_DIMS] = self._states[start]
        run["is_linear"], run["left"], run["total"], run["end"] = is_linear, 1.0, 0.0, End.NONE
        for amount in self._advance(steps):
            yield amount
            if not run["left"]:
                break
        return float(run["total"] + (run["left"] and run["left"] * run["rest"]) - self._laws["least"][0])
