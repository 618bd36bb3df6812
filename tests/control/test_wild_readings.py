import numpy as np
import pytest

import cqctl
from tests.control.bench import Bench
from tests.support.tables import tables
from tests.support.workbench import Workbench

HEATER = {"state": {"x": {"range": [20, 70]}}, "limits": {"trip": "x > 90"}}
CODES = [-9.9e37, 9.9e37, 32767, 3276.7, -999]


def goodness(bench, readings, field="x"):
    return [(bench.tick(**{field: reading}), bench.controller.bad)[1] is None for reading in readings]


@pytest.mark.parametrize("code", CODES)
def test_a_lone_wild_reading_holds_the_action_and_neither_trips_nor_teaches(code):
    bench = Bench(**HEATER)
    bench.ticks(3, x=45, wish=1)
    assert bench.tick(x=code, wish=-1) == 1
    bench.ticks(3, x=45)
    assert (bench.mode, bench.counts["dropped"]["invalid"]) == ("learn", 1)
    assert [lesson.state + lesson.successor for lesson in bench.lessons] == [[45, 45]] * 4


@pytest.mark.parametrize("code", CODES)
def test_an_error_code_that_stays_is_a_fault_also_after_arm(code):
    bench = Bench(**HEATER)
    bench.tick(x=45)
    for _ in range(2):
        bench.ticks(20, x=code)
        assert f"x = {code:g} is far beyond its range" in bench.fault
        bench.controller.arm()
    assert goodness(bench, [45]) == [True]


@pytest.mark.parametrize(("span", "first", "is_good"), [
    ([20, 70], -9.9e37, False), ([20, 70], 32767, False), ([199, 201], 20, True), ([3.9, 4.1], 295, True),
])  # fmt: skip
def test_a_first_reading_may_be_far_from_a_tight_range_but_no_error_code(span, first, is_good):
    assert goodness(Bench(state={"x": {"range": span}}), [first] * 3) == [is_good] * 3


def test_a_runaway_is_believed_however_far_it_goes_and_trips():
    bench = Bench(limits={"trip": "x > 1e6"})
    assert all(goodness(bench, [5.0**power for power in range(10)]))
    assert "limits.trip" in bench.fault


@pytest.mark.parametrize("signal", [{"expr": "T - 45"}, {"derivative_of": "T"}])
def test_the_source_of_a_wild_state_decides_no_limit_but_another_sensor_does(signal):
    bench = Bench(
        signal={"x": signal, "F": {"expr": "1.8*T + 32"}}, limits={"trip": "T > 90 or F > 200 or p > 5"}
    )
    bench.ticks(3, T=45, p=0)
    bench.tick(T=32767, p=0)
    assert bench.controller.bad
    assert bench.mode == "learn"
    bench.tick(T=32767, p=6)
    assert "limits.trip" in bench.fault


@pytest.mark.parametrize(
    "changes",
    [
        {"signal": {"x": {"expr": "sin(T)"}}},
        {"signal": {"x": {"field": "T"}}, "state": {"x": {"periodic": True}}},
    ],
)
def test_an_overload_cannot_hide_in_a_bounded_state(changes):
    assert goodness(Bench(**changes), [0, 9.9e37, 0], "T") == [True, False, True]


def test_valid_replaces_the_rule():
    assert all(goodness(Bench(signal={"x": {"valid": [-1e6, 1e6]}}), [0, 32767, 0]))


def test_a_setpoints_jump_is_no_leap():
    bench = Bench(parameters={"goal": 300}, signal={"x": {"expr": "T - goal", "max_step": 1}})
    assert all(goodness(bench, [20, 20], "T"))
    bench.controller.set_parameters({"goal": 9000})
    assert goodness(bench, [20, 20, 1e6], "T") == [True, True, False]


def test_max_step_drops_a_lone_spike_and_believes_a_jump_that_stays():
    bench = Bench(state=HEATER["state"], signal={"x": {"max_step": 2}}, limits={"trip": "x > 80"})
    assert goodness(bench, [45, 85, 45.5, 47.5, 85]) == [True, False, True, True, False]
    assert "signal.x.max_step = 2" in str(bench.controller.bad)
    assert bench.mode == "learn"
    bench.tick(x=89)
    assert "limits.trip" in bench.fault


def test_max_step_goes_the_short_way_round():
    bench = Bench(state={"x": {"range": [0, 360], "periodic": True}}, signal={"x": {"max_step": 5}})
    assert goodness(bench, [359, 1, 180, 2]) == [True, True, False, True]


@pytest.mark.parametrize(("signal", "is_wild"), [({}, True), ({"x": {"valid": [-1e5, 1e5]}}, False)])
def test_python_programs_get_the_same_rule_and_the_same_way_round_it(tmp_path, caplog, signal, is_wild):
    bench = Workbench(tmp_path, tables(signal=signal, learning={"planning": True})).knowing(
        lambda _: [1, 1, 0]
    )
    policy, learner = cqctl.load(bench.state), cqctl.Learner(bench.config)
    learner.begin(np.zeros(1))
    for x in [0, *[32767] * 10]:
        policy.step({"x": x})
        learner.step(np.array([x], float), 1.0)
    assert ("far beyond its range" in str(policy.fault)) == is_wild
    assert ("The Learner gives the safe action" in caplog.text) == is_wild
    learner.begin(np.zeros(1))
    assert any(learner.actions[learner.step(np.zeros(1), 1.0)] for _ in range(200))
