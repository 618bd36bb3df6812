"""A planned trajectory, and the feedback that keeps the plant on it. Times are in ticks."""

import numpy as np

from cqctl.jit import inlined, kernel
from cqctl.learning.arrays import Boxed, Floats, Record
from cqctl.learning.grid.regular import difference
from cqctl.learning.policy import linear
from cqctl.learning.scope import MAX_ACTIONS
from cqctl.learning.sizing import MAX_DIMS

MOST_STEPS = 100
WIDTH = MAX_DIMS + MAX_ACTIONS
NEAR = 0.1  # of a state's range: this far from the plan, its feedback no longer holds
CORE = 0.05  # of each range, about the goal. Farther out the law may beat Q, but would spoil a path.

LIVE, BEST, TRIAL = range(3)  # the paths: the one that the tick follows, and two in the making
AT_GOAL, ASTRAY, ON_PATH = range(3)  # where the state is

PATH = np.dtype(
    [
        ("began", "f8"),
        ("ticks", "f8"),  # of a step
        ("steps", "i8"),
        ("end", "i8"),
        ("cost", "f8"),  # discounted, with V at the last state
        ("place", "f8", (MOST_STEPS + 1, WIDTH)),  # the state, and the action that is held from there
        ("middle", "f8", (MOST_STEPS, WIDTH)),  # where each step's motion was taken
        ("shift", "f8", (MOST_STEPS, MAX_ACTIONS)),  # of the action, towards a cheaper path
        ("gain", "f8", (MOST_STEPS, MAX_ACTIONS, MAX_DIMS)),
    ]
)


@inlined
def step_at(path: Record, tick: float) -> int:
    """-1 if the path does not cover it."""
    phase = (tick - path.began) / path.ticks + 1e-9
    return int(phase) if 0 <= phase < path.steps else -1


@kernel
def track(
    path: Record, law: Record, grid: Record, tick: float, state: Floats, shifted: float, out: Floats
) -> float:
    """The action at a tick that the path covers. Returns how far the state is from it, in ranges."""
    step, farthest = step_at(path, tick), 0.0
    here, then = path.place[step], path.place[step + 1]
    share = (tick - path.began) / path.ticks - step
    for action in range(len(out)):
        out[action] = here[grid.dims + action] + shifted * path.shift[step, action]
    for axis in range(grid.dims):
        error = difference(grid, axis, state[axis], here[axis] + share * (then[axis] - here[axis]))
        farthest = max(farthest, abs(error) / grid.span[axis])
        for action in range(len(out)):
            out[action] += path.gain[step, action, axis] * error
    for action in range(len(out)):
        out[action] = min(max(out[action], law.low[action]), law.high[action])
    return farthest


@kernel
def steer(paths: Boxed, laws: Boxed, grids: Boxed, state: Floats, out: Floats, tick: float) -> int:
    """Where the state is. On the path, `out` has the action."""
    path, law, grid = paths[LIVE], laws[0], grids[0]
    farthest = 0.0
    for axis in range(grid.dims):
        farthest = max(farthest, abs(difference(grid, axis, state[axis], law.goal[axis])) / grid.span[axis])
    if law.reach == np.inf or (farthest < CORE and linear.acts(law, grid, state, out)):
        return AT_GOAL
    is_near = step_at(path, tick) >= 0 and track(path, law, grid, tick, state, 0.0, out) < NEAR
    return ON_PATH if is_near else ASTRAY
