"""What the daemon relies on, checked for every driver, transport and way of talking."""

import contextlib
import json
import math
import os
import signal
import struct
import time
from dataclasses import dataclass
from typing import Any

import pytest

from cqctl.config.drivers import resolve
from cqctl.driver import BadSample
from cqctl.errors import ConfigError
from cqctl_drivers.codecs.native import seal, unseal
from tests.support.standins import (
    PATIENCE,
    Asker,
    SerialDevice,
    ZmqPeer,
    good_sample,
    make_rig,
    read,
    wait_for,
)

SAFE = 0.25  # not zero, so that a driver cannot be right by accident


class Plant:
    """Its one field is the action in force."""

    def __init__(self):
        self.actions = []
        self._count = 0

    @property
    def x(self):
        return self.actions[-1] if self.actions else SAFE

    def native(self, line):
        verb, *words = line.decode().split()
        if "u=" in line.decode():
            self.actions.append(float(words[-1][2:]))
        if verb == "hello":
            return f"plant {words[0]} actions=u can=act".encode()
        self._count += 1
        return f"sample {words[0]} {self._count} x={self.x}".encode() if verb == "get" else None

    def sealed(self, line):
        return (reply := self.native(unseal(line))) and seal(reply) + b"\n"

    def text(self, line):
        if line == b"?":
            return self.line()
        self.actions.append(float(line))
        return b"OK\n"

    def line(self):
        return b"%f\n" % self.x

    def json(self, message):
        self.obey(message)
        return self.object()

    def obey(self, message):
        self.actions.append(json.loads(message)["u"])

    def object(self):
        return b'{"x": %f}' % self.x

    def packed(self, record):
        self.actions.append(*struct.unpack("<f", record))
        return struct.pack("<d", self.x)


def link(name, plant, folder):
    """A stand-in, and the [driver] table for it."""
    port = folder / "tty"
    serial, text = {"kind": "serial", "port": str(port)}, {"codec": "text", "action": "{u}", "reply": "ack"}
    match name.split():
        case ["serial", "native"]:
            return SerialDevice(port, plant.sealed), serial
        case ["serial", "polled"]:
            return SerialDevice(port, plant.text), serial | text | {"poll": [{"send": "?", "fields": ["x"]}]}
        case ["serial", "stream"]:
            return SerialDevice(port, plant.text, plant.line), serial | text | {"fields": ["x"]}
        case ["serial", "struct"]:
            keys = {"codec": "struct", "layout": "d", "action_layout": "f", "fields": ["x"], "reply": "state"}
            return SerialDevice(port, plant.packed, command=b"(....)"), serial | keys
        case ["rep", "json"]:
            keys = {"kind": "zmq", "pattern": "rep", "bind": f"ipc://{folder}/rig", "codec": "json"}
            return Asker(keys["bind"], plant.object, plant.obey), keys
        case [pattern, "native"]:
            peer = ZmqPeer(folder, pattern, plant.native)
        case ["dealer" | "req" as pattern, "json"]:
            peer = ZmqPeer(folder, pattern, plant.json)
        case [pattern, "json"]:
            peer = ZmqPeer(folder, pattern, plant.obey, plant.object)
    return peer, {"kind": "zmq", "codec": name.split()[1], **peer.keys}


LINKS = [
    *(f"serial {way}" for way in ("native", "polled", "stream", "struct")),
    *(f"{pattern} {codec}" for pattern in ZmqPeer.TYPES for codec in ("native", "json")),
    "rep json",
]
SIMULATED = {
    "sim": ({"kind": "sim", "plant": "pendulum"}, "speed"),
    "gym": ({"kind": "gym", "env": "Pendulum-v1"}, "obs2"),
}


@dataclass
class Case:
    table: dict[str, Any]
    rig: Any
    plant: Plant | None = None
    standin: Any = None

    def build(self):
        driver_class, settings = resolve(self.table, None)
        return driver_class(settings, self.rig)

    @contextlib.contextmanager
    def opened(self):
        driver = self.build()
        driver.attach()
        driver.open()
        with contextlib.closing(driver):
            yield driver


@pytest.fixture
def case(request, tmp_path):
    if request.param in SIMULATED:
        table, field = SIMULATED[request.param]
        yield Case(table, make_rig([field], {"torque": SAFE}, h=0.05))
    else:
        plant = Plant()
        standin, table = link(request.param, plant, tmp_path)
        with standin:
            yield Case(table, make_rig(safe={"u": SAFE}), plant, standin)


every_driver = pytest.mark.parametrize("case", [*LINKS, *SIMULATED], indirect=True)
every_link = pytest.mark.parametrize("case", LINKS, indirect=True)


def drive(driver, value):
    """Until the plant reports that it took the action."""
    deadline = time.monotonic() + PATIENCE
    while good_sample(driver)["x"] != value:
        assert time.monotonic() < deadline
        driver.write({"u": value})
    driver.write({"u": value})


@every_driver
def test_a_whole_life_gives_finite_samples_that_follow_the_action(case):
    [field], [action] = case.rig.fields, case.rig.safe
    with case.opened() as driver:
        first = good_sample(driver)[field]
        driver.start()
        driver.write({action: 2.0})

        def moved():
            value = good_sample(driver)[field]
            driver.write({action: 2.0})
            return value > first

        wait_for(moved)
        good_sample(driver)
        if not driver.reset():
            driver.write(case.rig.safe)
        good_sample(driver)
        driver.make_safe()
        driver.start()
        assert math.isfinite(good_sample(driver)[field])


@every_driver
def test_unknown_keys_are_refused(case):
    with pytest.raises(ConfigError, match=r"driver\.colour is not a key"):
        resolve(case.table | {"colour": "red"}, None)


@every_link
def test_building_touches_nothing_and_reading_moves_nothing(case):
    case.build()
    assert case.standin.heard == []
    with case.opened() as driver:
        for _ in range(3):
            good_sample(driver)
    must_answer = not driver.passive or case.table.get("pattern") == "rep"
    assert set(case.plant.actions) == ({SAFE} if must_answer else set())


@every_link
def test_the_last_word_is_the_safe_action(case):
    with case.opened() as driver:
        drive(driver, 2.0)
        driver.make_safe()
        driver.await_stop()
    wait_for(lambda: case.plant.x == SAFE)


@every_link
def test_the_copy_from_before_the_fork_makes_safe_after_the_loop_is_killed(case, monkeypatch):
    monkeypatch.setattr("cqctl_drivers.dialogues.asked.CONNECT_TIME", 2.0)
    driver = case.build()
    driver.attach()
    if (loop := os.fork()) == 0:
        try:
            driver.open()
            drive(driver, 2.0)
            good_sample(driver)
        finally:
            os.kill(os.getpid(), signal.SIGKILL)
    os.waitpid(loop, 0)
    assert case.plant.x == 2.0
    driver.rescue()
    wait_for(lambda: case.plant.x == SAFE)


@every_link
def test_no_old_action_reaches_a_plant_that_comes_back(case):
    with case.opened() as driver:
        drive(driver, 2.0)
        case.standin.__exit__()
        wait_for(lambda: isinstance(read(driver, 0.02), BadSample))
        for _ in range(5):
            driver.write({"u": 3.0})
            assert isinstance(read(driver, 0.01), BadSample)
        driver.write(case.rig.safe)
        case.standin.__enter__()
        drive(driver, 1.0)
    assert 3.0 not in case.plant.actions
