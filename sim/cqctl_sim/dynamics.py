"""The plants' equations. Each kernel is a `Motion`, named as its plant is; `p` is a record of the physics."""

import math
from typing import Any

from cqctl.jit import inlined, kernel
from cqctl_sim.mechanics import SHORTEST_STEP, State, Terms, Track, move, substeps, wrap
from cqctl_sim.plant import Array

CENTRE = 0.375  # both coordinates of the oscillator's equilibrium, v
L_CORNERS = ((0.25, 0.25), (0.75, 0.25), (0.75, 0.5), (0.5, 0.5), (0.5, 0.75), (0.25, 0.75))
DRIFT_RATE = 1 / 800  # rad/s, of the furnace's supply
TANK_AREAS, OUTLET_AREAS = (28.0, 32.0, 28.0, 32.0), (0.071, 0.057, 0.071, 0.057)  # cm²
TANK_HEIGHT, GRAVITY = 20.0, 981.0  # cm, cm/s²
PUMP_GAINS = (3.33, 3.35)  # cm³/s for each volt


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
    p = physics[0]
    decays = _two_lags(p.time_constant, p.lag, dt)
    for i in range(len(rows)):
        _settle(rows[i], p.ambient + p.gain * min(max(actions[i, 0], 0.0), 100.0), decays)


@kernel
def hotend(rows: Array, actions: Array, physics: Any, dt: float) -> None:
    p = physics[0]
    decays = _two_lags(p.capacity / p.loss, 1 / p.responsiveness, dt)
    for i in range(len(rows)):
        _settle(rows[i], p.ambient + min(max(actions[i, 0], 0.0), p.rating) / p.loss, decays)


@inlined
def _two_lags(first: float, second: float, dt: float) -> tuple[float, float, float]:
    """Of two lags in series, exactly: what is left of each after `dt`, and of the first in the second."""
    first_decay, second_decay = math.exp(-dt / first), math.exp(-dt / second)
    # The difference of the two decays over that of their rates, in a form that holds for equal rates too.
    gap = dt * abs(1 / second - 1 / first)
    carried = dt / second * max(first_decay, second_decay) * (-math.expm1(-gap) / gap if gap else 1.0)
    return first_decay, second_decay, carried


@inlined
def _settle(row: Array, final: float, decays: tuple[float, float, float]) -> None:
    first_decay, second_decay, carried = decays
    second, first = row[0] - final, row[1] - final
    row[0], row[1] = final + second * second_decay + first * carried, final + first * first_decay


@kernel
def flow(rows: Array, actions: Array, physics: Any, dt: float) -> None:
    p = physics[0]
    for i in range(len(rows)):
        rows[i, 0] -= math.expm1(-dt / p.time_constant) * (max(p.gain * actions[i, 0], 0.0) - rows[i, 0])


@inlined
def _euler_steps(dt: float, longest: float) -> tuple[int, float]:
    """How many steps cover `dt`, and their length."""
    steps = math.ceil(dt / max(longest, SHORTEST_STEP) - 1e-9)
    return steps, dt / max(steps, 1)


@kernel
def servo(rows: Array, actions: Array, physics: Any, dt: float) -> None:
    p = physics[0]
    steps, step = _euler_steps(dt, min(0.0005, p.time_constant / 10))
    rise = -math.expm1(-step / p.lag)
    for i in range(len(rows)):
        position, speed, current = rows[i, 0], rows[i, 1], rows[i, 2]
        for _ in range(steps):
            current += rise * (actions[i, 0] - current)
            torque = current - p.torque
            if speed == 0 and abs(torque) <= max(p.stiction, p.dry_friction):
                continue
            torque -= math.copysign(p.dry_friction, torque if speed == 0 else speed)
            after = speed + step * (p.gain * torque - speed) / p.time_constant
            speed = after if after * speed >= 0 else 0.0  # it must stop before it turns back
            position += step * speed
        rows[i, 0], rows[i, 1], rows[i, 2] = position, speed, current
        rows[i, 3] = position * p.counts / math.tau // 1


@kernel
def furnace(rows: Array, actions: Array, physics: Any, dt: float) -> None:
    p = physics[0]
    steps, step = _euler_steps(dt, min(p.sensor_lag, p.element_lag, p.time_constant) / 10)
    for i in range(len(rows)):
        sensor, charge, element, phase = rows[i, 0], rows[i, 1], rows[i, 2], rows[i, 3]
        for _ in range(steps):
            power = min(max(actions[i, 0], 0.0), 100.0) * (1 + p.drift * math.sin(phase))
            element += step * (power - element) / p.element_lag
            loss = charge - p.ambient + p.radiation * ((charge + 273) ** 4 - (p.ambient + 273) ** 4)
            charge += step * (p.gain * element - loss) / p.time_constant
            sensor += step * (charge - sensor) / p.sensor_lag
            phase += step * DRIFT_RATE
        rows[i, 0], rows[i, 1], rows[i, 2], rows[i, 3] = sensor, charge, element, phase


@kernel
def tanks(rows: Array, actions: Array, physics: Any, dt: float) -> None:
    p = physics[0]
    steps, step = _euler_steps(dt, min(0.5, p.lag / 4))
    for i in range(len(rows)):
        x = rows[i]
        for _ in range(steps):
            for pump in range(2):
                x[4 + pump] += step * (max(actions[i, pump], 0.0) - x[4 + pump]) / p.lag
            feed1, feed2 = PUMP_GAINS[0] * x[4], PUMP_GAINS[1] * x[5]
            out1, out2, out3, out4 = _drain(x, 0), _drain(x, 1), _drain(x, 2), _drain(x, 3)
            net = (
                p.split1 * feed1 + out3 - (1 + p.leak) * out1,
                p.split2 * feed2 + out4 - out2,
                (1 - p.split2) * feed2 - out3,
                (1 - p.split1) * feed1 - out4,
            )
            for tank in range(4):
                x[tank] = min(max(x[tank] + step * net[tank] / TANK_AREAS[tank], 0.0), TANK_HEIGHT)


@inlined
def _drain(levels: Array, tank: int) -> float:
    return OUTLET_AREAS[tank] * math.sqrt(2 * GRAVITY * max(levels[tank], 0.0))


@kernel
def linear(
    rows: Array, actions: Array, physics: Any, transition: Array, output: Array, before: Array
) -> None:
    """`Linear.motion` makes a `Motion` of this. Both matrices act on the state and the input together."""
    p, order = physics[0], len(output) - 1
    for i in range(len(rows)):
        for j in range(order):
            before[j] = rows[i, j]
        before[order] = p.gain * (actions[i, 0] - p.u0)
        y = p.y0 + output[order] * before[order]
        for j in range(order):
            rows[i, j] = 0.0
            for k in range(order + 1):
                rows[i, j] += transition[j, k] * before[k]
            y += output[j] * rows[i, j]
        rows[i, order] = y
