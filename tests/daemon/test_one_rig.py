"""Whoever drives a rig is found by a stop, and keeps others away from it."""

import json
import os
import shutil
import signal

import pytest

from cqctl.runtime.claims import file_address
from cqctl.runtime.control_socket import Forbidden, ask
from cqctl.runtime.remote_stop import stop_daemon
from cqctl.storage.latch import read_latch
from tests.support.devices import ALWAYS_ON, PushingDevice
from tests.support.drivers import DRIVER
from tests.support.process import cqctl, until
from tests.support.supply import ON, Supply

NOBODY = 65534


@pytest.fixture
def device(rig, tmp_path):
    with PushingDevice(tmp_path) as device:
        rig.configure(**ALWAYS_ON, driver=device.driver).start()
        until(device.is_driven)
        yield device


@pytest.fixture
def supply(rig, tmp_path):
    with Supply(tmp_path / "tty") as supply:
        rig.configure(**ON, driver=supply.driver).start()
        until(supply.is_driven)
        yield supply


def test_a_stop_finds_the_daemon_by_its_config_or_its_endpoint_and_no_second_one_starts(
    rig, device, tmp_path
):
    copy = shutil.copy(rig.config, tmp_path / "copy.toml")
    for command in ("run", "probe"):
        refused = cqctl(command, copy)
        assert (refused.returncode, f"process {rig.process.pid}" in refused.stderr) == (1, True)
    assert rig.status()["mode"] == "learn"
    assert json.loads(cqctl("safe", copy, "--json").stdout)["by"] == "daemon"
    assert (rig.status()["mode"], device.is_safe()) == ("safe", True)
    rig("arm")
    until(device.is_driven)
    rig.config.write_text("broken")
    assert rig("stop", "--state-dir", tmp_path / "forgotten")["stop"] == "sent"
    assert device.is_safe()


def test_a_users_driver_is_known_by_its_config_file(rig, tmp_path):
    rig.configure(driver=DRIVER).start()
    assert "one daemon" in rig("run", "--state-dir", tmp_path / "other", status=1)["error"]
    with pytest.raises(Forbidden, match="only `status` and `stop`"):
        ask(file_address(rig.config), "arm")
    if os.geteuid() == 0:
        os.seteuid(NOBODY)
        try:
            with pytest.raises(Forbidden, match="only its user and group"):
                ask(str(rig.config), "stop")
        finally:
            os.seteuid(0)
    assert rig.status()["mode"] == "learn"


def test_the_original_of_the_services_config_leads_to_the_service(rig, tmp_path, monkeypatch):
    monkeypatch.setattr("cqctl.runtime.claims.SERVICE_CONFIGS", tmp_path)
    rig.configure(driver=DRIVER).start()
    (home := tmp_path / "home").mkdir()
    shutil.copy(rig.config, home)
    assert stop_daemon(home / "rig.toml", home / "rig.state")["pid"] == rig.process.pid


def test_a_daemon_whose_directory_is_moved_faults_and_its_state_follows(rig, supply, tmp_path):
    old = rig.state.rename(tmp_path / "old.state")
    until(supply.is_safe)
    status = rig("stop")
    assert (status["stop"], "moved or deleted" in status["fault"]) == ("confirmed", True)
    assert "not armed" in rig("arm", "--state-dir", old, status=1)["error"]
    assert rig.end()[0] == 3
    assert "moved or deleted" in read_latch(old).fault
    assert (old / "checkpoint.npz").exists()
    assert not rig.state.exists()


def test_a_daemon_that_does_not_answer_is_no_stopped_one(rig, device):
    for pid in (rig.process.pid, rig.loop_pid):
        os.kill(pid, signal.SIGSTOP)
    assert "check the rig" in rig("safe", status=3)["error"]
    assert device.is_safe()


@pytest.mark.parametrize("command", [["safe"], ["stop"], ["run", "--steps", 1]], ids=lambda words: words[0])
def test_after_a_crash_the_driven_rig_is_stopped_whatever_the_config_now_says(rig, supply, tmp_path, command):
    with Supply(tmp_path / "other") as other:
        rig.configure(**ON, driver=other.driver).kill()
        assert supply.is_driven()
        rig(*command, status=3 * (command[0] == "run"))
        assert supply.is_safe()
        assert (other.heard == []) == (command[0] != "run")
    assert (read_latch(rig.state).halted, read_latch(rig.state).stop_error) == ("fault", None)


def test_refusals_teach_nothing_and_a_failed_stop_is_tried_until_it_arrives(rig, supply):
    supply.turn("refusing")
    updates = rig.until(lambda status: status["dropped"]["refused"])["updates"]
    status = rig.until(lambda status: status["stop"] == "failed")
    assert (status["updates"], "**ERROR: -221" in status["fault"]) == (updates, True)
    assert "check the rig" in cqctl("status", rig.config).stdout
    supply.turn("healthy")
    status = rig.until(lambda status: status["stop"] == "confirmed")
    assert (status["mode"], status["stop_error"], supply.is_safe()) == ("fault", None, True)


def test_a_bath_that_is_deaf_after_each_setting_gets_on_stop_and_the_ticks_go_on(rig, tmp_path):
    with Supply(tmp_path / "tty", acks=False, streams=True) as bath:
        rig.configure(**ON, driver=bath.driver).start()
        until(bath.is_driven)
        bath.turn("dozing")
        ticks, status = rig.status()["ticks"], rig("stop")
        assert (status["mode"], status["stop"], bath.is_safe()) == ("safe", "sent", True)
        assert status["ticks"] > ticks + 5


def test_a_serial_rig_on_its_own_clock_keeps_to_an_explicit_blind_time(rig, tmp_path):
    with Supply(tmp_path / "tty") as supply:
        changes = {"driver": supply.driver, "loop": {"clock": "plant"}, "limits": {"blind_time": 1}}
        rig.configure(**ON | changes).start()
        supply.x = None
        assert "blind_time" in rig.until(lambda status: status["fault"])["fault"]
        until(supply.is_safe)


def test_a_users_driver_whose_link_is_down_is_not_taken_to_have_stopped(rig, tmp_path):
    source = "from cqctl.driver import *\nclass Daq(Driver):\n samples = [{'x': 0}] * 2\n write = print\n"
    source += " def read(self, _): return self.samples.pop() if self.samples else BadSample(Drop.SILENT)"
    (tmp_path / "mydaq.py").write_text(source)
    rig.configure(driver={"kind": "mydaq:Daq"})
    assert rig("run", "--steps", 2)["stop"] == "sent"
    assert "check the rig" in rig("run", "--steps", 3, status=3)["fault"]
