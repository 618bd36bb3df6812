"""The plants' equations. Each kernel is a `Motion`, named as its plant is; `p` is a record of the physics."""

import math
from typing import Any

from cqctl.jit import inlined, kernel
from cqctl_sim.mechanics import State, Terms, Track, move, substeps, wrap
from cqctl_sim.plant import Array

CENTRE = 0.375  # both coordinates of the oscillator's equilibrium, v
L_CORNERS = ((0.25, 0.25), (0.75, 0.25), (0.75, 0.5), (0.5, 0.5), (0.5, 0.75), (0.25, 0.75))


@kernel
def oscillator(rows: Array, actions: Array, physics: Any, dt: float) -> None:
    frequency = physics[0].frequency
    for i in range(len(rows)):
        # With z = (y1 - v1) + i (y2 - v2), Pareigis's (38) is z' = λz.
        eigenvalue = complex(actions[i, 0], -frequency)
        steps = substeps(dt, 4 * (abs(eigenvalue.real) + frequency))
        growth = eigenvalue * (dt / max(steps, 1))
        to_midpoint = 1 / (1 - growth / 2)  # solves the implicit midpoint rule (43)
        z = complex(rows[i, 0] - CENTRE, rows[i, 1] - CENTRE)
        for _ in range(steps):
            z = _project(z + growth * _project(z * to_midpoint))
        y1, y2 = z.real + CENTRE, z.imag + CENTRE
        distance = _distance_from_l(y1, y2)
        rows[i, 0], rows[i, 1], rows[i, 2], rows[i, 3] = y1, y2, distance, math.sqrt(distance)  # (41)


@inlined
def _project(z: complex) -> complex:
    """Into the unit square, so that a path slides along its boundary: (39) and (40)."""
    return complex(min(max(z.real, -CENTRE), 1 - CENTRE), min(max(z.imag, -CENTRE), 1 - CENTRE))


@inlined
def _distance_from_l(y1: float, y2: float) -> float:
    nearest = math.inf
    a1, a2 = L_CORNERS[-1]
    for b1, b2 in L_CORNERS:
        # Each edge lies along an axis, so clipping gives its nearest point.
        d1 = y1 - min(max(y1, min(a1, b1)), max(a1, b1))
        d2 = y2 - min(max(y2, min(a2, b2)), max(a2, b2))
        nearest = min(nearest, d1 * d1 + d2 * d2)
        a1, a2 = b1, b2
    return math.sqrt(nearest)


@kernel
def pendulum(rows: Array, actions: Array, physics: Any, dt: float) -> None:
    p = physics[0]
    rate = math.sqrt(1.5 * p.gravity / p.length) + 3 * p.damping / (p.mass * p.length**2)
    track = Track(p.dry_friction, low=-math.inf, high=math.inf, kink=math.inf)
    for i in range(len(rows)):
        x = move(_pendulum, (rows[i, 0], rows[i, 1], 0.0, 0.0), actions[i, 0], p, track, dt, rate)
        rows[i, 0], rows[i, 1] = wrap(x[0]), x[1]


@inlined
def _pendulum(x: State, torque: float, p: Any) -> Terms:
    angle, speed, _, _ = x
    weight = p.mass * p.gravity * p.length / 2 * math.sin(angle)
    return p.mass * p.length**2 / 3, 0.0, 1.0, torque + weight - p.damping * speed, 0.0


@kernel
def cartpole(rows: Array, actions: Array, physics: Any, dt: float) -> None:
    p = physics[0]
    rate = math.sqrt(6 * p.gravity / p.length) + p.damping / p.cart_mass
    track = Track(p.dry_friction, low=-p.wall, high=p.wall, kink=math.inf)
    for i in range(len(rows)):
        x = (rows[i, 0], rows[i, 1], rows[i, 2], rows[i, 3])
        x = move(_cartpole, x, actions[i, 0], p, track, dt, rate)
        rows[i, 0], rows[i, 1], rows[i, 2], rows[i, 3] = x[0], x[1], wrap(x[2]), x[3]


@inlined
def _cartpole(x: State, force: float, p: Any) -> Terms:
    _, velocity, angle, speed = x
    moment = p.pole_mass * p.length / 2
    lean = moment * math.sin(angle)
    return (
        p.cart_mass + p.pole_mass,
        moment * math.cos(angle),
        p.pole_mass * p.length**2 / 3,
        force - p.damping * velocity + lean * speed**2,
        lean * p.gravity,
    )


@kernel
def car(rows: Array, actions: Array, physics: Any, dt: float) -> None:
    p = physics[0]
    rate = math.sqrt(10 * p.gravity)  # the curvature is below 10
    track = Track(p.dry_friction, low=-p.wall, high=math.inf, kink=0.0)
    for i in range(len(rows)):
        x = move(_car, (rows[i, 0], rows[i, 1], 0.0, 0.0), actions[i, 0], p, track, dt, rate)
        rows[i, 0], rows[i, 1] = x[0], x[1]


@inlined
def _car(x: State, force: float, p: Any) -> Terms:
    position, speed, _, _ = x
    if position < 0:  # the height is p² + p
        slope, curvature = 2 * position + 1, 2.0
    else:  # p / √(1 + 5p²)
        inverse = 1 / (1 + 5 * position**2)
        slope = inverse * math.sqrt(inverse)
        curvature = -15 * position * slope * inverse
    return p.mass * (1 + slope**2), 0.0, 1.0, force - p.mass * slope * (p.gravity + curvature * speed**2), 0.0


@kernel
def heater(rows: Array, actions: Array, physics: Any, dt: float) -> None:
    """Two first-order lags in series, solved exactly."""
    p = physics[0]
    element_decay, load_decay = math.exp(-dt / p.time_constant), math.exp(-dt / p.lag)
    # The difference of the two decays over that of their rates, in a form that holds for equal rates too.
    gap = dt * abs(1 / p.lag - 1 / p.time_constant)
    carried = dt / p.lag * max(element_decay, load_decay) * (-math.expm1(-gap) / gap if gap else 1.0)
    for i in range(len(rows)):
        final = p.ambient + p.gain * min(max(actions[i, 0], 0.0), 100.0)
        load, element = rows[i, 0] - final, rows[i, 1] - final
        rows[i, 0] = final + load * load_decay + element * carried
        rows[i, 1] = final + element * element_decay
