"""Only a parameter's own jump is no motion. The plant's is seen through any number of them."""

import numpy as np
import pytest

from tests.control.bench import Bench

ERROR = {"x": {"expr": "T - goal"}, "v": {"derivative_of": "x"}}
GOALS = {"the same": np.zeros(40), "a new one": np.random.default_rng(0).normal(size=40)}


def run(bench, goals, readings):
    for goal, reading in zip(goals, readings, strict=False):
        bench.controller.set_parameters({"goal": goal})
        bench.tick(T=reading)


@pytest.mark.parametrize("goals", GOALS.values(), ids=GOALS)
@pytest.mark.parametrize("source", ["x", "T"])
def test_a_trip_on_a_rate_fires_under_a_set_before_every_tick(goals, source):
    signal = ERROR | {"v": {"derivative_of": source}}
    bench = Bench(signal=signal, parameters={"goal": 0}, limits={"trip": "abs(v) > 5"})
    run(bench, goals, [0, 0, 0])
    assert bench.fault is None
    run(bench, goals[3:], [0.4])  # 20 a second
    assert "limits.trip" in bench.fault


def test_rates_of_rates_are_those_of_a_rig_whose_setpoint_stands_still():
    signal = ERROR | {"w": {"expr": "v + goal"}, "a": {"derivative_of": "w"}}
    still, moved = (Bench(signal=signal, parameters={"goal": 0}) for _ in range(2))
    for goal, reading in zip(GOALS["a new one"], np.sin(np.arange(40) / 3), strict=True):
        still.tick(T=reading)
        run(moved, [goal], [reading])
        assert moved.signal("x") == reading - goal
        assert [moved.signal(name) for name in "va"] == pytest.approx([still.signal(name) for name in "va"])


def test_a_jump_across_a_bad_sample_is_no_motion_and_the_glitch_trips_nothing():
    signal = ERROR | {"T": {"valid": [-5, 5]}}
    bench = Bench(signal=signal, parameters={"goal": 0}, limits={"trip": "abs(v) > 5"})
    run(bench, [0, 0, 3, 3], [0, 0.02, 999, 0.06])
    assert (bench.fault, bench.signal("v")) == (None, pytest.approx(1))


def test_a_sample_that_only_the_new_parameter_suits_is_good():
    signal = ERROR | {"x": {"expr": "sqrt(T - goal)"}}
    bench = Bench(signal=signal, parameters={"goal": 0})
    run(bench, [0, 0, -5], [1, 1, -1])
    assert (bench.controller.bad, bench.signal("x"), bench.signal("v")) == (None, 2, 0)


def test_a_moving_setpoint_does_not_hide_a_stuck_sensor():
    signal = {"x": {"expr": "T - goal", "stuck_after": 0.2}}
    stuck, sound = (Bench(signal=signal, parameters={"goal": 0}) for _ in range(2))
    stuck.agent.wish = sound.agent.wish = [1]
    run(stuck, GOALS["a new one"], [0.5] * 40)
    run(sound, np.arange(40), np.arange(40))  # it follows so well that the error never changes
    assert ("stuck" in stuck.fault, sound.fault) == (True, None)


def test_setting_the_present_value_costs_no_lesson_and_no_hold():
    left, told = (Bench(signal=ERROR, parameters={"goal": 0}, loop={"hold": 4}) for _ in range(2))
    for reading in np.arange(40) / 100:
        left.tick(T=reading)
        run(told, [0], [reading])
    assert left.lessons
    assert (told.agent.choices, told.lessons) == (10, left.lessons)
