"""However `probe --pulse` ends, the rig is safe or the user is told."""

import signal
import subprocess

import pytest

from cqctl.storage.latch import read_latch
from tests.support.process import CQCTL, PATIENCE, until
from tests.support.supply import Supply


@pytest.fixture
def pulsing(rig, tmp_path):
    with Supply(tmp_path / "tty") as supply:
        limits = {"hang_time": 1, "blind_time": 1}
        command = [CQCTL, "probe", rig.config, "--pulse", "--yes", "--pulse-time", "0.2"]
        rig.configure(
            driver=supply.driver, loop={"h": 0.1}, limits=limits, action={"u": {"values": [0, 50], "slew": 1}}
        )
        with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True) as probe:
            try:
                until(supply.is_driven, PATIENCE)
                yield supply, probe
            finally:
                probe.kill()


def test_a_probe_that_is_suspended_does_not_hold_its_pulse(pulsing):
    supply, probe = pulsing
    probe.send_signal(signal.SIGSTOP)
    until(supply.is_safe)
    assert probe.wait(15) == -signal.SIGKILL


def test_a_stop_ends_a_probe(rig, pulsing):
    supply, probe = pulsing
    assert rig("stop")["stop"] == "confirmed"
    assert (supply.is_safe(), probe.wait(15)) == (True, 1)


@pytest.mark.parametrize("is_interrupted", [False, True])
def test_a_probe_whose_stop_is_refused_says_so_and_latches(rig, pulsing, is_interrupted):
    supply, probe = pulsing
    supply.turn("refusing")
    if is_interrupted:
        probe.terminate()
    assert "check the rig" in probe.communicate(timeout=30)[0]
    assert (probe.returncode, read_latch(rig.state).halted) == (3, "fault")
