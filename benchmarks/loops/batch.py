"""Åström and Hägglund's test batch of transfer functions, and a resonance."""

import functools

import numpy as np
from scipy.optimize import least_squares

from benchmarks.loops.conventional import Gains, amigo, simc
from benchmarks.loops.loop import Channel, Loop, random_setpoints, steps
from cqctl_sim.settings import Setup
from cqctl_sim.simulation import simulate

TICKS = 50  # in T, the sum of the lags and the dead time
MIDDLE = 50.0  # the action and the output at the start
SETPOINTS, LOADS = (50, 70, 70, 40, 40, 45), (0, 0, -15, -15, 5, 5)  # each lasts 6 T
# An integrator has no sum of lags. With this T, an action of 1 moves its output by 1 in T.
INTEGRATOR_T = 4.0

CONFIG = """
[parameters]
setpoint = {{ field = "sp" }}
[state.y]
range = [0, 100]
[action.u]
range = [0, 100]
safe = 0
[objective]
rho = {rho}
cost = "abs(y - setpoint)"
"""


def lags(*times):
    return functools.reduce(np.polymul, ([time, 1.0] for time in times))


def transfer_functions():
    """Each one's name, numerator, denominator and dead time."""
    times = (0.02, 0.05, 0.1, 0.2, 0.3, 0.5, 0.7, 1, 1.3, 1.5, 2, 4, 6, 8, 10, 20, 50, 100, 200, 500, 1000)
    delays, tenths = (0.01, 0.02, 0.05, 0.1, 0.3, 0.5, 0.7, 0.9, 1), [n / 10 for n in range(1, 12)]
    yield from ((f"P1_T={t:g}", [1], lags(t), 1) for t in times)
    yield from ((f"P2_T={t:g}", [1], lags(t, t), 1) for t in (0.01, *times[:-1]))
    yield from (
        (f"P3_T={t:g}", [1], lags(1, t, t), 0) for t in (0.005, 0.01, 0.02, 0.05, 0.1, 0.2, 0.5, 2, 5, 10)
    )
    yield from ((f"P4_n={n}", [1], lags(*[1] * n), 0) for n in range(3, 9))
    yield from ((f"P5_a={a:g}", [1], lags(1, a, a**2, a**3), 0) for a in tenths[:9])
    yield from ((f"P6_L={d:g}", [1 / INTEGRATOR_T], [1 - d, 1, 0], d) for d in delays)
    yield from ((f"P7_T={t}_L={d:g}", [1], lags(t, 1 - d), d) for t in (1, 2, 5, 10) for d in delays)
    yield from ((f"P8_a={a:g}", [-a, 1], lags(1, 1, 1), 0) for a in tenths)
    yield from ((f"P9_T={t:g}", [1], np.polymul([1, 1], [t**2, 1.4 * t, 1]), 0) for t in tenths[:10])
    yield "resonant", [1], np.polymul([1, 1], [1, 0.3, 1]), 0.2


def fitted_pids(physics, h):
    """From a lag and a dead time that are fitted to a step response without noise."""
    simulation, response = simulate(Setup(plant="linear", physics=physics)), []
    simulation.apply({"u": MIDDLE + 1})
    for _ in range(8 * TICKS):
        response.append(simulation.truth()["y"] - MIDDLE)
        simulation.advance(h)
    times = h * np.arange(len(response))

    def residuals(model):
        return -np.expm1(-(times - model[0]).clip(0) / model[1]) - response

    dead_time, lag = least_squares(residuals, [h * TICKS / 4, h * TICKS / 2], bounds=(h / 1000, np.inf)).x
    model = 1.0, float(lag), float(dead_time) + h / 2  # holding an action delays it by half a tick
    return {"SIMC": [simc(*model, bias=MIDDLE)], "AMIGO": [amigo(*model, bias=MIDDLE)]}


def integrator_pids(physics, h):
    """The same rules in their limits for an endless lag. SIMC counts half of the other lag as dead time."""
    (slope,), lag, dead_time = physics["numerator"], physics["denominator"][0], physics["dead_time"] + h / 2
    half, whole = dead_time + lag / 2, dead_time + lag
    pi, kp = 1 / (2 * slope * half), 0.45 / (slope * whole)
    return {
        "SIMC": [Gains(pi, pi / (8 * half), bias=MIDDLE)],
        "AMIGO": [Gains(kp, kp / (8 * whole), kp * whole / 2, whole / 10, MIDDLE)],
    }


def linear_loop(name, numerator, denominator, dead_time):
    integrates = denominator[-1] == 0
    span = INTEGRATOR_T if integrates else float(denominator[-2] + dead_time)
    h, times = span / TICKS, [6 * span * n for n in range(7)]
    physics = {
        "numerator": [float(value) for value in numerator],
        "denominator": [float(value) for value in denominator],
        "dead_time": h * round(dead_time / h) if name in CHOSEN else dead_time,
        "u0": MIDDLE,
        "y0": MIDDLE,
    }
    # A load moves the output as far as before, whatever the actuator's gain.
    mismatches = {
        f"gain_{gain}": {"physics": {"gain": gain}, "loads": {"u": steps(times, np.divide(LOADS, gain))}}
        for gain in (0.7, 1.3)
    }
    if dead_time:
        mismatches["dead_time_1.2"] = {"physics": {"dead_time": 1.2 * physics["dead_time"]}}
    return Loop(
        name,
        h,
        CONFIG.format(rho=0.3 / span),
        {"plant": "linear", "physics": physics, "imperfections": {"noise": {"y": 0.1}}},
        (Channel("y", "y", "u"),),
        learn_s=12 * span,
        learning=random_setpoints(3 * span, 30, 70),
        test={"fields": {"sp": steps(times, SETPOINTS)}, "loads": {"u": steps(times, LOADS)}},
        edges=tuple(times[1:]),
        pids=functools.cache(lambda: (integrator_pids if integrates else fitted_pids)(physics, h)),
        mismatches=mismatches,
    )


# The defaults are chosen on these, whose dead times are rounded to whole ticks. Those of the rest are not.
CHOSEN = (
    *("P1_T=0.3", "P1_T=2", "P1_T=10", "P2_T=1", "P2_T=6", "P3_T=0.1", "P3_T=2", "P4_n=4", "P4_n=8"),
    *("P5_a=0.4", "P7_T=5_L=0.3", "P8_a=0.5", "P9_T=0.5", "resonant"),
)
LINEAR = {plant[0]: linear_loop(*plant) for plant in transfer_functions()}
