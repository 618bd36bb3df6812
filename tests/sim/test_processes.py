"""The plants of everyday loops, transfer functions and schedules, against known answers."""

import json
import math
import subprocess

import numpy as np
import pytest
import zmq
from scipy import signal
from scipy.integrate import solve_ivp

from cqctl.config.drivers import resolve
from cqctl.errors import ConfigError
from cqctl_drivers.codecs.native import numbers
from cqctl_sim.processes import Furnace, HotEnd, Servo, Tanks
from cqctl_sim.settings import Setup
from cqctl_sim.simulation import simulate
from tests.support.process import CQCTL


def response(field, action, times, **keys):
    """The field at these times, under an action that is held from 0."""
    simulation, values = simulate(Setup(**keys)), []
    simulation.apply(dict.fromkeys(simulation.plant.safe, action))
    for dt in np.diff(times, prepend=0):
        simulation.advance(dt)
        values.append(simulation.sample()[field])
    return np.array(values)


def rise(times, start, lag):
    return 1 - np.exp(-np.maximum(np.subtract(times, start), 0) / lag)


@pytest.mark.parametrize(
    ("numerator", "denominator"),
    [
        ([2], [3, 1]),
        ([-0.5, 1], [1, 3, 3, 1]),
        ([1], [1, 0.3, 4]),
        ([1], [1, 1, 0]),
        ([1], [1, 0, 0]),
        ([3, 1], [1, 2]),
        ([1], [1, -0.5]),
    ],
)
def test_a_transfer_function_follows_scipy_after_its_dead_time(numerator, denominator):
    times = 0.1 * np.arange(60)
    expected = signal.step((numerator, denominator), T=times)[1]
    physics = {"numerator": numerator, "denominator": denominator, "dead_time": 0.37, "u0": 5, "y0": 20}
    found = response("y", 7, [0.36, *(0.37 + times[1:])], plant="linear", physics=physics)
    np.testing.assert_allclose(found, [20, *(20 + 2 * expected[1:])], rtol=1e-9)


@pytest.mark.parametrize("lag", [1e-5, 1, 1e5])
def test_many_lags_are_exact_in_any_unit_of_time(lag):
    physics = {"denominator": [math.comb(12, k) * lag ** (12 - k) for k in range(13)]}
    expected = 1 - math.exp(-10) * sum(10**k / math.factorial(k) for k in range(12))  # Erlang's
    assert response("y", 1, lag * np.arange(1, 11), plant="linear", physics=physics)[-1] == pytest.approx(
        expected
    )


def test_a_gain_and_a_dead_time_alone_are_a_plant():
    physics = {"numerator": 3, "denominator": [0, 2], "dead_time": 1}
    assert response("y", 4, [0.9, 1.1], plant="linear", physics=physics).tolist() == [0, 6]


def test_a_load_joins_the_action_after_the_delay_and_before_the_dead_time():
    times = np.arange(1, 30) * 0.7
    keys = {"loads": {"valve": [[5, -10], [12, 0]]}, "imperfections": {"delay": 0.4}}
    expected = 0.8 * (50 * rise(times, 1.9, 4) - 10 * rise(times, 6.5, 4) + 10 * rise(times, 13.5, 4))
    np.testing.assert_allclose(response("flow", 50, times, plant="flow", **keys), expected, atol=1e-9)


def test_a_field_steps_on_its_tick_however_the_time_has_rounded():
    simulation = simulate(Setup(plant="flow", fields={"sp": [[0, 1], [3000.3, 2]]}))
    for _ in range(10_000):
        simulation.advance(0.3)
    assert simulation.sample()["sp"] == 1
    simulation.advance(0.3)
    assert simulation.sample()["sp"] == 2


def test_a_reset_begins_every_schedule_again():
    keys = {"loads": {"u": [[1, 2]]}, "changes": {"gain": [[2, 3]]}, "fields": {"sp": [[0, 4], [1, 5]]}}
    simulation = simulate(Setup(plant="linear", physics={"denominator": [1, 0]}, **keys))
    for _ in range(2):
        assert simulation.sample()["sp"] == 4
        simulation.apply({"u": 1})
        simulation.advance(3)
        assert (simulation.sample()["y"], simulation.sample()["sp"]) == pytest.approx((1 + 3 + 9, 5))
        simulation.reset()


def furnace(t, x, power):
    sensor, charge, element = x
    radiated = 8e-10 * ((charge + 273) ** 4 - 298**4)
    supplied = power * (1 + 0.04 * math.sin(t / 800 + 1))
    return (charge - sensor) / 10, (6 * element - charge + 25 - radiated) / 900, (supplied - element) / 90


def tanks(_t, x, v1, v2):
    q = [0.071, 0.057, 0.071, 0.057] * np.sqrt(2 * 981 * x[:4])
    f1, f2 = 3.33 * x[4], 3.35 * x[5]
    net = np.array([0.7 * f1 + q[2] - 0.2 * q[0], 0.6 * f2 + q[3], 0.4 * f2, 0.3 * f1]) - q
    return *(net / [28, 32, 28, 32]), (v1 - x[4]) / 2, (v2 - x[5]) / 2


def hot_end(_t, x, power):
    return 0.0999 * (x[1] - x[0]), (power - 0.155 * (x[1] - 25)) / 22.311


def turning_servo(_t, x, volts):
    return x[1], (22 * (x[2] - 0.5 - 2) - x[1]) / 0.15, (volts - x[2]) / 0.002


@pytest.mark.parametrize(
    ("plant", "equations", "start", "action", "dt", "tolerance"),
    [
        (Furnace(), furnace, [25, 25, 0], [70], 2000, 1e-3),
        (Tanks(leak=0.2), tanks, [12, 13, 2, 1, 3, 3], [5.5, 1.5], 100, 1e-2),
        (HotEnd(), hot_end, [25, 25], [40], 50, 1e-6),
        (Servo(torque=2), turning_servo, [0, 5, 3], [9], 0.2, 1e-2),
    ],
)
def test_a_plant_follows_its_equations(plant, equations, start, action, dt, tolerance):
    exact = solve_ivp(equations, (0, dt), start, args=action, rtol=1e-9, atol=1e-9).y[:, -1]
    phase = [1.0] * (len(plant.starts) - len(start))
    found = plant.step([*start, *phase], action, dt)[: len(start)]
    np.testing.assert_allclose(found - start, exact - start, rtol=tolerance)


def test_the_servo_sticks_until_its_stiction_is_passed_and_counts_down_from_zero():
    assert response("position", 0.69, [1], plant="servo") == 0
    assert response("speed", -0.71, [3], plant="servo") == pytest.approx(-22 * 0.21)
    assert Servo().step([[-1e-4, 0, 0], [math.pi + 1e-4, 0, 0]], [0], 0.0)[:, 3].tolist() == [-1, 1024]


def test_the_tanks_neither_run_dry_nor_over():
    assert response("h1", -1, [1000], plant="tanks") == 0
    assert response("h1", 6, [1000], plant="tanks") == 20


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"physics": {"numerator": [1, 0, 0]}}, "driver.physics: the transfer function is improper"),
        (
            {"physics": {"denominator": [0, 0]}},
            "driver.physics.denominator: give coefficients that are not all 0",
        ),
        ({"physics": {"denominator": [1] * 14}}, "driver.physics.denominator should have at most 13"),
        ({"physics": {"denominator": [1e-12, 1]}}, r"driver.physics: the denominator has a pole at 1e\+12"),
        (
            {"physics": {"denominator": [1e-300, 1e300]}},
            "driver.physics.denominator: give coefficients that are 0, or",
        ),
        ({"physics": {"denominator": "s + 1"}}, r"driver.physics.denominator\[0\] should be a plain number"),
        ({"physics": {"dead_time": -1}}, "driver.physics.dead_time should be greater than or equal to 0"),
        ({"loads": {"v": [[0, 1]]}}, "driver.loads: the linear has no action v; choose from u"),
        ({"loads": {"u": [60, 1]}}, "driver.loads.u: give pairs of seconds and a value"),
        ({"loads": {"u": []}}, "driver.loads.u should have at least 1"),
        ({"loads": {"u": [[2, 1], [1, 0]]}}, "driver.loads.u: the times should rise"),
        (
            {"changes": {"dead_time": [[1, 1]]}},
            "driver.changes: the linear cannot change dead_time; choose from",
        ),
        ({"changes": {"process_noise": [[1, -1]]}}, "driver.changes.process_noise should be greater"),
        ({"fields": {"y": [[0, 1]]}}, "driver.fields: the linear sends y itself"),
        ({"fields": {"a b": [[0, 1]]}}, "driver.fields: 'a b' is no name"),
        ({"fields": {"sp": [[5, 1]]}}, "driver.fields: sp needs a value from the start"),
    ],
)
def test_a_mistake_is_named(keys, message):
    with pytest.raises(ConfigError, match=message):
        resolve({"kind": "sim", "plant": "linear", **keys}, None)


def test_a_served_transfer_function_has_its_schedules(tmp_path):
    options = "--physics denominator=2,1 --physics dead_time=1"
    options += " --loads u=0:1 --changes gain=1:3 --fields sp=0:30,2:45"
    command = [CQCTL, "sim", "serve", "linear", "--lockstep", "--zmq", "tcp://127.0.0.1:*", "--json"]
    with subprocess.Popen([*command, *options.split()], stdout=subprocess.PIPE) as server:
        try:
            served = json.loads(server.stdout.readline())
            with zmq.Context() as context, context.socket(zmq.DEALER) as dealer:
                dealer.linger, dealer.rcvtimeo = 0, 20_000
                dealer.connect(served["endpoint"])
                dealer.send(b"step 1 3 u=4")
                sample = numbers(dealer.recv().decode().split()[3:])
        finally:
            server.terminate()
    assert "sp" in served["fields"]
    assert (sample["y"], sample["sp"]) == pytest.approx((15 * rise(3, 1, 2), 45))
