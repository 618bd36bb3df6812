import math

import numpy as np
import pytest
from scipy.signal import lfilter

from cqctl.driver import BadSample, Drop
from tests.control.bench import SILENCE, Bench

SPEED = {"speed": {"derivative_of": "x"}}


def trace(bench, name, **columns):
    values = []
    for row in zip(*columns.values(), strict=True):
        bench.tick(dict(zip(columns, row, strict=True)))
        values.append(bench.signal(name))
    return values


def test_field_scale_and_offset():
    assert trace(Bench(signal={"x": {"field": "adc", "scale": 0.01, "offset": -5}}), "x", adc=[512]) == [
        pytest.approx(0.12)
    ]


def test_signals_build_on_each_other_in_any_order_and_on_their_own_field():
    signals = {"x": {"expr": "2 * error"}, "error": {"expr": "T - goal"}, "T": {"expr": "T - 273"}}
    assert trace(Bench(signal=signals, parameters={"goal": 20}), "x", T=[300]) == [14]


def test_a_16_bit_counter_counts_on_past_its_overflow():
    bench = Bench(signal={"x": {"modulus": 65536}}, state={"x": {"range": [0, 40000]}})
    assert trace(bench, "x", x=[32760, -32766, 32750]) == [32760, 32770, 32750]


def test_after_a_reboot_a_counter_starts_anew():
    bench = Bench(signal={"x": {"modulus": 256}})
    trace(bench, "x", x=[250, 100])
    bench.tick(BadSample(Drop.RESTARTED))
    assert trace(bench, "x", x=[0]) == [0]


@pytest.mark.parametrize(
    "changes",
    [
        {"signal": SPEED, "state": {"x": {"range": [0, 360], "periodic": True}}},
        {"signal": SPEED | {"x": {"modulus": 360}}, "state": {"x": {"range": [0, 720]}}},
        {"signal": SPEED | {"x": {"wrap": [-180, 180]}}},
    ],
)
def test_359_to_1_degree_in_20_ms_is_100_degrees_a_second(changes):
    assert trace(Bench(**changes), "speed", x=[359, 1])[1] == pytest.approx(100)


def test_a_derivative_is_a_first_order_filter_on_the_differences():
    x = np.random.default_rng(1).normal(size=30)
    rates, gain = np.diff(x) / 0.02, 0.02 / (0.06 + 0.02)
    expected = lfilter([gain], [1, gain - 1], rates, zi=[(1 - gain) * rates[0]])[0]
    bench = Bench(signal={"speed": {"derivative_of": "x", "filter": 0.06}})
    assert trace(bench, "speed", x=x)[1:] == pytest.approx(expected)


def test_a_second_derivative_has_no_start_up_spike_and_teaches_only_once_known():
    bench = Bench(signal=SPEED | {"push": {"derivative_of": "speed"}})
    assert trace(bench, "push", x=[0, 0.1, 0.2, 0.3]) == pytest.approx([0, 0, 0, 0], abs=1e-9)
    assert [lesson.state for lesson in bench.lessons] == [[0.2]]


@pytest.mark.parametrize("bad", [SILENCE, {"x": math.nan}, {"x": 70}])
def test_a_bad_sample_leaves_no_mark_on_a_filter_or_counter(bad):
    bench = Bench(signal=SPEED | {"x": {"valid": [-5, 5], "modulus": 200}})
    trace(bench, "speed", x=[0, 0.02])
    bench.tick(bad)
    assert trace(bench, "speed", x=[0.06]) == [pytest.approx(1)]


def test_a_setpoint_jump_is_not_motion_and_teaches_nothing():
    bench = Bench(signal=SPEED | {"x": {"expr": "T - goal"}}, parameters={"goal": 0})
    trace(bench, "speed", T=[0, 0.02, 0.04])
    bench.lessons.clear()
    bench.controller.set_parameters({"goal": 0.5})
    assert trace(bench, "speed", T=[0.06, 0.08]) == pytest.approx([1, 1])
    assert [lesson.state for lesson in bench.lessons] == [[pytest.approx(-0.44)]]


@pytest.mark.parametrize("unit", [1, 1e3, 1e6])
def test_a_plants_timestamp_times_the_derivative_in_any_unit(unit):
    times = np.array([7, 7.024, 7.04, 7.057])
    bench = Bench(signal=SPEED)
    assert trace(bench, "speed", x=3 * (times - 7), time=times * unit)[1:] == pytest.approx([3, 3, 3])


def test_a_plant_that_runs_at_another_rate_is_a_fault_that_names_h():
    bench = Bench()
    trace(bench, "x", x=[0] * 30, time=np.arange(30) * 0.0286)
    assert "loop.h" in bench.fault


def test_a_repeated_timestamp_is_stale_and_an_overflow_costs_one_sample():
    bench = Bench()
    trace(bench, "x", x=[0] * 7, time=[65480, 65500, 65500, 65520, 4, 24, 44])
    dropped = bench.counts["dropped"]
    assert (dropped["stale"], dropped["mistimed"], bench.fault) == (1, 1, None)


def test_a_field_called_time_can_be_ignored():
    bench = Bench(loop={"time_field": ""})
    bench.ticks(20, x=0, time=5)
    assert bench.fault is None
