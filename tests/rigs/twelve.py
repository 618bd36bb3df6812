"""Twelve rigs as their firmware speaks, each with the config that controls it. One motor is behind all."""

import json
import struct

from tests.support.standins import Asker, SerialDevice, ZmqPeer

TASK = {
    "state": {"x": {"range": [0, 50]}},
    "action": {"u": {"values": [-20, 0, 20], "safe": 0}},
    "objective": {"cost": "abs(x - 30)"},
    "baseline": {"kind": "pid", "action": "u", "signal": "x", "setpoint": 30, "kp": 3},
}


class Motor:
    """It moves with each command rather than with time, so that a loaded machine changes nothing."""

    def __init__(self):
        self.x, self.u, self.enabled = 20.0, None, True

    def drive(self, value):
        self.u = float(value)
        self.x += 0.1 * self.u * self.enabled
        return self.u


def serial(device, **keys):
    return device, {"driver": {"kind": "serial", "port": device.port, "codec": "text"} | keys}


def tclab(motor, folder):
    def answer(command):
        match command.split():
            case [b"T1"]:
                return b"%.3f\r\n" % motor.x
            case [b"Q1", power]:
                return b"%.3f\r\n" % motor.drive(power)
            case [b"VER"]:
                return b"TCLab Firmware 1.4.3 Arduino Uno\r\n"
            case [b"X"]:
                return b"Stop\r\n"
        return None

    keys = {
        "poll": [{"send": "T1", "fields": ["x"]}],
        "action": "Q1 {u:.1f}",
        "reply": "ack",
        "on_stop": ["X"],
    }
    return serial(SerialDevice(folder / "tty", answer), **keys, identify="VER", ready="TCLab")


def stepper_pendulum(motor, folder):
    motor.enabled, banner = False, [b"AS5600 \xb0 v1.2\r\nmagnitude: 2101\r\n"]

    def answer(command):
        match command.split():
            case _ if banner:
                return banner.pop()  # it was still booting
            case [b"2"]:
                return b"%d\r\n" % (100 * motor.x)
            case [b"3"]:
                return b"359.5\r\n"
            case [b"4", steps]:
                motor.drive(int(steps))
            case [b"5" | b"6"]:
                motor.enabled = command == b"5"
        return None

    poll = [{"send": "2", "fields": ["steps"]}, {"send": "3", "fields": ["degrees"]}]
    device, tables = serial(
        SerialDevice(folder / "tty", answer),
        baud=2_000_000,
        poll=poll,
        action="4 {u:d}",
        on_start=["5"],
        on_stop=["6"],
    )
    return device, tables | {"signal": {"x": {"field": "steps", "scale": 0.01}}}


def json_pendulum(motor, folder):
    def answer(command):
        motor.drive(json.loads(command)["action"][0])
        return b'Warning: 12 V is low\r\n{"status":0,"observation":[%.2f,12.04]}\r\n' % motor.x

    device = SerialDevice(folder / "tty", answer, command=rb"(\{[^}]*\})")
    action = '{"command":2,"action":[{u}]}'
    device, tables = serial(device, baud=500_000, codec="json", eol="", action=action, reply="state")
    return device, tables | {"signal": {"x": {"field": "observation.0"}}}


def ros_arduino_bridge(motor, folder):
    def answer(command):
        if command == b"e":
            return b"%d -7\r\n" % round(motor.x * 10)
        _, left, right = command.split()
        motor.drive(int(left) + int(right))
        return b"OK\r\n"

    device = SerialDevice(folder / "tty", answer, command=rb"([^\r]*)\r")
    poll = [{"send": "e", "fields": ["left", "right"]}]
    device, tables = serial(device, baud=57600, eol="\r", poll=poll, action="o {u:d} {v:d}", reply="ack")
    return device, tables | {
        "signal": {"x": {"field": "left", "scale": 0.1}},
        "action": {"v": {"values": [0, 1], "safe": 0}},
    }


def simplefoc(motor, folder):
    def answer(command):
        return b"Target: %.3f\r\n" % motor.drive(command[1:20])

    device = SerialDevice(folder / "tty", answer, lambda: b"2.5000\t0.1200\t%.4f\r\n" % motor.x)
    return serial(device, fields=["target", "volts", "x"], action="M{u:.2f}", reply="ack")


def odrive(motor, folder):
    def answer(command):
        match command.split():
            case [b"f", b"0"]:
                return b"%f 0.000000\r\n" % motor.x
            case [b"c", b"0", torque]:
                motor.drive(torque)
            case _:
                return b"unknown command\r\n"
        return None

    poll = [{"send": "f 0", "fields": ["x", "speed"]}]
    return serial(SerialDevice(folder / "tty", answer), poll=poll, action="c 0 {u}", on_start="typo")


def lake_shore(motor, folder):
    def answer(command):
        if command == b"KRDG? 0":
            return b"%+08.3f,+004.200\r\n" % motor.x
        motor.drive(command.removeprefix(b"MOUT 1,"))
        return None

    device = SerialDevice(folder / "tty", answer, command=rb"(.*?)\r\n")
    poll = [{"send": "KRDG? 0", "fields": ["x"]}]
    return serial(device, baud=57600, framing="7O1", eol="\r\n", poll=poll, action="MOUT 1,{u:.2f}")


def plotter(motor, folder):
    def answer(command):
        motor.drive(command)

    return serial(
        SerialDevice(folder / "tty", answer, lambda: b">x:%.2f\r\n>y:1\r\n" % motor.x), action="{u}"
    )


def binary_pendulum(motor, folder):
    def answer(command):
        motor.drive(*struct.unpack("<f", command))
        return struct.pack("<Iff", 7, motor.x, 0.0)

    return serial(
        SerialDevice(folder / "tty", answer, command=b"\x01\n(....)"),
        baud=921_600,
        codec="struct",
        reply="state",
        layout="<4xff",
        fields=["x", "speed"],
        action_layout="<BBf",
        action=[1, 10, "u"],
    )


def asks(plant, **keys):
    driver = {"kind": "zmq", "pattern": "rep", "bind": plant.address} | keys
    return plant, {"driver": driver, "loop": {"clock": "plant"}}


def rosco(motor, folder):
    def request():
        return ",".join(f"{value:.6e}" for value in [1, 0, motor.x, *range(14)]).encode().ljust(357, b"\0")

    def answer(reply):
        motor.drive(reply.split(b",")[1])

    plant = Asker(f"ipc://{folder}/rig", request, answer, new_socket_each_time=True)
    return asks(plant, codec="text", fields=["id", "status", "x"], action="0,{u:.6e},0,0,0")


def simulink(motor, folder):
    def answer(reply):
        count, value = struct.unpack("<id", reply)
        motor.drive(value * count)

    plant = Asker(f"ipc://{folder}/rig", lambda: struct.pack("<i2d", 2, motor.x, 0.0), answer)
    return asks(
        plant, codec="struct", layout="<4x2d", fields=["x", "y"], action_layout="<id", action=[1, "u"]
    )


def lekiwi(motor, folder):
    def answer(command):
        motor.drive(json.loads(command)["x.vel"])

    def observe():
        return json.dumps({"arm_gripper.pos": motor.x, "front": "/9j/" * 20_000}).encode()

    peer = ZmqPeer(folder, "pushpull", answer, observe)
    driver = {"kind": "zmq", "codec": "json", "action": '{"x.vel": {u}, "y.vel": 0}', **peer.keys}
    return peer, {"driver": driver, "signal": {"x": {"field": "arm_gripper.pos"}}}


RIGS = [
    tclab,
    stepper_pendulum,
    json_pendulum,
    ros_arduino_bridge,
    simplefoc,
    odrive,
    lake_shore,
    plotter,
    binary_pendulum,
    rosco,
    simulink,
    lekiwi,
]
