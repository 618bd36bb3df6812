"""A bench supply on a pty, with no watchdog, whose link can go wrong in each of the ways that we know."""

import os
import select
import time

from tests.support.standins import SerialDevice

ON = {"action": {"u": {"values": [50, 60], "safe": 0}}, "limits": {"trip": "x > 2"}}  # the policy never rests
REFUSAL = b"**ERROR: -221"
BYTE_TIME, DEAF_TIME = 0.01, 0.25  # s


class Supply(SerialDevice):
    """`link` may be set at any time:

    slow      it reads a byte in 10 ms, and only while the port is open, as a Leonardo does
    dozing    it is deaf for 250 ms after each setting, as some baths are
    refusing  it answers each setting with `refusal`
    deaf      it hears and says nothing
    gone      the cable is pulled
    """

    def __init__(self, path, acks=True, streams=False):
        super().__init__(path, self._obey, self._reading if streams else None)
        self.link, self.refusal, self.x = "healthy", REFUSAL, 0.5
        self.u, self.is_enabled, self._acks, self._deaf_until = 0.0, False, acks, 0.0
        self.driver = {"kind": "serial", "port": self.port, "codec": "text", "action": "U {u}"}
        self.driver |= {"on_start": ["ON"], "on_stop": ["OFF"], "reply": "ack" if acks else "none"}
        self.driver |= {"fields": ["x"]} if streams else {"poll": [{"send": "T", "fields": ["x"]}]}

    def is_driven(self):
        return self.u != 0

    def is_safe(self):
        return self.u == 0 and not self.is_enabled

    def turn(self, link):
        self.link = link
        if link == "gone":
            self.__exit__()

    def plug(self):
        super().plug()
        os.close(self.slave)  # so that the master sees when nobody has the port open
        self.slave = os.open(os.devnull, os.O_RDONLY)

    def listen(self):
        poller = select.poll()
        poller.register(self.master, select.POLLIN)
        events = sum(event for _, event in poller.poll(10))
        if not events & select.POLLIN or (self.link == "slow" and events & select.POLLHUP):
            time.sleep(0.01 * bool(events))
            return
        self._buffer += os.read(self.master, 1 if self.link == "slow" else 4096)
        time.sleep(BYTE_TIME * (self.link == "slow"))
        *lines, self._buffer = self._buffer.split(b"\n")
        yield from filter(None, lines)

    def _reading(self):
        return None if self.link == "deaf" or self.x is None else b"%g\n" % self.x

    def _obey(self, command):
        if self.link == "deaf" or time.monotonic() < self._deaf_until:
            return None
        if command == b"T":
            return self._reading()
        if self.link == "refusing":
            return self.refusal + b"\n"
        if self.link == "dozing":
            self._deaf_until = time.monotonic() + DEAF_TIME
        if command.startswith(b"U "):
            self.u = float(command[2:])
        else:
            self.is_enabled = command == b"ON"
        return b"OK\n" if self._acks else None
