"""The plant as the model has it, and the policy that has no memory, for kernels that run one on the other."""

from typing import NamedTuple

from cqctl.jit import kernel
from cqctl.learning.algebra import copy
from cqctl.learning.arrays import Boxed, Floats
from cqctl.learning.grid.regular import locate
from cqctl.learning.model.dynamics import Dynamics, linearise
from cqctl.learning.objective import Objective
from cqctl.learning.policy.greedy import greedy


class Scene(NamedTuple):
    dynamics: Dynamics
    objective: Objective
    grids: Boxed
    q: Floats
    actions: Floats  # of Q's columns
    laws: Boxed  # the linear one
    spans: Boxed  # of the values


@kernel
def ask_q(scene: Scene, at: Floats, action: Floats | None) -> float:
    """V at a state. `action` gets the greedy one."""
    locate(scene.grids[0], at)
    best, value = greedy(scene.grids[0], scene.q)
    if action is not None:
        copy(action, scene.actions[best])
    return value


@kernel
def advance(dynamics: Dynamics, at: Floats, stride: float, middle: Floats, after: Floats) -> None:
    """Hold the action of `at` for so many decisions, by the midpoint rule: as a sample averages them."""
    copy(middle, at)
    if stride > 1:
        linearise(dynamics, at, after, None)
        for axis in range(dynamics.dims):
            middle[axis] += (stride - 1) / 2 * (after[axis] - at[axis])
    linearise(dynamics, middle, after, None)
    copy(after[dynamics.dims :], at[dynamics.dims :])
    for axis in range(dynamics.dims):
        after[axis] = at[axis] + stride * (after[axis] - middle[axis])
