"""What the device itself sees."""

import itertools
import math
import os
import signal
from pathlib import Path

import pytest

from cqctl.driver import BadSample, Drop, Stop
from cqctl.errors import DriverError
from cqctl.runtime.control_socket import Ending, NotRunning, ask
from tests.support.devices import ALWAYS_ON, POISON, SAFE, AskingDevice, PtyDevice, PushingDevice
from tests.support.drivers import Integrator
from tests.support.process import until
from tests.support.tables import merged

CLEAN = [signal.SIGTERM, signal.SIGINT, signal.SIGHUP]


@pytest.fixture(params=[PtyDevice, AskingDevice], ids=["pty", "zmq"])
def device(request, tmp_path):
    with request.param(tmp_path) as device:
        yield device


def drive(rig, device, **changes):
    rig.configure(**merged(ALWAYS_ON | {"driver": device.driver}, changes)).start()
    until(device.is_driven)


def assert_stays_safe(device):
    actions = device.actions
    assert set(actions[max(i for i, action in enumerate(actions) if action != SAFE) + 1 :]) == {SAFE}
    if isinstance(device, PtyDevice):
        until(lambda: device.commands[-1] == "DISABLE")


@pytest.mark.parametrize("target", ["supervisor", "loop"])
@pytest.mark.parametrize("number", CLEAN, ids=lambda number: number.name)
def test_a_clean_exit_is_safe_saves_and_sets_no_latch(rig, device, number, target):
    drive(rig, device)
    os.kill(rig.loop_pid if target == "loop" else rig.process.pid, number)
    status, report = rig.end(None)
    until(device.is_safe)
    assert_stays_safe(device)
    assert (status, report["mode"]) == (0, "learn")
    assert not {"running", "latch.json"} & {path.name for path in rig.state.iterdir()}
    assert (rig.state / "checkpoint.npz").exists() == (report["updates"] > 0)


@pytest.mark.parametrize(
    ("number", "cause"), [(signal.SIGKILL, "killed by signal 9"), (signal.SIGSTOP, "hung")]
)
def test_the_supervisor_makes_the_plant_safe_for_a_dead_or_hung_loop(rig, device, number, cause):
    drive(rig, device, limits={"hang_time": 1})
    os.kill(rig.loop_pid, number)
    status, report = rig.end(None)
    until(device.is_safe)
    assert_stays_safe(device)
    assert status == 3
    assert cause in report["fault"]
    assert cause in (rig.state / "latch.json").read_text()


def test_the_loop_makes_the_plant_safe_for_a_dead_supervisor(rig, device):
    drive(rig, device)
    rig.end(signal.SIGKILL)
    until(device.is_safe)
    assert_stays_safe(device)
    assert "did not exit cleanly" in rig("run", "--steps", 3, status=3)["fault"]
    assert_stays_safe(device)


def test_the_loop_makes_the_plant_safe_for_a_hung_supervisor(rig, device):
    drive(rig, device, limits={"hang_time": 1})
    rig.process.send_signal(signal.SIGSTOP)
    until(device.is_safe)
    rig.process.send_signal(signal.SIGCONT)
    assert "supervisor hung" in rig.until(lambda status: status["fault"])["fault"]
    assert_stays_safe(device)


def test_an_exception_in_the_driver_is_safe_and_named(rig, device):
    drive(rig, device, driver={"kind": device.faulty})
    device.x = POISON
    status, report = rig.end(None)
    until(device.is_safe)
    assert_stays_safe(device)
    assert status == 3
    assert "RuntimeError: the driver has a bug (in read" in report["fault"]


@pytest.mark.parametrize(("x", "cause"), [(None, "no good sample"), (math.nan, "finite"), (3, "limits.trip")])
@pytest.mark.parametrize("device", [PtyDevice, PushingDevice], ids=["pty", "zmq"], indirect=True)
def test_a_fault_is_safe_until_armed(rig, device, x, cause):
    drive(rig, device, limits={"blind_time": 0.7})
    device.x = x
    until(device.is_safe)
    before = rig.until(lambda status: status["fault"])
    assert cause in before["fault"]
    device.x = 0.25
    after = rig.until(lambda status: status["signals"]["x"] == 0.25 and status["ticks"] > before["ticks"] + 5)
    assert (after["mode"], after["updates"]) == ("fault", before["updates"])
    assert_stays_safe(device)
    assert rig.log.read_text().count("Fault") == 1
    rig("arm")
    until(device.is_driven)
    # A stop that went to a silent device is repeated once it speaks.
    assert [word for word, _ in itertools.groupby(device.commands)] in ([], ["ENABLE", "DISABLE", "ENABLE"])


def test_safe_stops_a_running_daemon_and_works_without_one_even_on_a_broken_config(rig, device):
    drive(rig, device)
    assert rig("safe")["by"] == "daemon"
    until(device.is_safe)
    rig("arm")
    until(device.is_driven)
    for pid in (rig.process.pid, rig.loop_pid):
        os.kill(pid, signal.SIGSTOP)
    for pid in (rig.loop_pid, rig.process.pid):
        os.kill(pid, signal.SIGKILL)
    rig.end(None)
    assert device.is_driven()
    rig.config.write_text("[loop\n")
    assert rig("safe")["action"] == {"u": SAFE}
    until(device.is_safe)


def test_no_first_sample_is_a_named_fault_with_the_safe_action(rig, tmp_path):
    with PtyDevice(tmp_path) as device:
        device.x = None
        rig.configure(**merged(ALWAYS_ON, {"driver": device.driver, "limits": {"start_time": 0.2}}))
        report = rig("run", "--steps", 3, status=3)
        until(device.is_safe)
    assert "no first sample" in report["fault"]
    assert (set(device.actions), report["updates"]) == ({SAFE}, 0)


def test_another_device_on_the_port_gets_no_action(rig, tmp_path):
    with PtyDevice(tmp_path) as device:
        device.x = "ERROR"
        rig.configure(driver=device.driver, limits={"start_time": 0.5})
        assert "ERROR" in rig("run", status=1)["error"]
    assert device.heard == []
    assert not (rig.state / "running").exists()


def test_a_rig_armed_before_its_first_sample_is_disabled_if_none_comes(rig, tmp_path):
    with PtyDevice(tmp_path) as device:
        device.x = "ERROR"
        rig.configure(driver=device.driver, limits={"start_time": 3}).start("--mode", "safe", ticks=0)
        rig("arm")
        until(lambda: "ENABLE" in device.commands)
        until(lambda: device.commands[-1] == "DISABLE")
        assert "no first sample" in rig.until(lambda status: status["fault"])["fault"]


def test_observe_never_writes(rig, tmp_path):
    with PtyDevice(tmp_path) as device:
        device.x = "0.5,1"
        rig.configure(driver=device.driver | {"fields": ["x", "u"]})
        assert rig("run", "--mode", "observe", "--steps", 20)["updates"] > 0
    assert device.heard == []


def test_a_missing_port_is_named(rig, tmp_path):
    rig.configure(driver={"kind": "serial", "port": str(tmp_path / "ttyACM9")})
    assert "ttyACM9" in rig("run", status=1)["error"]


def test_a_dead_endpoint_is_named(rig, tmp_path):
    rig.configure(driver={"kind": "zmq", "connect": f"ipc://{tmp_path}/nobody"}, limits={"start_time": 0.2})
    assert "nobody" in rig("run", "--steps", 2, status=3)["fault"]


class Unstoppable(Integrator):
    def confirm_stop(self):
        return Stop.FAILED


class BeyondRescue(Integrator):
    def rescue(self):
        return Stop.FAILED


@pytest.mark.parametrize("kind", ["Unstoppable", "BeyondRescue"])
def test_a_stop_that_the_driver_calls_failed_is_not_taken_for_sent(rig, kind):
    rig.configure(driver={"kind": f"{__name__}:{kind}"})
    assert "check the rig" in rig("safe", status=3)["error"]
    os.kill(rig.start("--arm").loop_pid, signal.SIGKILL)
    assert rig.end(None)[1]["stop"] == "failed"


class Balking(Integrator):
    """It raises once in the call that a file names."""

    def _balk(self, call):
        if Path(call).exists():
            Path(call).unlink()
            raise DriverError(f"the card is too busy to {call}")

    def start(self):
        self._balk("start")

    def write(self, action):
        with Path("actions").open("a") as file:
            print(action["u"], file=file)

    def make_safe(self):
        self._balk("stop")
        super().make_safe()


@pytest.mark.parametrize(("mode", "command", "call"), [("learn", "stop", "stop"), ("safe", "arm", "start")])
def test_a_driver_that_raises_in_a_command_ends_the_run_safe(rig, tmp_path, mode, command, call):
    rig.configure(**ALWAYS_ON, driver={"kind": f"{__name__}:Balking"}).start("--mode", mode, cwd=tmp_path)
    (tmp_path / call).touch()
    with pytest.raises((Ending, NotRunning)):
        ask(rig.state, command)
    status, report = rig.end(None)
    assert (status, report["fault"]) == (3, f"the card is too busy to {call}")
    assert float((tmp_path / "actions").read_text().split()[-1]) == SAFE


class Jammed(Integrator):
    def make_safe(self):
        raise OSError("the card has gone")


def test_a_stop_that_raises_in_mode_observe_has_failed(rig):
    rig.configure(driver={"kind": f"{__name__}:Jammed"}, limits={"trip": "x > 0"})
    assert rig("run", "--mode", "observe", status=3)["stop"] == "failed"


class Late(Integrator):
    """It speaks only once it has been stopped, and only then finds that the stop has failed."""

    is_stopped, samples = False, 0

    def read(self, deadline):
        self.samples += self.is_stopped
        return {"x": 0.5, "u": 1.0} if self.samples else BadSample(Drop.STALE)

    def make_safe(self):
        self.is_stopped = True

    def confirm_stop(self):
        return Stop.FAILED if self.samples else Stop.PENDING


def test_the_first_sample_does_not_end_the_check_of_a_stop_into_mode_observe(rig):
    rig.configure(driver={"kind": f"{__name__}:Late"}).start(ticks=0)
    ask(rig.state, "mode", mode="observe")
    rig.until(lambda status: status["stop"] == "failed")
