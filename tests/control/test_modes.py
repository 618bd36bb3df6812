import pytest

from cqctl.control.modes import Mode
from cqctl.driver import BadSample, Drop
from cqctl.errors import CqctlError
from tests.control.bench import Bench

RUNNING = ["learn", "frozen", "baseline", "observe"]
EVENTS = ["stop", "arm", "trip", "safe", *RUNNING]
# fmt: off
EXPECTED = {  # the rig was in frozen before it was halted
    #            stop     arm         trip     safe     learn    frozen    baseline    observe
    "learn":    ["safe",  "learn",    "fault", "safe",  "learn", "frozen", "baseline", "observe"],
    "frozen":   ["safe",  "frozen",   "fault", "safe",  "learn", "frozen", "baseline", "observe"],
    "baseline": ["safe",  "baseline", "fault", "safe",  "learn", "frozen", "baseline", "observe"],
    "observe":  ["safe",  "observe",  "fault", "safe",  "learn", "frozen", "baseline", "observe"],
    "safe":     ["safe",  "frozen",   "fault", "safe",  "safe",  "safe",   "safe",     "safe"],
    "fault":    ["fault", "frozen",   "fault", "fault", "fault", "fault",  "fault",    "fault"],
}
# fmt: on
WRITES = {"learn": 1, "frozen": 1, "baseline": 0.5, "observe": None, "safe": 0, "fault": 0}


def bench_in(mode):
    bench = Bench(
        mode if mode in RUNNING else "frozen",
        limits={"trip": "x > 2"},
        baseline={"kind": "expr", "expr": "0.5"},
    )
    bench.tick(x=0, u=1, wish=1)
    if mode not in RUNNING:
        happen(bench, "stop" if mode == "safe" else "trip")
    bench.tick(x=0, u=1)
    bench.sent.clear()
    return bench


def happen(bench, event):
    if event == "trip":
        bench.tick(x=3, u=1)
    elif event in ("stop", "arm"):
        getattr(bench.controller, event)()
    else:
        bench.controller.select(Mode(event))


@pytest.mark.parametrize("event", EVENTS)
@pytest.mark.parametrize("mode", EXPECTED)
def test_each_event_in_each_mode(mode, event):
    bench, expected = bench_in(mode), EXPECTED[mode][EVENTS.index(event)]
    drove, drives = (name in RUNNING[:3] for name in (mode, expected))
    happen(bench, event)

    assert bench.mode == expected
    assert (bench.fault is not None) == (expected == "fault")
    assert ("start" in bench.sent) == (drives and not drove)
    assert ("safe" in bench.sent) == (
        expected != mode and (expected not in RUNNING or (drove and not drives))
    )
    bench.lessons.clear()
    assert bench.ticks(3, x=0, u=1) == [WRITES[expected]] * 3
    assert bool(bench.lessons) == (expected in ("learn", "baseline", "observe"))


@pytest.mark.parametrize("halted", ["safe", "fault"])
def test_arm_resumes_the_mode_selected_while_halted(halted):
    bench = bench_in(halted)
    happen(bench, "baseline")
    happen(bench, "arm")
    assert bench.mode == "baseline"


def test_a_fault_keeps_its_first_cause():
    bench = bench_in("fault")
    bench.tick(BadSample(Drop.DISCONNECTED))
    assert bench.fault == "limits.trip: x > 2 (x = 3)"


@pytest.mark.parametrize(
    ("sample", "cause"), [({"x": 3}, "limits.trip"), (BadSample(Drop.DISCONNECTED), "link")]
)
def test_arm_is_refused_while_the_cause_stands(sample, cause):
    bench = bench_in("learn")
    bench.tick(sample)
    with pytest.raises(CqctlError, match=cause):
        bench.controller.arm()
    assert bench.sent == ["safe"]


def test_frozen_leaves_q_alone():
    bench = Bench()
    for i in range(50):
        bench.tick(x=i / 50)
    bench.controller.select(Mode.FROZEN)
    before = bench.agent.q.copy()
    bench.ticks(50, x=0.3)
    assert before.any()
    assert (bench.agent.q == before).all()


def test_frozen_plans_for_a_new_setpoint_once_and_for_nothing_else():
    bench = Bench(learning={"planning": True}, parameters={"goal": 0}, objective={"cost": "abs(x - goal)"})
    controller, x = bench.controller, 0.5

    def drive(ticks):
        nonlocal x
        for _ in range(ticks):
            x += 0.02 * bench.tick(x=x)

    def plan():
        return sum(iter(controller.plan, 0))

    drive(50)
    controller.set_parameters({"goal": 0.3})
    assert plan()
    drive(200)  # samples that call for a new fit
    controller.select(Mode.FROZEN)
    controller.set_parameters({"goal": 0.3})
    assert not plan()
    controller.set_parameters({"goal": -0.3})
    assert plan()


def test_where_nothing_is_learnt_the_policy_takes_the_value_nearest_the_safe_one():
    bench = Bench("frozen", action={"u": {"values": [-2, -1, 0.5, 2]}})
    assert bench.tick(x=0.2) == 0.5


def test_observe_credits_the_reported_action():
    bench = Bench("observe", action={"u": {"field": "pwm"}})
    for x, pwm in [(0, 1.0000001), (0.1, 0.4), (0.2, 0)]:
        bench.tick(x=x, pwm=pwm)
    assert [(lesson.action, lesson.in_q) for lesson in bench.lessons] == [([1], True), ([0.4], False)]
    assert bench.sent == []


def test_observe_names_the_field_that_it_lacks():
    bench = Bench("observe")
    bench.ticks(10, x=0)
    assert "needs the action in a field u" in bench.fault
