"""Rigs with no watchdog of their own, which note when each action arrives."""

import contextlib
import os
import select
import threading
import time
import tty

import zmq

from cqctl_drivers.serial_driver import SerialDriver
from cqctl_drivers.zmq_driver import ZmqDriver

POISON = 0.777  # a reading on which the drivers below raise
SAFE = 0.0
# The safe action is not among the values, so the policy never sends it.
ALWAYS_ON = {"action": {"u": {"values": [1, 2], "safe": SAFE}}, "limits": {"trip": "x > 2"}}


class Device:
    def __init__(self):
        self.x = 0.5  # None: silence
        self.heard = []  # (time, an action or a command's text)
        self.told = {}  # when each reading was first sent
        self.is_done = threading.Event()
        self._thread = threading.Thread(target=self.serve, daemon=True)

    def __enter__(self):
        self._thread.start()
        return self

    def __exit__(self, *_):
        self.is_done.set()
        self._thread.join(5)

    def hear(self, what):
        self.heard.append((time.monotonic(), what))

    @property
    def actions(self):
        return [what for _, what in self.heard if isinstance(what, float)]

    @property
    def commands(self):
        return [what for _, what in self.heard if isinstance(what, str)]

    def is_driven(self):
        return self.actions[-1:] not in ([], [SAFE])

    def is_safe(self):
        return self.actions[-1:] == [SAFE]


class PtyDevice(Device):
    """Streams lines."""

    def __init__(self, _folder, period=0.002):
        super().__init__()
        self._period = period
        self._master, self._slave = os.openpty()
        tty.setraw(self._slave)
        os.set_blocking(self._master, False)
        self.driver = {"kind": "serial", "port": os.ttyname(self._slave), "codec": "text", "fields": ["x"]}
        self.driver |= {"action": "U {u}", "on_start": ["ENABLE"], "on_stop": ["DISABLE"], "boot_wait": 0}
        self.faulty = f"{__name__}:FaultySerial"

    def serve(self):
        pending, due = b"", 0.0
        while not self.is_done.is_set():
            if (now := time.monotonic()) >= due:
                due = now + self._period
                if (x := self.x) is not None and select.select([], [self._master], [], 0)[1]:
                    self.told.setdefault(x, now)
                    os.write(self._master, f"{x}\n".encode())
            if select.select([self._master], [], [], max(0, due - time.monotonic()))[0]:
                *lines, pending = (pending + os.read(self._master, 4096)).split(b"\n")
                for line in filter(None, map(bytes.strip, lines)):
                    self.hear(float(line[2:]) if line[:2] == b"U " else line.decode())
        os.close(self._master)
        os.close(self._slave)


class AskingDevice(Device):
    """A plain REQ socket: it waits for each answer, however long."""

    def __init__(self, folder):
        super().__init__()
        self._endpoint = f"ipc://{folder}/plant"
        self.driver = {"kind": "zmq", "pattern": "rep", "bind": self._endpoint, "codec": "json"}
        self.faulty = f"{__name__}:FaultyZmq"

    def serve(self):
        with zmq.Context() as context, context.socket(zmq.REQ) as socket:
            socket.linger, socket.reconnect_ivl = 0, 10
            socket.connect(self._endpoint)
            socket.send_json({"x": self.x})
            while not self.is_done.is_set():
                if socket.poll(20):
                    self.hear(float(socket.recv_json()["u"]))
                    self.told.setdefault(x := self.x, time.monotonic())
                    socket.send_json({"x": x})


class PushingDevice(Device):
    """Binds PUSH and PULL, and runs freely."""

    def __init__(self, folder):
        super().__init__()
        self.driver = {"kind": "zmq", "pattern": "pushpull", "codec": "json"}
        self.driver |= {"connect": f"ipc://{folder}/samples", "action_connect": f"ipc://{folder}/actions"}
        self.faulty = f"{__name__}:FaultyZmq"

    def serve(self):
        with (
            zmq.Context() as context,
            context.socket(zmq.PUSH) as samples,
            context.socket(zmq.PULL) as actions,
        ):
            samples.linger = 0
            samples.bind(self.driver["connect"])
            actions.bind(self.driver["action_connect"])
            while not self.is_done.is_set():
                if (x := self.x) is not None:
                    with contextlib.suppress(zmq.Again):
                        samples.send_json({"x": x}, zmq.NOBLOCK)
                        self.told.setdefault(x, time.monotonic())
                if actions.poll(2):
                    self.hear(float(actions.recv_json()["u"]))


class _Faulty:
    def read(self, deadline):
        sample = super().read(deadline)
        if isinstance(sample, dict) and sample.get("x") == POISON:
            raise RuntimeError("the driver has a bug")
        return sample


class FaultySerial(_Faulty, SerialDriver):
    pass


class FaultyZmq(_Faulty, ZmqDriver):
    pass
