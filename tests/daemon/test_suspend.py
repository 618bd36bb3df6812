"""A PC that sleeps. logind is played on a bus of our own, and the sleep by the boot clock."""

import contextlib
import os
import select
import shutil
import signal
import threading
import time

import pytest

from tests.support.process import until
from tests.support.standins import running
from tests.support.supply import ON, Supply

SLEEPING = """
import os, time
from cqctl_drivers.serial_driver import SerialDriver
real = time.clock_gettime
time.clock_gettime = lambda clock: real(clock) + 600 * (clock == time.CLOCK_BOOTTIME and os.path.exists({!r}))
"""
BUS = """<busconfig><listen>{}</listen><policy context="default">
<allow own="*"/><allow send_destination="*"/><allow receive_sender="*"/></policy></busconfig>"""


class Logind:
    """Grants each lock as a pipe, which closes when the lock is let go."""

    def __init__(self, address, grants_blocks):
        from jeepney import message_bus
        from jeepney.io.blocking import open_dbus_connection

        self._bus, self._grants_blocks = open_dbus_connection(address, enable_fds=True), grants_blocks
        self._bus.send_and_get_reply(message_bus.RequestName("org.freedesktop.login1"))
        self._locks, self.is_done = [], False
        self.thread = threading.Thread(target=self._serve)

    def held(self):
        return {lock for lock, pipe in self._locks if not select.select([pipe], [], [], 0)[0]}

    def announce_sleep(self):
        from jeepney import DBusAddress, new_signal

        manager = DBusAddress("/org/freedesktop/login1", interface="org.freedesktop.login1.Manager")
        self._bus.send(new_signal(manager, "PrepareForSleep", "b", (True,)))

    def _serve(self):
        from jeepney import MessageType, new_error, new_method_return

        with self._bus:
            while not self.is_done:
                with contextlib.suppress(TimeoutError):
                    if (
                        call := self._bus.receive(timeout=0.05)
                    ).header.message_type is MessageType.method_call:
                        what, _, _, mode = call.body
                        if mode == "block" and not self._grants_blocks:
                            self._bus.send(new_error(call, "org.freedesktop.DBus.Error.AccessDenied"))
                            continue
                        ours, theirs = os.pipe()
                        self._bus.send(new_method_return(call, "h", (theirs,)))
                        os.close(theirs)
                        self._locks.append(((what, mode), ours))


@pytest.fixture
def supply(tmp_path):
    with Supply(tmp_path / "tty") as supply:
        yield supply


@pytest.fixture(params=[True, False], ids=["on a desktop", "as a service"])
def logind(request, tmp_path, monkeypatch):
    if not shutil.which("dbus-daemon"):
        pytest.skip("dbus-daemon is not installed")
    address = f"unix:path={tmp_path}/bus"
    (tmp_path / "bus.conf").write_text(BUS.format(address))
    monkeypatch.setenv("DBUS_SYSTEM_BUS_ADDRESS", address)
    with running("dbus-daemon", f"--config-file={tmp_path}/bus.conf", "--print-address") as bus:
        bus.stdout.readline()
        logind = Logind(address, request.param)
        logind.thread.start()
        yield (
            logind,
            {("sleep", "delay")} | ({("sleep", "block"), ("idle", "block")} if request.param else set()),
        )
        logind.is_done = True
        logind.thread.join()


def test_sleep_is_held_off_while_the_rig_is_driven_and_until_it_is_safe(rig, supply, logind):
    logind, locks = logind
    rig.configure(**ON, driver=supply.driver).start()
    until(lambda: supply.is_driven() and logind.held() == locks)
    logind.announce_sleep()
    until(lambda: not logind.held())
    assert supply.is_safe()
    assert (rig.status()["fault"], rig.status()["stop"]) == ("the PC went to sleep", "confirmed")
    rig("arm")
    until(lambda: logind.held() == locks)


def test_a_sleep_that_nobody_announced_is_a_fault_on_waking(rig, supply, tmp_path):
    (tmp_path / "sleeping.py").write_text(SLEEPING.format(str(tmp_path / "slept")))
    rig.configure(**ON, driver=supply.driver | {"kind": "sleeping:SerialDriver"}).start()
    (tmp_path / "slept").touch()
    assert "the PC slept for 600.0 s" in rig.until(lambda status: status["fault"])["fault"]
    until(supply.is_safe)
    rig("arm")
    ticks = rig.status()["ticks"]
    assert rig.until(lambda status: status["ticks"] > ticks + 5)["mode"] == "learn"


def test_a_freeze_of_both_processes_is_a_fault_on_waking(rig, supply):
    rig.configure(**ON | {"limits": {"hang_time": 1}}, driver=supply.driver).start()
    for number in (signal.SIGSTOP, signal.SIGCONT):
        for pid in (rig.process.pid, rig.loop_pid):
            os.kill(pid, number)
        time.sleep(1.3 * (number is signal.SIGSTOP))
    assert "held up" in rig.until(lambda status: status["fault"])["fault"]
    until(supply.is_safe)
