"""Several [[driver]] tables as one driver."""

import contextlib
import json
import threading

import pytest

from cqctl import driver_group
from cqctl.config.drivers import driver_kind, make_driver
from cqctl.config.reader import read_config, validate
from cqctl.driver import Driver, Drop, Stop
from cqctl.errors import ConfigError, DriverError
from cqctl.runtime.claims import claiming
from cqctl.runtime.control_socket import ControlServer
from cqctl.runtime.direct_stop import send_stop, stop_former_rig
from cqctl.runtime.remote_stop import stop_daemon
from cqctl.runtime.sandbox import obstacles
from cqctl.storage.last_config import keep_config
from cqctl.storage.latch import note_stop
from tests.support.standins import PATIENCE, SerialDevice, ZmqPeer, good_sample, read, reason, wait_for
from tests.support.supply import Supply
from tests.support.tables import tables, toml

METER = {"kind": "serial", "port": "meter", "codec": "text", "poll": [{"send": "READ?", "read": "{x}K"}]}
SUPPLY = {"kind": "serial", "port": "supply", "codec": "text", "action": "U {u}"}
JSON = {"kind": "zmq", "connect": "ipc://unopened", "codec": "json"}
TWO_ACTIONS = {"action": {"v": {"values": [0, 1], "safe": 0}}}


class Blocked(Driver):
    released = threading.Event()

    def read(self, deadline):
        return {}

    def write(self, action):
        self.released.wait(PATIENCE)


def build(*devices, **changes):
    return make_driver(validate(tables(driver=list(devices), **({"loop": {"h": 0.2}} | changes))))


@contextlib.contextmanager
def opened(*devices, **changes):
    driver = build(*devices, **changes)
    driver.attach()
    try:
        driver.open()
        yield driver
    finally:
        driver.close()


@pytest.fixture
def meter(tmp_path):
    with SerialDevice(tmp_path / "meter", lambda command: b"0.5K\n") as device:
        device.driver = METER | {"port": device.port}
        yield device


@pytest.fixture
def supply(tmp_path):
    with Supply(tmp_path / "supply") as device:
        device.driver = SUPPLY | {"port": device.port, "ack": "OK", "on_start": "ON", "on_stop": "OFF"}
        yield device


def drive(driver, supply, **others):
    good_sample(driver)
    driver.start()
    driver.write({"u": 1.0, **others})
    wait_for(supply.is_driven)


def test_a_meter_and_a_supply(meter, supply):
    with opened(meter.driver, supply.driver) as driver:
        drive(driver, supply)
        assert read(driver) == {"x": 0.5}
        driver.make_safe()
        assert (driver.await_stop(), supply.is_safe()) == (Stop.CONFIRMED, True)
    assert set(meter.heard) == {b"READ?"}


def test_devices_are_asked_at_once(meter, tmp_path):
    both_asked = threading.Barrier(2, timeout=PATIENCE)
    meter.answer = lambda command: (both_asked.wait(), b"0.5K\n")[1]
    with SerialDevice(tmp_path / "other", lambda command: (both_asked.wait(), b"x=9,y=2\n")[1]) as other:
        table = SUPPLY | {"port": other.port, "poll": [{"send": "?", "fields": ["y"]}], "timeout": PATIENCE}
        with opened(meter.driver | {"timeout": PATIENCE}, table, limits={"trip": "y > 5"}) as driver:
            assert read(driver) == {"x": 0.5, "y": 2}


@pytest.mark.parametrize("pattern", ["pubsub", "pushpull"])
def test_zeromq_as_the_sensor_or_the_actuator_beside_serial(tmp_path, meter, supply, pattern):
    with ZmqPeer(tmp_path, pattern, stream=lambda: b'{"x": 0.25}') as peer:
        table = {"kind": "zmq", "codec": "json", "pattern": pattern}
        with opened(table | {"connect": peer.keys["connect"]}, supply.driver) as driver:
            drive(driver, supply)
            assert good_sample(driver) == {"x": 0.25}
        with opened(meter.driver, table | {"action_connect": peer.keys["action_connect"]}) as driver:
            good_sample(driver)
            driver.write({"u": 1.0})
            driver.make_safe()
            assert driver.await_stop() is Stop.SENT
            assert [json.loads(each)["u"] for each in wait_for(lambda: peer.heard[:2])] == [1, 0]


@pytest.mark.parametrize(
    ("link", "expected"), [("deaf", Drop.SILENT), ("refusing", Drop.REFUSED), ("gone", Drop.DISCONNECTED)]
)
def test_the_supplys_failure_spoils_the_sample(meter, supply, link, expected):
    with opened(meter.driver, supply.driver) as driver:
        drive(driver, supply)
        good_sample(driver)
        supply.turn(link)
        driver.write({"u": -1.0})
        bad = read(driver)
        assert (bad.reason, bad.detail.startswith(supply.port)) == (expected, True)


def test_a_dead_meter_neither_fails_a_stop_nor_keeps_it_from_being_tried_again(meter, supply):
    with opened(meter.driver, supply.driver) as driver:
        drive(driver, supply)
        meter.__exit__()
        supply.link = "refusing"
        driver.make_safe()
        with pytest.raises(DriverError, match="ERROR: -221"):
            driver.await_stop()
        supply.link = "healthy"
        wait_for(lambda: driver.may_retry_stop(read(driver)))
        driver.make_safe()
        assert (driver.await_stop(), supply.is_safe()) == (Stop.CONFIRMED, True)


def test_no_supply_is_enabled_beside_a_meter_that_has_never_spoken(meter, supply):
    answer, meter.answer = meter.answer, lambda command: None
    with opened(meter.driver, supply.driver) as driver:
        assert reason(read(driver, 0.05)) is Drop.SILENT
        driver.start()
        assert not supply.heard
        meter.answer = answer
        good_sample(driver)
        wait_for(lambda: supply.is_enabled)


def test_on_the_plants_clock_one_devices_sample_waits_for_the_others(meter, tmp_path):
    with SerialDevice(tmp_path / "other") as other:
        table = SUPPLY | {"port": other.port, "fields": ["y"]}
        with opened(meter.driver, table, limits={"trip": "y > 5"}, loop={"clock": "plant"}) as driver:
            wait_for(lambda: reason(read(driver, 0.05)) is Drop.SILENT and meter.heard)
            other.deliver(b"2\n")
            assert good_sample(driver) == {"x": 0.5, "y": 2}
    assert len(meter.heard) == 1


@pytest.mark.parametrize("is_fresh", [False, True], ids=["in the loop", "in a fresh process"])
def test_a_driver_that_hangs_keeps_no_other_from_its_whole_stop(meter, supply, monkeypatch, is_fresh):
    monkeypatch.setattr(driver_group, "CHECKING_TIME", 2)
    monkeypatch.setattr(driver_group, "RESCUE_TIME", 2)
    monkeypatch.setattr(driver_group, "CLOSING_TIME", 0.1)
    monkeypatch.setattr("tests.support.drivers.Blocked", Blocked, raising=False)
    devices = {"kind": "tests.support.drivers:Blocked"}, meter.driver, supply.driver
    supply.u, supply.is_enabled, supply.link = 1.0, True, "dozing"  # so it hears OFF only when it is repeated

    def stop():
        if is_fresh:
            return build(*devices, **TWO_ACTIONS).make_safe_unattached()
        with opened(*devices, **TWO_ACTIONS) as driver:
            driver.make_safe()
            return driver.await_stop()

    with pytest.raises(DriverError, match="hangs in its stop"):
        stop()
    assert supply.is_safe()


def test_a_port_that_is_missing_or_claimed_keeps_no_other_from_a_direct_stop(tmp_path, meter, supply):
    path, other = tmp_path / "rig.toml", SUPPLY | {"port": str(tmp_path / "other"), "action": "V {v}"}
    driver = build(other, meter.driver, supply.driver, **TWO_ACTIONS)
    for context, words in [
        (contextlib.nullcontext(), "cannot open"),
        (claiming(driver.members()[0], path), "other"),
    ]:
        supply.u = 1.0
        with context, pytest.raises(DriverError, match=words):
            send_stop(build(other, meter.driver, supply.driver, **TWO_ACTIONS), path, 0.0)
        assert supply.is_safe()


class Nameless(Driver):
    stopped = threading.Event()

    def read(self, deadline):
        return {}

    def write(self, action):
        self.stopped.set()


def test_a_device_with_an_address_keeps_none_without_one_from_a_direct_stop(tmp_path, meter, supply):
    path, devices = tmp_path / "rig.toml", ({"kind": f"{__name__}:Nameless"}, meter.driver, supply.driver)
    nameless, _, addressed = build(*devices, **TWO_ACTIONS).members()
    addressed.make_safe_unattached = lambda: send_stop(nameless, path, 0.0)  # while its own stop goes on
    assert (send_stop(addressed, path, 0.0), Nameless.stopped.is_set()) == (Stop.SENT, True)


def test_a_run_first_stops_each_device_that_the_last_one_may_have_left_on(tmp_path, supply):
    config = validate(tables(driver=[METER | {"port": str(tmp_path / "missing")}, supply.driver]))
    keep_config(tmp_path, config)
    note_stop(tmp_path, "it was killed")
    supply.u = 1.0
    stop_former_rig(make_driver(config), tmp_path / "rig.toml", tmp_path)
    assert supply.is_safe()


def test_a_daemon_that_has_one_device_does_not_answer_for_the_rest(tmp_path, meter, supply):
    other = SUPPLY | {"port": str(tmp_path / "other"), "action": "V {v}"}
    (path := tmp_path / "rig.toml").write_text(
        toml(tables(driver=[other, meter.driver, supply.driver], **TWO_ACTIONS))
    )
    supply.u = 1.0
    with claiming(make_driver(read_config(path)).members()[0], tmp_path / "theirs.toml") as claims:
        ControlServer(None, claims).serve_in_background(lambda request: {"stop": "confirmed"})
        assert stop_daemon(path, tmp_path / "rig.state") == {"stop": "confirmed"}
    assert supply.is_safe()


def test_the_service_is_told_of_each_devices_obstacles():
    config = validate(tables(driver=[METER, SUPPLY | {"port": "/tmp/tty"}]))
    assert any(text.startswith("[[driver]] 2: driver.port: ") for text in obstacles(config, "unit"))


def test_one_table_in_a_list_is_a_lone_driver():
    config = validate(tables(driver=[METER | {"action": "U {u}"}]))
    assert (len(make_driver(config).members()), driver_kind(config)) == (1, "serial")


@pytest.mark.parametrize(
    ("devices", "shares"),
    [
        ([JSON, SUPPLY], [("x", ""), ("", "u")]),
        ([METER, JSON], [("x", ""), ("", "u")]),
        ([JSON | {"writes": "u", "reads": []}, JSON], [("", "u"), ("x", "")]),
        ([METER, SUPPLY, SUPPLY | {"port": "twin"}], [("x", ""), ("", "u"), ("", "u")]),
    ],
)
def test_each_device_gets_its_share(devices, shares):
    rigs = [member.rig for member in build(*devices).members()]
    assert [("".join(rig.fields), "".join(rig.safe)) for rig in rigs] == shares


@pytest.mark.parametrize(
    ("devices", "message"),
    [
        ([], "driver: expected a table headed [driver], or up to 16 headed [[driver]]"),
        ([METER, 5], "driver: expected a table"),
        (
            [METER, SUPPLY | {"bud": 9600}],
            "[[driver]] 2 (supply): driver.bud is not a key. Did you mean baud?",
        ),
        ([METER, {"port": "supply"}], "[[driver]] 2 (supply): driver.kind is missing"),
        ([METER, SUPPLY | {"action": "U {w}"}], "[[driver]] 2 (supply): it is sent w"),
        ([METER, SUPPLY | {"action": []}], "the action u has no device"),
        ([METER, SUPPLY | {"fields": ["x"]}], "the field x comes from [[driver]] 1 (meter) and [[driver]] 2"),
        ([JSON, JSON], 'Name it in its device\'s keys, or give that device reads = ["x"]'),
        ([METER, SUPPLY | {"port": "meter"}], "[[driver]] 1 (meter) has this port too"),
        (
            [METER, SUPPLY | {"action": "U {u // 5}"}],
            "[[driver]] 2 (supply): driver.action sends u = 0 and 1",
        ),
    ],
)
def test_a_mistake_is_named(devices, message):
    with pytest.raises(ConfigError) as caught:
        build(*devices)
    assert message in str(caught.value)
