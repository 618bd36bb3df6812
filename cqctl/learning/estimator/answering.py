"""Tells from the load estimate whether the plant still answers its actuator.

It does not while an action is at its limit, the load is far from the usual one and against it, and the two
together make no headway. A load that can be overcome leaves some,
and a goal out of reach has the usual load.
"""

import math

import numpy as np

from cqctl.jit import inlined, kernel
from cqctl.learning.arrays import Boxed, Floats, Record
from cqctl.learning.model.response import bend

# In the action's range.
AT_LIMIT = 0.05
FROM_SAFE = 0.25  # a limit nearer the safe value is a rest, not an effort
HEADWAY = 0.02
SHORTFALL = 0.5  # of the action's distance from its safe value: what the unusual load must cancel
STILL = 0.01  # halves of the state's range, beside six times the noise

SUSPICION = np.dtype(  # of one action
    [
        ("state", "i8"),  # the response in which it has most effect; -1 if it has none
        ("low", "f8"),
        ("high", "f8"),
        ("safe", "f8"),
        ("patience", "f8"),  # steps in a window
        ("steps", "f8"),  # for which the suspicion has stood; 0 if there is none
        ("window", "f8"),  # steps in the sums
        ("shortfall", "f8"),
        ("headway", "f8"),
        ("y", "f8"),  # halfway through the window
        ("reversal", "f8"),  # the action that is telling a wall from a dead drive; else NaN
        ("wall", "f8"),  # y at which one was found; else NaN
    ]
)


@inlined
def clear(suspicion: Record) -> None:
    suspicion.steps = suspicion.window = suspicion.shortfall = suspicion.headway = 0.0
    suspicion.reversal = math.nan


def forget(suspicions: Boxed) -> None:
    suspicions[["steps", "window", "shortfall", "headway"]] = 0.0
    suspicions[["reversal", "wall"]] = math.nan


@kernel
def balance(response: Record, x: Floats, actions: Floats, action: int) -> tuple[float, float]:
    """The unusual load, and the sum of all that drives the state. Both are in ranges of this action."""
    last, points = response.order - 1, response.action_curves[action].points
    net = x[last + 1] - response.a[last] * x[0]
    for other in range(response.actions):
        net += response.b[other, last] * bend(response.action_curves[other], actions[other])
    whole = response.b[action, last] * (points[-1] - points[0])
    return (x[last + 1] - response.usual_load) / whole, net / whole


@kernel
def is_dead(
    suspicion: Record, response: Record, y: float, u: float, forces: tuple[float, float], may_reverse: bool
) -> bool:
    """After a step in which the action was u. `forces` is its `balance`."""
    still, width = (STILL + 6 * response.noise) * response.curve.half, suspicion.high - suspicion.low
    if not math.isnan(suspicion.reversal):
        suspicion.steps, suspicion.window = suspicion.steps + 1, suspicion.window + 1
        if abs(y - suspicion.y) > still or not may_reverse:
            suspicion.wall = suspicion.y
            clear(suspicion)
        return bool(suspicion.window > suspicion.patience)
    side = 1.0 if u > suspicion.safe else -1.0
    is_at_limit = min(u - suspicion.low, suspicion.high - u) < AT_LIMIT * width
    is_effort = is_at_limit and abs(u - suspicion.safe) > FROM_SAFE * width
    cancelled = -forces[0] * width / (u - suspicion.safe)
    is_unusual = suspicion.steps > 0 or cancelled > SHORTFALL
    if not (is_effort and is_unusual) or abs(y - suspicion.wall) < still:
        clear(suspicion)
        return False
    suspicion.y = y if suspicion.window <= suspicion.patience / 2 and not math.isnan(y) else suspicion.y
    suspicion.steps, suspicion.window = suspicion.steps + 1, suspicion.window + 1
    suspicion.shortfall += cancelled
    suspicion.headway += side * forces[1]
    if suspicion.window < suspicion.patience:
        return False
    is_short = suspicion.shortfall > SHORTFALL * suspicion.window
    is_stalled = suspicion.headway < HEADWAY * suspicion.window
    suspicion.window = suspicion.shortfall = suspicion.headway = 0.0
    if not (is_short and is_stalled):
        suspicion.steps *= is_short
        return False
    # A drive that can also pull may be standing at a wall, which pulling would show.
    opposite = suspicion.low if side > 0 else suspicion.high
    if abs(opposite - suspicion.safe) < FROM_SAFE * width or abs(y - suspicion.y) > still:
        return True
    suspicion.reversal = (suspicion.safe + opposite) / 2
    return False
