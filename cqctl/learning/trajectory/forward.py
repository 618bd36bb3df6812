"""A path's forward pass: run its actions and feedback on the model, and add up the cost."""

import numpy as np

from cqctl.jit import inlined, kernel
from cqctl.learning.algebra import assign, copy
from cqctl.learning.arrays import Boxed, Floats
from cqctl.learning.grid.regular import is_periodic
from cqctl.learning.model.dynamics import cost_at
from cqctl.learning.objective import ending, has
from cqctl.learning.plan.scene import Scene, advance, ask_q
from cqctl.learning.policy import linear
from cqctl.learning.problem import End
from cqctl.learning.trajectory.path import TRIAL, WIDTH, step_at, track
from cqctl.learning.value_range import end_value, within

DEAR = 0.02  # of a range: so far outside it, where the model is a guess, costs as much as the dearest state

ROLL = np.dtype(
    [
        ("source", "i8"),  # the path to follow; with none, or past its end, the law and Q act
        ("shifted", "f8"),  # the share of its shifts to take
        ("stride", "f8"),  # decisions a step
        ("now", "f8"),  # 1 - γ for a step
        ("left", "f8"),  # the discount so far
        ("after", "f8", WIDTH),
    ]
)


@kernel
def stage_cost(scene: Scene, at: Floats, now: float) -> float:
    """Of a step that arrives at this state under this action."""
    grid, span = scene.grids[0], scene.spans[0]
    rate = within(span, cost_at(scene.dynamics, scene.objective, grid, at))
    for axis in range(grid.dims):
        beyond = abs((at[axis] - grid.low[axis]) / grid.span[axis] - 0.5) - 0.5
        if beyond > 0 and not is_periodic(grid, axis):
            rate += (span.high - span.low) * (beyond / DEAR) ** 2
    # A cheapest path would graze a limit. V is above any cost of going on wherever Q could not turn back.
    doom = ask_q(scene, at, None) - span.high if has(scene.objective, End.FAILURE.value) else 0.0
    return float(now * rate + max(doom, 0.0))


@inlined
def value_of_law(scene: Scene, at: Floats) -> float:
    law = scene.laws[0]
    return float(law.least + linear.quadratic_value(law, scene.grids[0], at)) if law.reach > 0 else np.inf


@kernel
def roll_out(scene: Scene, rolls: Boxed, paths: Boxed, start: int, stop: int) -> None:
    """Into the trial path, which has its first state, its times and the steps that it is to have."""
    roll, path, grid, law = rolls[0], paths[TRIAL], scene.grids[0], scene.laws[0]
    source, dims, width = paths[roll.source], grid.dims, scene.dynamics.width
    after = roll.after[:width]
    for step in range(start, min(stop, path.steps)):
        at, tick = path.place[step, :width], path.began + step * path.ticks
        followed = step_at(source, tick) if roll.source != TRIAL else -1
        if followed >= 0:
            track(source, law, grid, tick, at, roll.shifted, at[dims:])
            for action in range(width - dims):
                copy(path.gain[step, action], source.gain[followed, action])
        elif not linear.acts(law, grid, at, at[dims:]):
            ask_q(scene, at, at[dims:])
        assign(path.shift[step], 0.0)
        advance(scene.dynamics, at, roll.stride, path.middle[step, :width], after)
        copy(path.place[step + 1], after)
        path.cost += roll.left * stage_cost(scene, after, roll.now)
        roll.left *= 1 - roll.now
        path.end = ending(grid, scene.objective)
        if path.end != End.NONE:
            path.steps, path.cost = step + 1, path.cost + roll.left * end_value(scene.spans[0], path.end)
            return
        if step + 1 == path.steps:  # each value errs upwards where the other holds
            path.cost += roll.left * min(ask_q(scene, after, None), value_of_law(scene, after))
