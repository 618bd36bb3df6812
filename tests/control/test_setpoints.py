"""Parameters that come with the samples or follow a profile."""

import math

import numpy as np
import pytest

from cqctl.control.cache_warmer import CacheWarmer
from cqctl.control.modes import Mode
from cqctl.control.profiles import ProfileClock
from cqctl.driver import Drop
from cqctl.learning.problem import Profile
from tests.control.bench import SILENCE, Bench

FIELD = {"field": "sp", "range": [-5, 5]}
RAMP = {"profile": [[0, 0], [2, 1]]}  # 0.01 a tick
COST = {"cost": "abs(x - goal)"}


def bench_with(goal, mode="learn", **changes):
    return Bench(mode, parameters={"gain": 2, "goal": goal}, **{"objective": COST} | changes)


def goals(bench, count, sample=None, **fields):
    """In hundredths."""
    seen = []
    for _ in range(count):
        bench.tick(sample, **{"x": 0} | fields)
        seen.append(round(100 * bench.controller.parameters["goal"], 6))
    return seen


@pytest.mark.parametrize("repeat", [False, True])
def test_a_profile_is_its_points_joined_by_ramps(repeat):
    rng = np.random.default_rng(0)
    times, values = np.append(0, rng.uniform(0.01, 3, 30).cumsum()), rng.normal(size=31)
    clock, skips = ProfileClock(Profile(tuple(times), tuple(values), repeat), 0.1), rng.integers(0, 5, 900)
    at = 0.1 * skips.cumsum()
    expected = np.interp(at % times[-1] if repeat else at, times, values)
    assert [clock.advance(int(ticks)) for ticks in skips] == pytest.approx(expected)


def test_a_step_comes_at_its_tick_in_every_round():
    clock = ProfileClock(Profile((0, 0.9, 0.9, 2.1), (0, 0, 1, 1), True), 0.3)  # 3 x 0.3 < 0.9
    assert [clock.advance(1) for _ in range(7000)] == [0, 0, 1, 1, 1, 1, 0] * 1000


@pytest.mark.parametrize("goal", [FIELD, {"profile": [[0, 0], [0.04, 0], [0.04, 1], [9, 1]]}])
def test_a_change_acts_in_its_own_tick(goal):
    bench = bench_with(goal, "baseline", baseline={"kind": "expr", "expr": "goal"})
    assert [bench.tick(x=0, sp=sp) for sp in (0, 0, 1)] == [0, 0, 1]
    assert bench.signal("objective.cost") == 1
    tripped = bench_with(goal, limits={"trip": "goal - x > 0.5"})
    assert [tripped.tick(x=0, sp=sp) == "safe" for sp in (0, 0, 1)] == [False, False, True]


def test_the_learner_hears_of_each_change_and_no_other_before_it_decides():
    bench, heard = bench_with(FIELD), []
    bench.agent.set_parameters = lambda changes: heard.append((bench.agent.choices, changes))
    for sp in (0, 1, 1, 2, 2):
        bench.tick(x=0, sp=sp)
    assert heard == [(1, {"goal": 1}), (3, {"goal": 2})]


@pytest.mark.parametrize(
    ("fields", "reason", "words"),
    [
        ({}, Drop.MALFORMED, "no field 'sp'"),
        ({"sp": math.nan}, Drop.NOT_FINITE, "sp is nan"),
        ({"sp": -math.inf}, Drop.NOT_FINITE, "sp is -inf"),
        ({"sp": -6}, Drop.INVALID, "sp = -6 is outside parameters.goal.range"),
    ],
)
def test_a_bad_setpoint_is_a_bad_sample_and_decides_no_limit(fields, reason, words):
    bench = bench_with(FIELD, limits={"trip": "x > goal + 2"})
    bench.tick(x=0, sp=1)
    bench.tick(x=0, **fields)
    assert (bench.controller.bad.reason, bench.fault, bench.agent.parameters["goal"]) == (reason, None, 1)
    assert words in bench.controller.bad.detail
    bench.tick(x=0, sp=1)
    assert (bench.controller.bad, bench.signal("objective.cost")) == (None, 1)


def test_a_bad_setpoint_does_not_hide_a_trip():
    bench = bench_with(FIELD, limits={"trip": "x > 3 or x > goal + 2"})
    assert bench.tick(x=4, sp=math.nan) == "safe"


def test_a_fields_jump_is_no_motion():
    bench = bench_with(FIELD, signal={"x": {"expr": "T - goal"}, "v": {"derivative_of": "x"}})
    for tick, sp in enumerate([3, 3, -4, 2]):
        bench.tick(T=0.02 * tick, sp=sp)
    assert (bench.signal("x"), bench.signal("v")) == pytest.approx((-1.94, 1))


@pytest.mark.parametrize("hold", [1, 4])
def test_a_ramp_teaches_and_keeps_the_hold(hold):
    bench = bench_with(RAMP, loop={"hold": hold})
    goals(bench, 42)
    assert [lesson.ticks for lesson in bench.lessons] == [1] + [hold] * (40 // hold)


def test_a_jump_ends_a_held_decision_and_what_there_was_of_it_teaches():
    bench = bench_with(FIELD, loop={"hold": 4})
    for sp in [0] * 6 + [1] * 5:
        bench.tick(x=0, sp=sp)
    assert ([lesson.ticks for lesson in bench.lessons], bench.agent.choices) == ([4, 2, 4], 4)


def test_a_state_that_reads_the_parameter_learns_nothing_across_its_change_but_has_a_cost():
    bench = bench_with(FIELD, signal={"x": {"expr": "T - goal"}}, objective={"cost": "abs(x)"})
    for sp in (0, 0, 1):
        bench.tick(T=0, sp=sp)
    assert len(bench.lessons) == 1
    assert bench.controller.transitions.cost_rate == pytest.approx(0.5, abs=0.01)


def test_the_clock_counts_missed_and_bad_ticks_and_pauses_in_safe_and_fault():
    bench = bench_with(RAMP)
    assert goals(bench, 2) + goals(bench, 1, skip=3) + goals(bench, 1, SILENCE) == [0, 1, 5, 6]
    bench.controller.stop()
    assert goals(bench, 3) == [6] * 3
    bench.controller.fault("a test")
    assert goals(bench, 3) == [6] * 3
    bench.controller.arm()
    assert goals(bench, 3) == [6, 7, 8]
    assert bench.agent.profile_clocks == pytest.approx([math.nan, 0.16], nan_ok=True)


def test_hold_back_keeps_the_profile_near_the_plant():
    bench = bench_with(RAMP | {"hold_back": "goal - x > 0.025"})
    assert goals(bench, 6) + goals(bench, 2, SILENCE) == [0, 1, 2, 3, 3, 3, 3, 3]
    assert goals(bench, 3, x=1) == [3, 4, 5]


def test_a_value_overrides_a_profile_until_its_clock_is_set():
    bench = bench_with(RAMP)
    goals(bench, 3)
    bench.controller.set_parameters({"goal": 0.02})  # its present value
    assert goals(bench, 2) == [2, 2]
    assert np.isnan(bench.agent.profile_clocks).all()
    bench.controller.set_parameters({"goal.clock": 1.96})
    assert goals(bench, 4) == [98, 99, 100, 100]
    assert bench.controller.tracker.clocks == {"goal": 2}


def test_rehearsals_leave_the_learners_parameters_and_clocks_alone():
    bench = bench_with(RAMP)
    warmer = CacheWarmer(bench.config, bench.controller)
    goals(bench, 11)
    for _ in range(3):
        warmer.rehearse()
    assert (bench.agent.parameters["goal"], bench.agent.profile_clocks[1]) == pytest.approx((0.1, 0.2))


def test_the_planner_learns_and_follows_during_an_endless_ramp():
    goal = {"profile": [[0, -0.6], [10, 0.6], [20, -0.6]], "repeat": True}
    bench, x, errors = bench_with(goal, learning={"planning": True}), 0.0, []
    for tick in range(1500):
        if tick == 1000:
            bench.controller.select(Mode.FROZEN)
        x += 0.02 * bench.tick(x=x)
        errors.append(abs(x - bench.controller.parameters["goal"]))
        for _ in range(20):
            bench.controller.plan()
    assert max(errors[1100:]) < 0.15


PID = {"kind": "pid", "signal": "x", "setpoint": "0.5", "kp": 2, "ki": 1, "bias": 0.1}
WIDE = {"u": {"values": [-9, 3, 9]}}


@pytest.mark.parametrize("before", ["learn", "frozen", "observe"])
def test_a_pid_takes_over_from_the_action_in_force(before):
    bench = Bench(before, baseline=PID, action=WIDE)
    bench.ticks(3, x=0, u=3, wish=3)
    bench.controller.select(Mode.BASELINE)
    assert bench.ticks(2, x=0) == pytest.approx([3, 3.01])


def test_a_pid_that_drove_a_moment_ago_takes_over_in_the_same_way():
    bench = Bench("baseline", baseline=PID, action=WIDE)
    bench.ticks(3, x=0)
    bench.controller.select(Mode.LEARN)
    bench.tick(x=0, wish=-9)
    bench.controller.select(Mode.BASELINE)
    assert bench.tick(x=0) == pytest.approx(-9)


@pytest.mark.parametrize("cause", ["recovery", "stop", "no integral"])
def test_a_pid_acts_at_once_where_it_must(cause):
    baseline = PID | {"ki": 0} if cause == "no integral" else PID
    bench = Bench(baseline=baseline, action=WIDE, limits={"recover": "x > 0.9"})
    bench.ticks(3, x=0, wish=9)
    bench.controller.select(Mode.BASELINE)
    if cause == "stop":
        bench.controller.stop()
        bench.controller.arm()
    x = 1 if cause == "recovery" else 0
    assert bench.tick(x=x) == pytest.approx(0.1 + 2 * (0.5 - x))
