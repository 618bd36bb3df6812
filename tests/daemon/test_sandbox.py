"""What the unit and the udev rules leave to a rig, and to the rest of the PC."""

import grp
import os
import re
import socket
import sys
from fnmatch import fnmatchcase
from types import SimpleNamespace

import pytest

from cqctl.config.reader import validate
from cqctl.runtime import sandbox
from cqctl.runtime.service import DEPLOY, installation
from tests.support.drivers import DRIVER
from tests.support.process import cqctl
from tests.support.tables import tables

UNIT = (DEPLOY / "cqctl@.service").read_text()


def config_with(**driver):
    return validate(tables(driver={"kind": "serial", **driver}), with_driver=False)


def is_kept_from_modem_manager(files, driver, ids):
    """udev's matching, as far as these rules use it."""
    port = {"ACTION": "add", "SUBSYSTEM": "tty", "KERNEL": "ttyACM0" if driver == "cdc_acm" else "ttyUSB0"}
    port |= {"ENV{ID_USB_DRIVER}": driver, "ENV{ID_VENDOR_ID}": ids[:4], "ENV{ID_MODEL_ID}": ids[5:]}
    rules = b"".join(content for path, content in files.items() if path.suffix == ".rules").decode()
    return any(
        all(
            any(fnmatchcase(port.get(key, ""), each) for each in patterns.split("|")) == (sign == "==")
            for key, sign, patterns in re.findall(r'([\w{}]+)([=!]=)"(.*?)"', line)
        )
        for line in rules.splitlines()
        if "ID_MM_" in line
    )


@pytest.mark.parametrize("port", ["/dev/ttyACM7", "hwgrep://0483:5740"])
def test_modem_manager_keeps_its_modems_and_loses_the_rig(rig, tmp_path, monkeypatch, port):
    plugged = [("/dev/ttyACM7", 0x0483, 0x5740), ("/dev/ttyACM0", 0x1546, 0x1146)]
    ports = [SimpleNamespace(device=device, vid=vid, pid=pid) for device, vid, pid in plugged]
    monkeypatch.setattr("serial.tools.list_ports.comports", lambda: ports)
    files = installation(
        rig.configure().config, config_with(port=port), rig.state, "safe", None, tmp_path
    ).files
    for modem in [("cdc_acm", "1546:1146"), ("option", "2c7c:0125"), ("qcaux", "106c:3714")]:
        assert not is_kept_from_modem_manager(files, *modem)
    for board in [("cdc_acm", "0483:5740"), ("cdc_acm", "2341:0043"), ("ch341", "1a86:7523")]:
        assert is_kept_from_modem_manager(files, *board)


def test_exec_stop_post_asks_for_as_much_time_as_a_start_has(rig, tmp_path):
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as manager:
        manager.bind(str(tmp_path / "notify"))
        environment = os.environ | {"NOTIFY_SOCKET": str(tmp_path / "notify"), "SERVICE_RESULT": "signal"}
        cqctl("safe", rig.configure(driver=DRIVER).config, env=environment)
        seconds = re.search(r"^TimeoutStartSec=(\d+)", UNIT, re.M)[1]
        assert manager.recv(99, socket.MSG_DONTWAIT).decode() == f"EXTEND_TIMEOUT_USEC={seconds}000000\n"
    assert "\nNotifyAccess=exec\n" in UNIT  # or systemd hears only the main process


def test_a_driver_may_open_a_can_socket():
    assert "AF_CAN" in re.search(r"^RestrictAddressFamilies=(.*)", UNIT, re.M)[1].split()


def about_the_driver(**keys):
    return [text for text in sandbox.obstacles(config_with(**keys), "cqctl@rig") if text.startswith("driver")]


@pytest.mark.parametrize(
    ("keys", "words"),
    [
        ({"connect": "ipc:///tmp/rig"}, "driver.connect: .*/tmp.* /run/cqctl"),
        ({"curve": {"secret_key_file": "/var/tmp/key"}}, "driver.curve.secret_key_file: .*cannot see"),
        ({"action_bind": "ipc:///srv/rig"}, "may not write /srv/rig"),
        ({"pins": ["/sys/class/pwm/pwmchip0"]}, "ProtectKernelTunables=no.*systemctl edit cqctl@rig"),
    ],
)
def test_a_path_that_the_sandbox_hides_is_named_with_the_way_out(keys, words):
    (text,) = about_the_driver(**keys)
    assert re.search(words, text)


def test_paths_that_will_work_bring_no_warning():
    assert not about_the_driver(
        bind="ipc:///run/cqctl/rig", connect="ipc:///srv/a", port="/dev/null", u="U {u}"
    )


@pytest.mark.parametrize(
    ("group", "mode", "words"), [("i2c", 0o660, "usermod -aG i2c"), ("i2c", 0o600, "udev")]
)
def test_a_device_of_another_group_is_named_with_the_way_out(monkeypatch, group, mode, words):
    stat, node = os.stat, SimpleNamespace(st_mode=mode, st_gid=117)
    monkeypatch.setattr(os, "stat", lambda path, **more: node if "i2c-1" in str(path) else stat(path, **more))
    monkeypatch.setattr(grp, "getgrgid", lambda _: SimpleNamespace(gr_name=group))
    assert words in about_the_driver(bus="/dev/i2c-1")[0]


def test_installing_warns_of_a_venv_and_an_endpoint_under_tmp(rig, monkeypatch):
    rig.configure(driver={"kind": "zmq", "connect": "ipc:///tmp/cqctl-test-rig"})
    assert "cannot see /tmp/cqctl-test-rig" in cqctl("service", "install", rig.config, "--dry-run").stderr
    monkeypatch.setattr(sys, "executable", "/var/tmp/python")
    assert any("installed under /var/tmp" in text for text in sandbox.obstacles(config_with(), "cqctl@rig"))
