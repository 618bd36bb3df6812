"""`cqctl run` on rigs that speak their own dialects, by config alone."""

import os
import signal

import pytest

from tests.rigs import twelve
from tests.rigs.commands import CQCTL, cqctl, merged, running, write_config
from tests.rigs.standins import wait_for

TASK = {
    "loop": {"h": 0.02},
    "state": {"x": {"range": [0, 50]}},
    "action": {"u": {"values": [-20, 0, 20], "safe": 0}},
    "objective": {"rho": 1, "cost": "abs(x - 30)"},
    "baseline": {"kind": "pid", "action": "u", "signal": "x", "setpoint": 30, "kp": 3},
}


@pytest.mark.parametrize("rig", twelve.RIGS)
def test_the_rig_is_driven_to_its_setpoint_and_left_safe(rig, tmp_path):
    motor = twelve.Motor()
    standin, tables = rig(motor, tmp_path)
    with standin:
        result = cqctl(
            "run", write_config(tmp_path, merged(TASK, tables)), "--mode", "baseline", "--steps", 40
        )
        wait_for(lambda: motor.u == 0)
    assert motor.x == pytest.approx(30, abs=1)
    assert result["updates"] > 0
    assert motor.enabled == (rig is not twelve.stepper_pendulum)


def test_a_port_with_another_device_on_it_is_refused_and_sent_no_action(tmp_path):
    standin, tables = twelve.odrive(twelve.Motor(), tmp_path)
    standin.answer = lambda command: b"ERROR\r\n"
    with standin:
        result = cqctl("run", write_config(tmp_path, TASK | tables | {"limits": {"start_time": 1}}), status=1)
    assert "b'ERROR'" in result["error"]
    assert set(standin.heard) == {b"f 0"}


def test_a_replugged_rig_stays_safe_until_armed_and_is_stopped_when_the_loop_dies(tmp_path):
    motor = twelve.Motor()
    standin, tables = twelve.tclab(motor, tmp_path)
    config = write_config(tmp_path, TASK | tables | {"baseline": {"kind": "expr", "expr": "20"}})
    with standin, running(*CQCTL, "run", config, "--mode", "baseline"):
        wait_for(lambda: motor.u == 20)
        standin.__exit__()
        standin.__enter__()
        wait_for(lambda: motor.u == 0)
        status = cqctl("status", config)
        assert "link is lost" in status["fault"]
        cqctl("arm", config)
        wait_for(lambda: motor.u == 20)
        os.kill(status["loop_pid"], signal.SIGKILL)
        wait_for(lambda: standin.heard[-2:] == [b"Q1 0.0", b"X"])
