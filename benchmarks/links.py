"""The serial and ZeroMQ links, each beside the loop that people write by hand.

python -m benchmarks.links [exchange] [rates] [tclab]
"""

import contextlib
import json
import multiprocessing
import os
import statistics
import sys
import tempfile
import time
import tty
from pathlib import Path

import serial
import zmq

from cqctl.driver import BadSample
from cqctl_drivers.serial_driver import SerialDriver
from cqctl_drivers.zmq_driver import ZmqDriver
from tests.daemon.process import CQCTL, Rig
from tests.rigs.standins import good_sample, make_rig, opened, running
from tests.rigs.tclab_model import errors_after

ROUNDS, EXCHANGES = 15, 500
RATES = (1000, 2000, 4000, 6000, 8000)  # Hz
HELD = 0.01  # the share of ticks that may be missed or have no sample
ACTION = {"u": 1.25}


@contextlib.contextmanager
def in_background(function, *arguments):
    process = multiprocessing.get_context("fork").Process(target=function, args=arguments, daemon=True)
    process.start()
    try:
        yield
    finally:
        process.kill()


def compare(label, theirs, driver):
    """Medians of alternating rounds, so that both see the same machine."""

    def ours():
        driver.write(ACTION)
        assert not isinstance(driver.read(time.monotonic() + 1), BadSample)

    def microseconds(exchange):
        began = time.perf_counter()
        for _ in range(EXCHANGES):
            exchange()
        return (time.perf_counter() - began) / EXCHANGES * 1e6

    good_sample(driver)
    rounds = [(microseconds(theirs), microseconds(ours)) for _ in range(ROUNDS)]
    base, own = map(statistics.median, zip(*rounds, strict=True))
    ratio = statistics.median(own / base for base, own in rounds)
    print(f"{label:<44}{base:6.1f} µs, cqctl {own:6.1f} µs: {ratio:.2f} of its time ({1 / ratio:.2f}x)")


def serial_exchange(count):
    names = [f"x{n}" for n in range(count)]
    line = b",".join([b"-12.3456"] * count) + b"\r\n"

    def device(master):
        while os.read(master, 4096):
            os.write(master, line)

    def by_hand():
        port.write(f"U {ACTION['u']:.2f}\n".encode())
        return [float(value) for value in port.readline().split(b",")]

    (first, first_slave), (second, second_slave) = os.openpty(), os.openpty()
    tty.setraw(first_slave), tty.setraw(second_slave)
    keys = {"codec": "text", "fields": names, "action": "U {u:.2f}", "reply": "state"}
    with (
        in_background(device, first),
        in_background(device, second),
        serial.Serial(os.ttyname(first_slave), timeout=1) as port,
        opened(SerialDriver, make_rig(names), port=os.ttyname(second_slave), **keys) as driver,
    ):
        compare(f"pyserial write + readline, {count} fields", by_hand, driver)


def zmq_exchange(address, count):
    names = [f"x{n}" for n in range(count)]
    state = json.dumps(dict.fromkeys(names, -12.3456)).encode()

    def plant():
        socket = zmq.Context().socket(zmq.REP)
        socket.bind(address)
        while socket.recv():
            socket.send(state)

    def bare():
        socket.send(b'{"u":1.25}')
        return socket.recv()

    with (
        in_background(plant),
        zmq.Context() as context,
        context.socket(zmq.REQ) as socket,
        opened(ZmqDriver, make_rig(names), pattern="req", connect=address, codec="json") as driver,
    ):
        socket.connect(address)
        compare(f"bare pyzmq round trip, {address[:3]}, {count} fields", bare, driver)


def exchange(folder):
    for count in (2, 12):
        serial_exchange(count)
        zmq_exchange(f"ipc://{folder}/plant{count}", count)
        zmq_exchange("tcp://127.0.0.1:25917", count)


def rates(folder):
    """The real daemon, learning, against `cqctl sim serve` in another process."""
    links = {
        "pty": ["--serial"],
        "ipc": ["--zmq", f"ipc://{folder}/rig"],
        "tcp": ["--zmq", "tcp://127.0.0.1:*"],
    }
    for name, where in links.items():
        with running(CQCTL, "sim", "serve", "oscillator", *where, "--json") as server:
            served = json.loads(server.stdout.readline())
            with contextlib.suppress(PermissionError):  # a real device has a processor to itself
                for task in Path(f"/proc/{server.pid}/task").iterdir():
                    os.sched_setaffinity(int(task.name), {0})
                    os.sched_setscheduler(int(task.name), os.SCHED_FIFO, os.sched_param(10))
            place = {"port": served["port"]} if name == "pty" else {"connect": served["endpoint"]}
            for rate in RATES:
                rig = Rig(Path(tempfile.mkdtemp(dir=folder))).configure(
                    {},
                    loop={"h": 1 / rate},
                    driver={"kind": "serial" if name == "pty" else "zmq"} | place,
                    state={"x": None, "y1": {"range": [0, 1]}, "y2": {"range": [0, 1]}},
                    objective={"rho": 5, "cost": None},
                    learning=None,
                )
                result = rig("run", "--duration", 3, status=None)
                lost = (result["missed"] + sum(result["dropped"].values())) / (3 * rate)
                held = lost <= HELD and not result["fault"]
                print(f"{name} at {rate:>5} Hz: {lost:6.2%} of ticks lost{'' if held else ', not held'}")
                if lost > 5 * HELD or result["fault"]:
                    break


def tclab(folder):
    """One of the preset's powers happens to hold 45 °C, so the other setpoints are the harder test."""
    for seed, setpoint in enumerate([45, 45, 45, 45, 38, 50, 62]):
        errors = errors_after(Rig(Path(tempfile.mkdtemp(dir=folder))), 2, seed, setpoint)
        mean, worst = statistics.mean(errors), max(map(abs, errors))
        print(f"TCLab at {setpoint} °C, seed {seed}: mean error {mean:+.2f} K, worst {worst:.2f} K")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        for part in sys.argv[1:] or ["exchange", "rates", "tclab"]:
            {"exchange": exchange, "rates": rates, "tclab": tclab}[part](scratch)
