"""Stand-ins for devices: a thread behind a real pty or ZeroMQ socket, which notes what it is told."""

import contextlib
import os
import re
import subprocess
import threading
import time
import tty
from pathlib import Path
from select import select

import zmq

from cqctl.driver import BadSample, Rig
from tests.support.process import until

PATIENCE = 30.0  # s; only a failing test waits this long


def wait_for(condition):
    return until(condition, PATIENCE)


def make_rig(fields=("x",), safe=None, h=1.0, clock="wall", expiry=5.0):
    return Rig(h=h, clock=clock, fields=tuple(fields), safe=safe or {"u": 0.0}, expiry=expiry)


@contextlib.contextmanager
def opened(driver_class, rig=None, **keys):
    driver = driver_class(driver_class.Settings(**keys), rig or make_rig())
    driver.attach()
    try:
        driver.open()
        yield driver
    finally:
        driver.close()


@contextlib.contextmanager
def running(*command):
    with subprocess.Popen(list(map(str, command)), stdout=subprocess.PIPE, text=True) as process:
        try:
            yield process
        finally:
            process.terminate()


def read(driver, seconds=PATIENCE):
    return driver.read(time.monotonic() + seconds)


def reason(sample):
    return sample.reason if isinstance(sample, BadSample) else None


def good_sample(driver):
    deadline = time.monotonic() + PATIENCE
    while isinstance(sample := read(driver, 0.5), BadSample):
        assert time.monotonic() < deadline, sample
    return sample


class StandIn:
    """`answer(command)` gives the reply, if any. `stream()` is sent every few milliseconds."""

    def __init__(self, answer=None, stream=None):
        self.answer, self.stream = answer or (lambda command: None), stream
        self.heard = []
        self._running = False

    def __enter__(self):
        self.plug()
        self._running = True
        self._thread = threading.Thread(target=self._run, daemon=True)
        self._thread.start()
        return self

    def __exit__(self, *_):
        if self._running:
            self._running = False
            self._thread.join()
            self.unplug()

    def _run(self):
        while self._running:
            for command in self.listen():
                self.heard.append(command)
                if (reply := self.answer(command)) is not None:
                    self.say(reply)
            if self.stream and (message := self.stream()):
                self.say(message)


class SerialDevice(StandIn):
    """`command` is a pattern for one command, whose first group is kept. It may be entered again."""

    def __init__(self, path, answer=None, stream=None, command=rb"([^\r\n]*)[\r\n]+"):
        super().__init__(answer, stream)
        self.port = str(path)
        self._command = re.compile(command, re.DOTALL)

    def plug(self):
        self.master, self.slave = os.openpty()
        tty.setraw(self.slave)
        os.set_blocking(self.master, False)
        Path(self.port).symlink_to(os.ttyname(self.slave))
        self._buffer = b""

    def unplug(self):
        Path(self.port).unlink()
        os.close(self.master)
        os.close(self.slave)

    def listen(self):
        if select([self.master], [], [], 0.003)[0]:
            self._buffer += os.read(self.master, 4096)
        while match := self._command.match(self._buffer):
            self._buffer = self._buffer[match.end() :]
            if match[1]:
                yield match[1]

    def say(self, data):
        with contextlib.suppress(BlockingIOError):
            os.write(self.master, data)

    def deliver(self, data):
        """Say this, and wait until the other end can read it."""
        self.say(data)
        wait_for(lambda: select([self.slave], [], [], 0)[0])


class ZmqPeer(StandIn):
    """Binds `address`. With two socket types, it listens for actions on `action_address`."""

    TYPES = {  # noqa: RUF012
        "dealer": (zmq.ROUTER,),
        "req": (zmq.REP,),
        "pubsub": (zmq.PUB, zmq.SUB),
        "pushpull": (zmq.PUSH, zmq.PULL),
    }

    def __init__(self, folder, pattern, answer=None, stream=None):
        super().__init__(answer, stream)
        self.pattern = pattern
        self.keys = {"pattern": pattern, "connect": f"ipc://{folder}/samples"}
        if len(self.TYPES[pattern]) == 2:
            self.keys["action_connect"] = f"ipc://{folder}/actions"
        self.prepare, self.subscription = lambda socket: None, b""

    def plug(self):
        self._context = zmq.Context()
        sockets = [self._context.socket(kind) for kind in self.TYPES[self.pattern]]
        self.out, self._in = sockets[0], sockets[-1]
        for socket, key in zip(sockets, ("connect", "action_connect"), strict=False):
            self.prepare(socket)
            socket.bind(self.keys[key])
        if self.pattern == "pubsub":
            self._in.subscribe(self.subscription)
        self._peer = []

    def unplug(self):
        self._context.destroy(linger=0)

    def listen(self):
        if self._in.poll(3):
            *envelope, command = self._in.recv_multipart()
            self._peer = envelope if self.pattern == "dealer" else []
            self._owes = self.pattern == "req"
            yield command
            if self._owes:
                self.say(b"")

    def say(self, message):
        self._owes = False
        with contextlib.suppress(zmq.Again):
            frames = message if isinstance(message, list) else [message]
            self.out.send_multipart([*self._peer, *frames], zmq.NOBLOCK)


class Asker(StandIn):
    """A simulator whose REQ socket connects, sends `request()` and waits for ever for the answer."""

    def __init__(self, address, request, answer=None, new_socket_each_time=False):
        super().__init__(answer)
        self.address, self._request, self._renews = address, request, new_socket_each_time

    def plug(self):
        self._context, self._socket, self._asking = zmq.Context(), None, False

    def unplug(self):
        self._context.destroy(linger=0)

    def listen(self):
        if not self._asking:
            if self._socket and self._renews:
                self._socket.close(0)
            if not self._socket or self._renews:
                self._socket = self._context.socket(zmq.REQ)
                self._socket.connect(self.address)
            self._socket.send(self._request())
            self._asking = True
        if self._socket.poll(3):
            self._asking = False
            yield self._socket.recv()
