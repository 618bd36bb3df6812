import pytest

from tests.control.bench import Bench

PID = {"kind": "pid", "signal": "x", "setpoint": "goal"}


def pid_bench(**gains):
    rig = {"parameters": {"goal": 0.5}, "action": {"u": {"values": [-9, 9]}}, "limits": {"response_time": 60}}
    return Bench("baseline", baseline=PID | gains, **rig)


def test_the_three_terms():
    assert pid_bench(kp=2, bias=1).tick(x=0.1) == pytest.approx(1.8)
    assert pid_bench(ki=3).ticks(51, x=0.1)[-1] == pytest.approx(3 * 0.4 * 1.0)
    bench = pid_bench(kd=0.5)
    assert [bench.tick(x=0.04 * i) for i in range(40)][-1] == pytest.approx(-0.5 * 2)


def test_a_setpoint_jump_gives_no_derivative_kick():
    bench = pid_bench(kp=1, kd=5)
    bench.ticks(3, x=0)
    bench.controller.set_parameters({"goal": 1})
    assert bench.tick(x=0) == 1


def test_the_integral_does_not_wind_up_against_the_guard():
    bench = pid_bench(kp=1, ki=50)
    assert bench.ticks(1000, x=-0.5)[-1] == 9
    assert bench.ticks(4, x=1.5)[-1] < 5


def test_a_setpoint_that_is_not_finite_is_a_fault():
    bench = pid_bench(kp=1, setpoint="1 / goal")
    bench.controller.set_parameters({"goal": 0})
    assert (bench.tick(x=0), bench.mode) == ("safe", "fault")


def test_the_error_of_an_angle_goes_the_short_way_round():
    changes = {"state": {"x": {"range": [0, 360], "periodic": True}}, "parameters": {"goal": 10}}
    assert Bench("baseline", baseline=PID | {"kp": 0.01}, **changes).tick(x=350) == pytest.approx(0.2)


@pytest.mark.parametrize(
    ("baseline", "sent"),
    [
        ({"kind": "expr", "actions": {"u": "-x", "v": "6 * x"}}, [-0.5, 3]),
        ({"kind": "expr", "expr": "6 * x", "action": "v"}, [0, 3]),
        ({"kind": "pid", "signal": "x", "kp": 1, "action": "u"}, [-0.5, 2]),
        (None, [0, 2]),
    ],
)
def test_an_action_that_the_baseline_does_not_drive_stays_safe(baseline, sent):
    bench = Bench("baseline", baseline=baseline, action={"v": {"values": [0, 9], "safe": 2}})
    assert bench.tick(x=0.5) == sent


def test_the_learner_learns_while_the_baseline_drives():
    bench = Bench("baseline", baseline={"kind": "expr", "expr": "-2 * x"})
    for x in (0.9, 0.25, 0.2):
        bench.tick(x=x)
    assert [(lesson.action, lesson.in_q) for lesson in bench.lessons] == [([-1], True), ([-0.5], False)]
