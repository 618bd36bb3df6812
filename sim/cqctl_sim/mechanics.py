"""Motion of one or two coupled coordinates, the first of which may meet dry friction and walls."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

from cqctl.jit import inlined

State = tuple[float, float, float, float]  # q1, v1, q2, v2
Terms = tuple[float, float, float, float, float]  # m11, m12, m22, f1, f2 of M(q) v' = f(q, v, u)
Equations = Callable[[State, float, Any], Terms]  # of the state, the action and the physics


LONGEST_STEP = 0.01  # s
SHORTEST_STEP = 1e-5  # s; absurd parameters give a sample that is not finite, rather than an endless tick
STEPS_PER_RADIAN = 10
PIECES = 32  # a jump in the forces costs the method its order, so a step with one is taken again in pieces


class Track(NamedTuple):
    """What the first coordinate meets."""

    friction: float
    low: float  # the walls
    high: float
    kink: float  # where the equations jump, if not infinite


@inlined
def substeps(dt: float, rate: float) -> int:
    """How many steps cover `dt`, for a plant whose fastest motion has `rate` in 1/s."""
    step = min(max(1 / (STEPS_PER_RADIAN * rate), SHORTEST_STEP), LONGEST_STEP)
    return math.ceil(dt / step - 1e-9)


@inlined
def move(equations: Equations, x: State, u: float, p: Any, track: Track, dt: float, rate: float) -> State:
    steps = substeps(dt, rate)
    x = (min(max(x[0], track.low), track.high), x[1], x[2], x[3])
    for _ in range(steps):
        after, jumped = _step(equations, x, u, p, track, dt / steps)
        if jumped:
            after = x
            for _ in range(PIECES):
                after, _jumped = _step(equations, after, u, p, track, dt / steps / PIECES)
        x = after
    return x


@inlined
def _step(equations: Equations, x: State, u: float, p: Any, track: Track, dt: float) -> tuple[State, bool]:
    """One Runge-Kutta step, and whether the forces jumped in it."""
    friction, low, high, kink = track
    terms = equations(x, u, p)
    _, m12, m22, f1, f2 = terms
    push = f1 - m12 * f2 / m22  # what it takes to keep the first coordinate still
    blocked = (x[0] <= low and push < 0) or (x[0] >= high and push > 0)
    held = x[1] == 0 and (blocked or abs(push) < friction)
    drag = math.copysign(friction, push if x[1] == 0 else x[1])

    k1 = _slope(terms, x, drag, held)
    x2 = plus(x, k1, dt / 2)
    k2 = _slope(equations(x2, u, p), x2, drag, held)
    x3 = plus(x, k2, dt / 2)
    k3 = _slope(equations(x3, u, p), x3, drag, held)
    x4 = plus(x, k3, dt)
    k4 = _slope(equations(x4, u, p), x4, drag, held)
    q1, v1, q2, v2 = plus(x, plus(plus(k1, k4, 1.0), plus(k2, k3, 1.0), 2.0), dt / 6)

    if q1 < low or q1 > high or v1 * drag < 0:
        # The blow acts on the first coordinate alone, so the second keeps its momentum.
        return (min(max(q1, low), high), 0.0, q2, v2 + v1 * m12 / m22), True
    return (q1, v1, q2, v2), (x[0] < kink) != (q1 < kink)


@inlined
def _slope(terms: Terms, x: State, drag: float, held: bool) -> State:
    m11, m12, m22, f1, f2 = terms
    a1 = 0.0 if held else (m22 * (f1 - drag) - m12 * f2) / (m11 * m22 - m12 * m12)
    return x[1], a1, x[3], (f2 - m12 * a1) / m22


@inlined
def plus(x: State, y: State, times: float) -> State:
    return x[0] + times * y[0], x[1] + times * y[1], x[2] + times * y[2], x[3] + times * y[3]


@inlined
def wrap(angle: float) -> float:
    return angle if abs(angle) <= math.pi else (angle + math.pi) % math.tau - math.pi
