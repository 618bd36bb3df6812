from time import clock_getres

import numpy as np
import pytest

from cqctl.runtime.clock import CLOCK_MONOTONIC_COARSE, PlantClock, WallClock, clear_of_kernel_ticks
from tests.control.bench import SILENCE


class Time:
    """Virtual: each look at it costs a microsecond, and each sleep overshoots."""

    def __init__(self, overshoot=60e-6):
        self.value, self.slept, self.planned, self._overshoot = 100.0, 0.0, 0.0, overshoot

    def now(self):
        self.value += 1e-6
        return self.value

    def rest(self, timeout):
        self.slept += timeout
        self.value += timeout and timeout + self._overshoot

    def piece(self):
        self.value += 30e-6
        self.planned += 30e-6
        return 1000


def started(h, time, rehearse=None):
    clock = WallClock(h, time.rest, rehearse, time.now)
    clock.start()
    time.origin = clear_of_kernel_ticks(time.value, h)
    return clock


@pytest.mark.parametrize("h", [0.0001, 0.001, 0.2])
def test_ticks_keep_their_slots_while_planning_fills_the_gaps(h):
    time = Time()
    clock = started(h, time)
    for index in range(1, 60):
        clock.plan(time.piece)
        assert time.planned > 0.45 * h * index
        clock.next_sample(lambda deadline: {})
        assert clock.index == index
        assert time.value == pytest.approx(time.origin + index * h, abs=max(3e-6, 1e-4 * h))
    assert h < 0.001 or time.slept > 0.06 * 59 * h  # or the kernel would throttle the loop


def test_after_a_stall_the_missed_slots_are_skipped_and_the_phase_is_kept():
    time = Time()
    clock = started(0.01, time)
    time.value = time.origin + 0.057
    clock.next_sample(lambda deadline: {})
    assert (clock.index, clock.is_late, clock.lateness) == (5, True, pytest.approx(0.047, abs=1e-5))
    clock.next_sample(lambda deadline: {})
    assert (clock.index, clock.is_late, time.value) == (6, False, pytest.approx(time.origin + 0.06, abs=1e-5))


def test_the_spin_shrinks_to_what_the_machine_needs():
    time = Time()
    clock, late = started(0.001, time), 0
    for tick in range(20_000):
        time.slept *= tick != 19_000
        clock.next_sample(lambda deadline: {})
        late += clock.lateness > 5e-6
    assert 0.9 < time.slept < 0.95
    assert late < 60


@pytest.mark.parametrize("cost", [3e-6, 60e-6, 900e-6])
def test_rehearsals_come_just_before_a_tick_and_give_way_to_it(cost):
    time, ends = Time(), []

    def rehearse():
        time.value += cost
        ends.append(time.value)

    clock, late, warm = started(0.001, time, rehearse), 0, 0
    for _ in range(3000):
        clock.next_sample(lambda deadline: {})
        late += clock.lateness > 5e-6
        warm += bool(ends) and time.value - ends[-1] < 2 * cost + 15e-6
    assert late < 30
    assert warm > 2900 or cost > 100e-6


@pytest.mark.parametrize("h", [0.0001, 0.0005, 0.001, 0.01, 0.1])
def test_no_slot_begins_with_an_interrupt_of_the_kernels_timer(h):
    period = clock_getres(CLOCK_MONOTONIC_COARSE)
    if round(period * 1e9) % 10**6:
        pytest.skip("this kernel's timer drifts against every h")
    for now in 1000 * period + np.array([-20e-6, 0, 3e-6, 400e-6]):
        origin = clear_of_kernel_ticks(now, h)
        phases = (origin + h * np.arange(100)) % period
        assert abs(origin - now) < 101e-6
        assert np.minimum(phases, period - phases).min() > 45e-6


@pytest.mark.parametrize("has_priority", [False, True])
def test_without_priority_planning_gives_way_while_ticks_are_late(has_priority):
    time = Time()
    clock = started(0.001, time)
    clock.has_priority = has_priority

    def share(ticks, stall):
        time.planned = 0.0
        for tick in range(ticks):
            clock.plan(time.piece)
            time.value += stall * (tick % 20 == 0)
            clock.next_sample(lambda deadline: {})
        return time.planned / (ticks * 0.001)

    assert (0.05 < share(2000, 0.003) < 0.2) != has_priority
    assert share(8000, 0.0) > 0.55


@pytest.mark.parametrize(("h", "every"), [(0.001, 16), (0.02, 5), (0.5, 1)])
def test_a_planner_at_rest_is_asked_again_within_a_tenth_of_a_second(h, every):
    clock, asked = started(h, Time()), []
    for _ in range(40):
        clock.plan(lambda: asked.append(clock.index) or 0)
        clock.next_sample(lambda deadline: {})
    assert asked == list(range(0, 40, every))


def test_on_the_plants_clock_silence_is_no_tick_and_planning_gets_its_share():
    clock, samples = PlantClock(250, lambda timeout: None), iter([SILENCE, SILENCE, {"x": 1}])
    assert (clock.next_sample(lambda deadline: next(samples)), clock.index) == ({"x": 1}, 1)
    time = Time()
    for _ in range(40):
        clock.plan(time.piece)
    assert time.planned == pytest.approx(10 * 30e-6)
