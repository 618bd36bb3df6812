"""Mistakes in [driver] are refused by key, before anything is opened."""

from dataclasses import replace

import pytest

from cqctl.config.drivers import resolve
from cqctl.errors import ConfigError
from tests.support.standins import make_rig

SERIAL = {"kind": "serial", "port": "unopened"}
TEXT = SERIAL | {"codec": "text", "fields": ["x"], "action": "U {u}"}
STRUCT = SERIAL | {"codec": "struct", "fields": ["x"], "layout": "f", "action_layout": "f", "reply": "state"}
ZMQ = {"kind": "zmq", "connect": "ipc://unopened"}
REP = {"kind": "zmq", "pattern": "rep", "codec": "json", "bind": "tcp://127.0.0.1:5555"}
CURVE = {"secret_key_file": "unread", "client_keys": ["a" * 40]}


def build(table):
    driver_class, settings = resolve(table, None)
    return driver_class(settings, replace(make_rig(), values={"u": [0, 0.25, 300]}))


@pytest.mark.parametrize(
    ("table", "message"),
    [
        (SERIAL | {"fields": ["x"]}, 'driver.fields: not used by the native protocol. Set codec = "text"'),
        (SERIAL | {"framing": "8X1"}, 'driver.framing: expected a framing such as "8N1"'),
        (TEXT | {"action": []}, "driver.action is missing"),
        (TEXT | {"action": "U {v}"}, "driver.action names v, but the actions are: u"),
        (TEXT | {"action": "GO"}, "driver.action never sends u"),
        (TEXT | {"action": "U {u:.2q}"}, "driver.action: Unknown format code"),
        (TEXT | {"action": "U {u:.0f}"}, "sends u = 0 and 0.25 alike"),
        (TEXT | {"fields": ["y"]}, "needs the field x"),
        (TEXT | {"fields": ["x", "x"]}, "named twice"),
        (TEXT | {"poll": [{"send": "a"}, {"send": "b"}]}, "give each its `fields`"),
        (TEXT | {"identify": "VER"}, "driver.ready"),
        (TEXT | {"layout": "f"}, 'driver.layout: only for codec = "struct"'),
        (STRUCT | {"layout": "2f"}, "holds 2 values, but `fields` names 1"),
        (STRUCT | {"layout": "9999999999f"}, "is no struct layout"),
        (STRUCT | {"action_layout": "Bf", "action": [300, "u"]}, "cannot hold"),
        (STRUCT | {"on_stop": "STOP"}, "driver.on_stop: with struct, write bytes in hex"),
        (STRUCT | {"reply": "none"}, "driver.sync is missing"),
        ({"kind": "zmq"}, "give either bind or connect"),
        (ZMQ | {"connect": "localhost:5555"}, "driver.connect: expected tcp://HOST:PORT"),
        (ZMQ | {"connect": "ipc:///" + "a" * 200}, "at most 107 bytes"),
        (ZMQ | {"connect": "tcp://127.0.0.1:70000"}, "from 1 to 65535"),
        (STRUCT | {"decimal": ","}, 'driver.decimal: only for codec = "text"'),
        (ZMQ | {"pattern": "pubsub"}, "action_bind or action_connect"),
        (ZMQ | {"pattern": "rep"}, "a plant that asks speaks"),
        (REP | {"on_stop": "X"}, "we only answer"),
        (REP | {"bind": "tcp://*:5555"}, "allow_insecure_bind"),
        (REP | {"bind": "tcp://0.0.0.0:5555"}, "allow_insecure_bind"),
        (ZMQ | {"pattern": "pushpull", "action_bind": "tcp://eth0:5555"}, "driver.action_bind"),
        (REP | {"curve": {"secret_key_file": "unread"}}, "give either client_keys"),
    ],
)
def test_a_mistake_is_named(table, message):
    with pytest.raises(ConfigError) as caught:
        build(table)
    assert message in str(caught.value)


@pytest.mark.parametrize("permit", [{"allow_insecure_bind": True}, {"curve": CURVE}])
def test_binding_beyond_loopback_can_be_asked_for(permit):
    assert build(REP | {"bind": "tcp://*:5555"} | permit).link.name == "tcp://*:5555"
