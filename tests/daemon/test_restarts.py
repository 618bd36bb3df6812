"""What a run leaves for the next one, and what the service's commands do between two."""

import os
import resource
import signal

import pytest

from cqctl.storage.latch import Latch, read_latch
from tests.support.devices import ALWAYS_ON, PtyDevice, PushingDevice
from tests.support.drivers import DRIVER, Integrator
from tests.support.process import until
from tests.support.supply import ON, Supply

NOBODY = 65534


def exec_stop_post(rig, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setenv("SERVICE_RESULT", "exit-code")
        return rig("safe")["by"]


def test_the_mode_of_one_run_is_not_remembered_with_a_stop(rig):
    rig.configure(driver=DRIVER).start("--mode", "baseline")("mode", "frozen")
    rig.end()
    rig.start("--mode", "learn")("stop")
    assert rig("arm")["mode"] == "learn"
    rig.end()
    assert read_latch(rig.state).selected == "frozen"


def test_refused_starts_write_to_no_device_and_copy_the_checkpoint_once(rig, tmp_path, monkeypatch):
    rig.configure(driver=DRIVER)("run", "--steps", 5)
    with PtyDevice(tmp_path) as foreign:
        foreign.x = "ERROR"
        rig.configure(driver=foreign.driver, state={"x": {"nodes": 31}}, limits={"start_time": 0.3})
        for _ in range(2):
            rig("run", status=1)
            assert exec_stop_post(rig, monkeypatch) is None
    assert foreign.heard == []
    assert len(list(rig.state.glob("checkpoint.kept-*"))) == 1


def test_after_the_service_only_a_rig_that_it_left_on_is_stopped_and_only_once(rig, tmp_path, monkeypatch):
    with Supply(tmp_path / "tty") as supply:
        rig.configure(**ON, driver=supply.driver).start()
        assert exec_stop_post(rig, monkeypatch) is None  # its start was refused, since this daemon runs
        assert rig.status()["mode"] == "learn"
        rig.kill()
        assert exec_stop_post(rig, monkeypatch) == "driver"
        assert supply.is_safe()
        assert exec_stop_post(rig, monkeypatch) is None
    assert read_latch(rig.state).halted == "fault"


@pytest.mark.parametrize("comes", [True, False])
def test_the_service_waits_for_a_network_that_is_late(rig, tmp_path, monkeypatch, comes):
    monkeypatch.setenv("CQCTL_MODE", "learn")
    device = PushingDevice(tmp_path)
    limits = ALWAYS_ON["limits"] | {"start_time": 1}
    rig.configure(**ALWAYS_ON | {"limits": limits}, driver=device.driver).start(ticks=0)
    until(lambda: "No peer" in rig.log.read_text())
    if comes:
        with pytest.raises(AssertionError, match="never happened"):
            rig.until(lambda status: status["fault"], patience=1)
        with device:
            until(device.is_driven)
            assert rig.end()[0] == 0
    else:
        assert rig.end()[0] == 0
    assert read_latch(rig.state) == Latch()


@pytest.mark.skipif(os.geteuid() != 0, reason="needs root")
def test_root_leaves_no_file_of_its_own_in_anothers_state_directory_even_if_killed(rig):
    os.chown(rig.state.parent, NOBODY, NOBODY)
    rig.configure(driver=DRIVER, checkpoint={"interval": 0.2}).start()("arm")  # an event to record
    until(lambda: all(any(rig.state.rglob(name)) for name in ("checkpoint.npz", "events.jsonl", "*.ticks")))
    rig("stop")
    until((rig.state / "latch.json").exists)
    rig.kill()
    assert {(path.stat().st_uid, path.stat().st_gid) for path in rig.state.rglob("*")} == {(NOBODY, NOBODY)}


def test_a_last_checkpoint_that_the_disk_does_not_take_is_a_failure(rig):
    rig.configure(driver=DRIVER).start().until(lambda status: status["updates"])
    resource.prlimit(rig.process.pid, resource.RLIMIT_FSIZE, (2000, resource.RLIM_INFINITY))
    status, report = rig.end()
    assert (status, "cannot write the checkpoint" in report["error"]) == (1, True)
    assert "last state is lost" in rig.log.read_text()


def test_under_nohup_a_hangup_ends_nothing_and_the_log_says_what_does(rig):
    rig.configure(driver=DRIVER).start(under=["nohup"])
    for pid in (rig.process.pid, rig.loop_pid):
        os.kill(pid, signal.SIGHUP)
    ticks = rig.status()["ticks"]
    rig.until(lambda status: status["ticks"] > ticks + 10)
    assert rig.end()[0] == 0
    assert "The run ended: SIGTERM." in rig.log.read_text()
    assert "The run ended: --steps is reached." in rig("run", "--steps", 1)["stderr"]


def test_a_refused_run_with_arm_does_not_forget_that_the_rig_was_left_on(rig, tmp_path):
    with PtyDevice(tmp_path) as device:
        limits = ALWAYS_ON["limits"] | {"start_time": 1}
        rig.configure(**ALWAYS_ON | {"limits": limits}, driver=device.driver).start()
        until(device.is_driven)
        rig.kill()
        device.x = "ERROR"
        rig.configure(**ALWAYS_ON | {"limits": limits}, driver=device.driver | {"action": "MISSPELT {u}"})
        assert "no action was sent" in rig("run", "--arm", status=1)["error"]
        assert device.is_driven()
        assert read_latch(rig.state).stop_error
        device.x = 0.25
        assert rig("stop")["by"] == "driver"
        until(device.is_safe)


def test_a_run_with_arm_that_takes_control_clears_the_doubt_about_the_last_stop(rig):
    rig.configure(driver=DRIVER).start().kill()
    status = rig.start("--arm").until(lambda status: not status["stop_error"])
    assert (status["mode"], status["stop"]) == ("learn", None)


class Simulated(Integrator):
    simulated = True


def test_after_a_killed_simulation_the_stop_goes_to_the_rig_that_the_config_now_names(rig, tmp_path):
    rig.configure(driver={"kind": f"{__name__}:Simulated"}).start().kill()
    with PtyDevice(tmp_path) as device:
        rig.configure(**ALWAYS_ON, driver=device.driver)("safe")
        until(device.is_safe)
