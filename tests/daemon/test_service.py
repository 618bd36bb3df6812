import json
import os
import re
import shutil
import signal
import socket
import stat
import subprocess

import pytest

import cqctl as package
from cqctl.runtime.systemd import Notifier
from tests.support.drivers import DRIVER
from tests.support.process import cqctl

needs_systemd = pytest.mark.skipif(not shutil.which("systemd-analyze"), reason="systemd is not installed")
BREAK_US = (
    "PrivateDevices|DevicePolicy|ProtectClock|RestrictRealtime|@resources|MemoryDenyWriteExecute|ProtectHome"
)


def install(config, *arguments):
    result = cqctl("service", "install", config, *arguments, "--json", umask=0o077)
    assert result.returncode == 0, result.stderr
    return json.loads(result.stdout)


@needs_systemd
def test_a_dry_run_writes_nothing_and_shows_a_valid_hardened_unit(rig, tmp_path):
    rig.configure(driver=DRIVER)
    text = install(rig.config, "--dry-run", "--root", tmp_path / "root")["unit_text"]
    assert not (tmp_path / "root").exists()
    (unit := tmp_path / "cqctl@.service").write_text(text)
    verified = subprocess.run(
        ["systemd-analyze", "verify", "--recursive-errors=no", unit], capture_output=True
    )
    assert (verified.returncode, verified.stderr) == (0, b"")
    subprocess.run(["systemd-analyze", "security", "--offline=true", "--threshold=30", unit], check=True)
    assert not re.search(BREAK_US, text)


@needs_systemd
@pytest.mark.skipif(os.geteuid() != 0, reason="making the service's user needs root")
def test_installing_carries_the_learning_over_and_overwrites_nothing_of_the_owners(rig, tmp_path):
    rig.configure(driver=DRIVER)("run", "--steps", 5)
    root, learnt = tmp_path / "root", package.load(rig.state).q
    install(rig.config, "--root", root, "--mode", "frozen")
    assert "cqctl" in (root / "etc/passwd").read_text()
    assert "dialout" in (root / "etc/group").read_text()
    assert all((root / name).stat().st_mode & stat.S_IROTH for name in ("etc/cqctl", "etc/cqctl/rig.toml"))
    assert (root / "etc/systemd/system/multi-user.target.wants/cqctl@rig.service").is_symlink()
    assert "CQCTL_MODE=frozen" in (root / "etc/systemd/system/cqctl@rig.service.d/mode.conf").read_text()

    (root / "etc/cqctl/rig.toml").write_text("# edited")
    rig("run", "--steps", 5)
    install(rig.config, "--root", root)
    assert [path.read_text() for path in root.glob("etc/cqctl/rig.kept-*")] == ["# edited"]
    assert (package.load(root / "var/lib/cqctl/rig").q == learnt).all()


def test_a_file_name_that_is_no_unit_name_is_refused(rig, tmp_path):
    odd = rig.configure(driver=DRIVER).config.rename(tmp_path / "my rig%n.toml")
    assert cqctl("service", "install", odd, "--dry-run").returncode == 2


def test_the_watchdog_is_fed_only_while_the_loop_is_alive(rig, tmp_path):
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as manager:
        manager.bind(str(tmp_path / "notify"))
        manager.settimeout(30)
        rig.log.touch()
        journal = rig.log.stat()
        environment = {
            "NOTIFY_SOCKET": str(tmp_path / "notify"),
            "WATCHDOG_USEC": "400000",
            "JOURNAL_STREAM": f"{journal.st_dev}:{journal.st_ino}",
        }
        rig.configure(driver=DRIVER, limits={"hang_time": 60}).start(env=os.environ | environment)

        def expect(field):
            while field not in manager.recv(4096).decode().splitlines():
                pass

        expect("READY=1")
        expect("WATCHDOG=1")
        rig("stop")
        expect("STATUS=safe")
        os.kill(rig.loop_pid, signal.SIGSTOP)
        manager.settimeout(1)
        with pytest.raises(TimeoutError):  # noqa: PT012
            for _ in range(30):
                expect("WATCHDOG=1")
        manager.settimeout(30)
        os.kill(rig.loop_pid, signal.SIGCONT)
        expect("WATCHDOG=1")
        rig.process.terminate()
        expect("STOPPING=1")
        expect("EXTEND_TIMEOUT_USEC=60000000")
    assert rig.end(None)[0] == 0
    assert "<6>Mode safe." in rig.log.read_text()


def test_a_watchdog_that_is_meant_for_another_process_is_not_fed(tmp_path, monkeypatch):
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as manager:
        manager.bind(str(tmp_path / "notify"))
        for name, value in {
            "NOTIFY_SOCKET": tmp_path / "notify",
            "WATCHDOG_USEC": 1,
            "WATCHDOG_PID": 1,
        }.items():
            monkeypatch.setenv(name, str(value))
        notifier = Notifier()
        notifier.feed_watchdog(100.0)
        notifier.notify(READY=1)
        assert manager.recv(99) == b"READY=1\n"
