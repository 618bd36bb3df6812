"""`cqctl run` on rigs that speak their own dialects, by config alone."""

import os
import signal

import pytest

from tests.rigs import twelve
from tests.support.standins import wait_for
from tests.support.tables import merged


@pytest.mark.parametrize("kind", twelve.RIGS)
def test_the_rig_is_driven_to_its_setpoint_and_left_safe(rig, tmp_path, kind):
    motor = twelve.Motor()
    standin, tables = kind(motor, tmp_path)
    with standin:
        rig.configure(**merged(twelve.TASK, tables)).start("--mode", "baseline")
        rig.until(lambda status: status["updates"] > 10 and abs((status["signals"].get("x") or 0) - 30) < 0.5)
        assert rig.end()[0] == 0
        wait_for(lambda: motor.u == 0 and motor.enabled == (kind is not twelve.stepper_pendulum))
    assert motor.x == pytest.approx(30, abs=2)


def test_a_port_with_another_device_on_it_is_refused_and_sent_no_action(rig, tmp_path):
    standin, tables = twelve.odrive(twelve.Motor(), tmp_path)
    standin.answer = lambda command: b"ERROR\r\n"
    with standin:
        result = rig.configure(**tables, limits={"start_time": 1})("run", status=1)
    assert "b'ERROR'" in result["error"]
    assert set(standin.heard) == {b"f 0"}


def test_a_replugged_rig_stays_safe_until_armed_and_is_stopped_when_the_loop_dies(rig, tmp_path):
    motor = twelve.Motor()
    standin, tables = twelve.tclab(motor, tmp_path)
    with standin:
        rig.configure(**tables, baseline={"kind": "expr", "expr": "1"}).start("--mode", "baseline")
        wait_for(lambda: motor.u == 1)
        standin.__exit__()
        standin.__enter__()
        wait_for(lambda: motor.u == 0)
        assert "link is lost" in rig.status()["fault"]
        rig("arm")
        wait_for(lambda: motor.u == 1)
        os.kill(rig.loop_pid, signal.SIGKILL)
        wait_for(lambda: standin.heard[-2:] == [b"Q1 0.0", b"X"])
