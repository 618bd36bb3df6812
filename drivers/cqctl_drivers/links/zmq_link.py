"""ZeroMQ sockets as a link."""

import contextlib
import errno
import os
import socket
import sys
from pathlib import Path
from select import select
from time import monotonic
from typing import Any

import zmq

from cqctl.driver import Drop
from cqctl.errors import DriverError
from cqctl_drivers.links.link import OVERSIZED, Interrupted, Link, excerpt
from cqctl_drivers.links.zmq_security import Doorman
from cqctl_drivers.settings import End, ZmqSettings

# REQ and REP are played by DEALER and ROUTER, which a lost message cannot wedge. XPUB is a PUB that
# knows whether anyone listens.
SOCKET_TYPES = {
    "dealer": (zmq.DEALER, None),
    "req": (zmq.DEALER, None),
    "rep": (zmq.ROUTER, None),
    "pubsub": (zmq.SUB, zmq.XPUB),
    "pushpull": (zmq.PULL, zmq.PUSH),
}
LINGER_MS = 100
RECONNECT_MS = 10
SEND_QUEUE = 64  # messages
FLOOD = 256  # messages taken at a time
FLOOD_BYTES = 1 << 22
REDIAL_AFTER = 0.1  # s
CONNECTION_EVENTS = zmq.EVENT_HANDSHAKE_SUCCEEDED | zmq.EVENT_DISCONNECTED | zmq.EVENT_CONNECT_RETRIED

# Plain integers and the compiled methods: pyzmq's enums and wrappers cost as much as a message does.
EVENTS, POLLIN, NOBLOCK, MORE = zmq.EVENTS, int(zmq.POLLIN), int(zmq.NOBLOCK), int(zmq.NOBLOCK | zmq.SNDMORE)
_send = zmq.backend.Socket.send


def listen_or_dial(sock: "zmq.Socket[bytes]", end: End) -> None:
    """Bind or connect. Raises DriverError."""
    try:
        sock.ipv6 = "[" in end.address
        if end.bind:
            _refuse_takeover(end.address)
            sock.bind(end.address.replace("//localhost:", "//127.0.0.1:"))
        else:
            sock.connect(end.address)
    except zmq.ZMQError as error:
        cure = "Stop the program that has it." if error.errno == zmq.EADDRINUSE else "Check the address."
        verb = "bind" if end.bind else "connect"
        raise DriverError(
            f"{end.address}: cannot {verb} ({zmq.strerror(error.errno or 0)}). {cure}"
        ) from error


def _refuse_takeover(address: str) -> None:
    """libzmq would silently take the path from a live socket, or delete a file that is there."""
    path = address.removeprefix("ipc://")
    if path != address:
        if Path(path).is_file():
            raise zmq.ZMQError(errno.EEXIST)
        with socket.socket(socket.AF_UNIX) as visitor:
            visitor.setblocking(False)
            if visitor.connect_ex(path) in (0, errno.EAGAIN):
                raise zmq.ZMQError(zmq.EADDRINUSE)


class ZmqLink(Link):
    def __init__(self, settings: ZmqSettings) -> None:
        self.name = settings.sample_end.address
        self.paired = settings.pattern == "req"
        self._settings = settings
        self._max_message = settings.max_message
        self._topic = settings.topic.encode()
        self._envelope = [b""] if settings.pattern == "req" else []
        if settings.action_topic:
            self._envelope = [settings.action_topic.encode()]
        self._context: zmq.Context[Any] | None = None
        self._last = b""
        self._refused = ""
        self.connections = 0  # so far
        self._connected = False
        self._carried = 0  # messages on this connection
        self._redial_at: float | None = None
        self._subscriptions = 0

    def share_priority(self) -> None:
        priority = os.sched_getparam(0).sched_priority
        if priority > 1:
            for task in Path("/proc/self/task").iterdir():
                with contextlib.suppress(OSError):
                    if (task / "comm").read_text().startswith("ZMQbg/IO"):
                        os.sched_setscheduler(int(task.name), os.SCHED_FIFO, os.sched_param(priority - 1))

    def receive(self, deadline: float) -> list[bytes]:
        messages: list[bytes] = []
        self.flooded = False
        while True:
            # The descriptor signals only changes, so the socket is asked first.
            waiting = self._inbox.get(EVENTS) & POLLIN  # type: ignore[operator]
            ready = select(self._fds, (), (), 0.0 if waiting else max(0.0, deadline - monotonic()))[0]
            if ready and ready != self._inbox_fd:
                self._attend()
            if waiting:
                self._take_all(messages)
            elif ready:
                self._take(messages)  # it has only just come, so it is the newest
            if messages:
                return messages
            if monotonic() >= deadline:
                return self._redial()

    def send(self, message: bytes, deadline: float = 0.0) -> bool:
        while not self._send(self._envelope, message):
            if monotonic() >= deadline:
                return False
            select((self._outbox.fileno(),), (), (), min(0.005, max(0.0, deadline - monotonic())))
            self._admit()
        return True

    def hint(self) -> str:
        if self._refused:
            return f"A client was refused; if it is the plant, add {self._refused!r} to curve.client_keys."
        if self._last:
            return f"The last message was {excerpt(self._last)}."
        if self._connected:
            return f"A peer is there but sent nothing; is pattern = {self._settings.pattern!r} right?"
        verb = "connect to" if self._settings.sample_end.bind else "bind"
        return f"No peer is there; is the plant running, and does it {verb} this address?"

    def close(self) -> None:
        if self._context:
            self._inbox.disable_monitor()
            self._context.destroy()  # waits at most LINGER_MS for the last message to leave
            self._context = None

    def open(self) -> None:
        settings = self._settings
        inbox_type, outbox_type = SOCKET_TYPES[settings.pattern]
        context: zmq.Context[Any] = zmq.Context()
        self._doorman = Doorman(settings.curve, context) if settings.curve else None
        self._inbox = self._outbox = self._socket(context, inbox_type)
        self._inbox.monitor("inproc://events", CONNECTION_EVENTS)
        self._monitor = context.socket(zmq.PAIR)
        self._monitor.rcvhwm = 0  # a full monitor would block libzmq's thread
        self._monitor.connect("inproc://events")
        self._context = context
        self._prepare(context)
        listen_or_dial(self._inbox, settings.sample_end)
        if outbox_type is not None:
            self._outbox = self._socket(context, outbox_type)
            listen_or_dial(self._outbox, settings.action_end)
        self._publishing = outbox_type == zmq.XPUB
        self._inbox_fd = [self._inbox.fileno()]
        self._fds = [*self._inbox_fd, self._monitor.fileno()]
        if self._doorman:
            self._fds.append(self._doorman.socket.fileno())
        self._attend()

    def _prepare(self, context: "zmq.Context[Any]") -> None:
        """Set the inbox up before any peer can reach it."""
        if self._settings.pattern == "pubsub":
            self._inbox.subscribe(self._topic)

    def _socket(self, context: "zmq.Context[Any]", kind: int) -> "zmq.Socket[bytes]":
        sock: zmq.Socket[bytes] = context.socket(kind)
        sock.linger = LINGER_MS
        sock.reconnect_ivl = RECONNECT_MS
        sock.immediate = True  # queue nothing for a peer that is away
        sock.sndhwm = SEND_QUEUE
        sock.maxmsgsize = 4 * self._max_message  # past this, libzmq hangs up rather than store it
        if self._doorman:
            self._doorman.secure(sock)
        return sock

    def _send(self, envelope: list[bytes], message: bytes) -> bool:
        outbox = self._outbox
        if self._publishing:
            while outbox.poll(0):
                self._subscriptions += 1 if outbox.recv().startswith(b"\x01") else -1
            if self._subscriptions <= 0:
                return False
        try:
            for frame in envelope:
                _send(outbox, frame, MORE)
            _send(outbox, message, NOBLOCK)
        except zmq.Again:
            return False
        if self.tap:
            self.tap(">", message)
        return True

    def _take_all(self, messages: list[bytes]) -> None:
        size = 0
        for _ in range(FLOOD):
            size += self._take(messages)
            if not self._inbox.get(EVENTS) & POLLIN:  # type: ignore[operator]
                return
            if size >= FLOOD_BYTES:
                break
        self.flooded = True

    def _take(self, messages: list[bytes]) -> int:
        """Returns the message's size."""
        try:
            frame = self._inbox.recv(NOBLOCK, False)
        except zmq.Again:
            return 0
        envelope = []
        while frame.more:
            envelope.append(frame.bytes)
            frame = self._inbox.recv(NOBLOCK, False)
        size = len(frame)
        self._last = OVERSIZED if size > self._max_message else frame.bytes
        if self.tap:
            self.tap("<", self._last)
        self._unwrap(envelope, self._last, messages)
        self._carried += 1
        return size

    def _unwrap(self, envelope: list[bytes], message: bytes, messages: list[bytes]) -> None:
        if not self._topic:
            messages.append(message)
        elif not envelope:
            messages.append(message.removeprefix(self._topic))
        elif envelope[0] == self._topic:  # a subscription also matches longer topics
            messages.append(message)

    def _admit(self) -> None:
        if self._doorman and (refused := self._doorman.answer()):
            self._refused = refused[-1]

    def _attend(self) -> None:
        """Follow the connection's comings and goings. Raises Interrupted if a new peer replaced the old."""
        self._admit()
        restarted = False
        while self._monitor.poll(0):
            event = int.from_bytes(self._monitor.recv_multipart()[0][:2], sys.byteorder)
            self._connected = event == zmq.EVENT_HANDSHAKE_SUCCEEDED
            dropped = event == zmq.EVENT_DISCONNECTED and not self._settings.sample_end.bind
            self._redial_at = monotonic() + REDIAL_AFTER if dropped else None
            if self._connected:
                restarted |= self._carried > 1  # some plants connect anew for every message
                self._carried = 0
                self.connections += 1
        if restarted:
            self._on_restart()

    def _on_restart(self) -> None:
        raise Interrupted(Drop.RESTARTED, f"{self.name}: the plant connected anew.")

    def _redial(self) -> list[bytes]:
        """Having hung up on a message that was too long, libzmq never tries again by itself."""
        if self._redial_at is None or monotonic() < self._redial_at:
            return []
        self._redial_at = None
        with contextlib.suppress(zmq.ZMQError):
            self._inbox.disconnect(self.name)
        self._inbox.connect(self.name)
        return [OVERSIZED]
