import itertools
import math

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from cqctl.learning.problem import End
from tests.control.bench import SILENCE, Bench

BRAKE = {"kind": "expr", "expr": "-x"}
RECOVER = {"recover": "x > 0.8", "resume": "x < 0.5", "resume_time": 0.06, "trip": "x > 2"}


def test_slew_limits_each_step_in_both_directions():
    bench = Bench(action={"u": {"slew": 20}})
    assert bench.ticks(4, x=0, wish=1) == pytest.approx([0.4, 0.8, 1, 1])
    assert bench.ticks(2, x=0, wish=-1) == pytest.approx([0.6, 0.2])


def test_the_learner_is_told_the_applied_action_and_only_a_listed_one_teaches_q():
    bench = Bench(action={"u": {"slew": 25}})
    bench.ticks(3, x=0, wish=1)
    assert [(lesson.action, lesson.in_q) for lesson in bench.lessons] == [([0.5], False), ([1], True)]


@pytest.mark.parametrize("h", [0.0005, 0.02, 0.7])
def test_dwell_holds_a_dithering_policy_and_switches_are_counted(h):
    bench = Bench(loop={"h": h}, action={"u": {"dwell": 3 * h}})
    sent = [bench.tick(x=0, wish=wish) for wish in [1, -1] * 4]
    assert sent == [1, 1, 1, -1, -1, -1, 1, 1]
    assert bench.counts["switches"] == 3


def test_dwell_counts_from_the_last_switch_not_the_last_wish():
    bench = Bench(action={"u": {"dwell": 0.06}})
    bench.ticks(4, x=0, wish=1)
    assert bench.tick(x=0, wish=-1) == -1


def test_a_trip_overrides_dwell_and_slew_in_the_same_tick():
    bench = Bench(loop={"h": 1}, action={"u": {"dwell": 30, "slew": 0.6}}, limits={"trip": "x > 2"})
    assert bench.ticks(2, x=0, wish=1) == [0.6, 1]
    assert bench.tick(x=2.1) == "safe"
    assert bench.ticks(3, x=0) == [0, 0, 0]
    assert bench.mode == "fault"


def test_after_a_stop_dwell_and_slew_count_from_the_safe_action():
    bench = Bench(action={"u": {"dwell": 0.06, "slew": 25}})
    bench.ticks(5, x=0, wish=1)
    bench.controller.stop()
    bench.controller.arm()
    assert bench.ticks(4, x=0) == [0, 0, 0.5, 1]


def test_a_stop_at_the_safe_action_is_no_switch():
    bench = Bench(action={"u": {"dwell": 30}})
    bench.tick(x=0, wish=0)
    bench.controller.stop()
    bench.controller.arm()
    assert bench.tick(x=0, wish=1) == 1


def test_the_safe_action_need_not_be_among_the_values():
    bench = Bench(action={"u": {"values": [1, 2], "safe": -5}})
    bench.tick(x=0)
    bench.controller.stop()
    assert bench.tick(x=0) == -5


@pytest.mark.parametrize(("asked", "applied"), [(7, 1), (-7, -1), (0.3, 0.3)])
def test_a_baseline_is_kept_within_the_values(asked, applied):
    assert Bench("baseline", baseline={"kind": "expr", "expr": asked}).tick(x=0) == applied


def test_a_baseline_may_ask_for_anything_between_the_safe_value_and_the_others():
    changes = {"action": {"u": {"values": [5, 9]}}, "baseline": {"kind": "expr", "expr": "x"}}
    assert Bench("baseline", **changes).tick(x=0.5) == 0.5
    changes["action"]["u"]["safe"] = 20
    assert Bench("baseline", **changes).tick(x=15) == 15


@pytest.mark.parametrize("x", [0, -1])
def test_a_baseline_that_gives_no_number_is_a_fault(x):
    bench = Bench("baseline", baseline={"kind": "expr", "expr": "log(x)"})
    assert bench.tick(x=x) == "safe"
    assert "asked for u" in bench.fault


def test_each_action_has_its_own_limits():
    bench = Bench(action={"v": {"values": [0, 10], "safe": 0, "slew": 100}})
    assert bench.ticks(2, x=0, wish=[1, 10]) == [[1, 2], [1, 4]]
    assert bench.controller.guard.applied == (1, 4)


def test_limits_see_the_state_unclamped_and_being_outside_is_not_bad():
    bench = Bench(limits={"trip": "x > 2"})
    assert bench.ticks(2, x=1.9, wish=1) == [1, 1]
    assert bench.counts["outside"] == 2
    assert len(bench.lessons) == 1
    assert bench.tick(x=2.1) == "safe"


def test_limits_see_a_periodic_state_unwrapped_and_the_cost_sees_it_wrapped():
    bench = Bench(state={"x": {"periodic": True}}, limits={"trip": "x > 5"})
    bench.tick(x=4.25)
    assert (bench.signal("x"), bench.signal("objective.cost")) == (0.25, 0.25)
    assert bench.tick(x=5.25) == "safe"


def test_a_trip_acts_although_another_signal_is_bad():
    bench = Bench(limits={"trip": "heat > 80 or x > 2"})
    assert bench.tick(x=math.nan, heat=90) == "safe"


def test_a_comment_hides_no_part_of_a_limit():
    bench = Bench(limits={"trip": "x > 2  # the right end\n or x < -2  # the left"})
    assert bench.tick(x=-3) == "safe"


def test_a_reading_outside_valid_trips_nothing():
    bench = Bench(signal={"x": {"valid": [-5, 5]}}, limits={"trip": "x > 2"})
    bench.tick(x=0, wish=1)
    assert bench.tick(x=999) == 1


def test_a_limit_that_cannot_be_evaluated_ends_in_a_fault():
    bench = Bench(limits={"trip": "sqrt(x) > 2"})
    bench.ticks(6, x=-1)
    assert "limits.trip is nan" in bench.fault


@pytest.mark.parametrize("x", [0.9, 2.5])
def test_entering_a_limit_is_learnt_as_a_failure_and_cancels_the_jump(x):
    bench = Bench(limits=RECOVER, baseline=BRAKE)
    bench.tick(x=0.7, wish=1)
    cancelled = bench.agent.cancelled
    bench.tick(x=x)
    assert (bench.lessons[-1].end, bench.lessons[-1].in_q) == (End.FAILURE, True)
    assert bench.agent.cancelled > cancelled


def test_the_baseline_recovers_until_resume_has_held_without_a_break():
    bench = Bench(limits=RECOVER, baseline=BRAKE)
    path = [0.7, 0.9, 0.6, 0.4, 0.4, 0.6, 0.4, 0.4, 0.4, 0.4]
    assert [bench.tick(x=x, wish=1) for x in path] == [1, *(-x for x in path[1:-1]), 1]
    assert bench.counts["recoveries"] == 1


def test_control_never_resumes_while_recover_holds():
    bench = Bench(limits={"recover": "x > 0.8", "resume": "x > 0", "resume_time": 0}, baseline=BRAKE)
    assert bench.ticks(3, x=0.9, wish=1) == [-0.9] * 3


def test_a_recovery_is_no_free_brake():
    bench = Bench(limits=RECOVER, baseline={"kind": "expr", "expr": "-1"})
    for x in [0.9, 0.7, 0.6]:
        bench.tick(x=x)
    assert [lesson.in_q for lesson in bench.lessons] == [False, False]


def test_a_recovery_does_not_wait_for_the_dwell_but_then_keeps_it():
    bench = Bench(action={"u": {"dwell": 30}}, limits=RECOVER, baseline=BRAKE)
    assert [bench.tick(x=x, wish=1) for x in (0.7, 0.9, 0.85)] == [1, -0.9, -0.9]


def test_a_recovery_that_interrupts_a_reset_does_not_wait_for_the_dwell():
    episode = {"failure": "x < -0.5", "settled": "abs(x) < 0.1"}
    bench = Bench(action={"u": {"dwell": 30}}, limits=RECOVER, baseline=BRAKE, episode=episode)
    assert [bench.tick(x=x, wish=-1) for x in (0, -0.6, 0.9)] == [-1, 0.6, -0.9]


def test_without_a_baseline_recovery_is_a_stop():
    bench = Bench(action={"u": {"dwell": 30, "slew": 25}}, limits=RECOVER)
    assert [bench.tick(x=x, wish=1) for x in (0.7, 0.7, 0.9)] == [0.5, 1, 0]


def test_arm_forgets_a_recovery_that_was_under_way():
    bench = Bench(limits=RECOVER, baseline=BRAKE)
    bench.tick(x=0.9)
    bench.controller.stop()
    bench.controller.arm()
    assert bench.tick(x=0.7, wish=1) == 1


def test_a_recovery_times_out():
    bench = Bench(limits=RECOVER | {"recover_timeout": 1}, baseline=BRAKE)
    assert bench.ticks(52, x=0.9)[-2:] == [-0.9, "safe"]
    assert "recover_timeout" in bench.fault


@settings(derandomize=True, max_examples=60, deadline=None)
@given(st.lists(st.sampled_from([-1, 0, 1, "silence", "nan", "stall", "stop", "arm", "trip"]), max_size=60))
def test_whatever_happens_only_a_stop_outruns_the_slew(script):
    bench = Bench(action={"u": {"slew": 15}}, limits={"trip": "x > 2"})
    for step in script:
        if step in ("stop", "arm"):
            bench.tick(x=0)
            getattr(bench.controller, step)()
            continue
        samples = {"silence": SILENCE, "nan": {"x": math.nan}, "trip": {"x": 3}}
        wish = step if isinstance(step, int) else None
        sent = bench.tick(samples.get(step, {"x": 0}), wish=wish, skip=5 * (step == "stall"))
        assert bench.mode == "learn" or sent in ("safe", 0)
        assert step != "trip" or bench.mode == "fault"
    levels = [0, *(0 if sent in ("safe", "start") else sent for sent in bench.sent)]
    for sent, (before, after) in zip(bench.sent, itertools.pairwise(levels), strict=True):
        assert sent == "safe" or abs(after - before) <= 0.3 + 1e-9
