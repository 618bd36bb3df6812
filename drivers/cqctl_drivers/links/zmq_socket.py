"""One ZeroMQ socket, bound or connected, and the comings and goings of its peers."""

import contextlib
import errno
import math
import os
import socket
import struct
from pathlib import Path
from time import monotonic
from typing import Any

import zmq

from cqctl.errors import DriverError
from cqctl_drivers.links.link import DEAD_TIME
from cqctl_drivers.links.locker import has_hung_up
from cqctl_drivers.settings import End

LINGER_MS = 100
RECONNECT_MS = 10
SEND_QUEUE = 64  # messages
REDIAL_AFTER = 0.1  # s
WATCHED = (
    zmq.EVENT_ACCEPTED | zmq.EVENT_HANDSHAKE_SUCCEEDED | zmq.EVENT_DISCONNECTED | zmq.EVENT_CONNECT_RETRIED
)

# Plain integers and the compiled methods: pyzmq's enums and wrappers cost as much as a message does.
EVENTS, POLLIN, POLLOUT = zmq.EVENTS, int(zmq.POLLIN), int(zmq.POLLOUT)
NOBLOCK, MORE = int(zmq.NOBLOCK), int(zmq.NOBLOCK | zmq.SNDMORE)
_send = zmq.backend.Socket.send


def send(sock: "zmq.Socket[bytes]", envelope: list[bytes], message: bytes) -> bool:
    """False if no peer can take it now."""
    try:
        for frame in envelope:
            _send(sock, frame, MORE)
        _send(sock, message, NOBLOCK)
    except zmq.ZMQError as error:
        if error.errno not in (zmq.EAGAIN, zmq.EHOSTUNREACH):
            raise
        return False
    return True


def receive(sock: "zmq.Socket[bytes]", flags: int) -> tuple[list[bytes], zmq.Frame]:
    """A message's leading frames, and its last one uncopied. Raises zmq.Again."""
    envelope = []
    while (frame := sock.recv(flags, False)).more:
        envelope.append(frame.bytes)
    return envelope, frame


def is_ready(sock: "zmq.Socket[bytes]", direction: int) -> int:
    """A socket's descriptor signals only changes, so this must be asked before each wait on it."""
    return sock.get(EVENTS) & direction  # type: ignore[operator]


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


class WatchedSocket:
    """Call `follow` when `monitor` is readable, and `redial` now and then."""

    def __init__(self, context: "zmq.Context[Any]", kind: int, end: End, longest: int) -> None:
        self.end = end
        self.socket: zmq.Socket[bytes] = context.socket(kind)
        for option, value in {
            zmq.LINGER: LINGER_MS,
            zmq.RECONNECT_IVL: RECONNECT_MS,
            zmq.IMMEDIATE: 1,  # queue nothing for a peer that is away
            zmq.SNDHWM: SEND_QUEUE,
            zmq.MAXMSGSIZE: longest,  # past this, libzmq hangs up rather than store it
            zmq.TCP_KEEPALIVE: 1,
            zmq.TCP_KEEPALIVE_IDLE: 1,
            zmq.TCP_KEEPALIVE_INTVL: 1,
            zmq.TCP_MAXRT: 1000 * DEAD_TIME,
            zmq.CONNECT_TIMEOUT: 1000 * DEAD_TIME,
        }.items():
            self.socket.set(option, value)
        self.socket.monitor(f"inproc://events-{kind}", WATCHED)
        self.monitor: zmq.Socket[bytes] = context.socket(zmq.PAIR)
        self.monitor.rcvhwm = 0  # a full monitor would block libzmq's thread
        self.monitor.connect(f"inproc://events-{kind}")
        self.connections = 0  # handshakes so far
        self.peers = 0
        self.mismatched = False  # the last connection ended in its handshake
        self.cut_off = False  # libzmq hung up on a message that was too long; the reader clears it
        self._copies: dict[int, int | None] = {}  # of the descriptors that libzmq has accepted
        self._redial_at = math.inf
        self._lost_peer = False

    @property
    def accepted(self) -> list[int]:
        """Our own descriptors for the connections of a bound socket."""
        return [copy for copy in self._copies.values() if copy is not None]

    def follow(self) -> bool:
        """Whether anything has happened."""
        # libzmq reports a connection's end before it closes and reuses the descriptor. So a copy is
        # known to be of the right connection once no such report has followed it.
        sure, happened = set(self.accepted), False
        while is_ready(self.monitor, POLLIN):
            happened = True
            while is_ready(self.monitor, POLLIN):
                event, value = struct.unpack("=HI", self.monitor.recv_multipart()[0])
                self._note(event, value, sure)
            for fd in [fd for fd, copy in self._copies.items() if copy is None]:
                with contextlib.suppress(OSError):
                    self._copies[fd] = os.dup(fd)
        return happened

    def redial(self) -> None:
        """Having hung up by itself, a socket that connects never tries again."""
        if monotonic() >= self._redial_at:
            self._redial_at, self.cut_off = math.inf, self._lost_peer
            with contextlib.suppress(zmq.ZMQError):
                self.socket.disconnect(self.end.address)
            self.socket.connect(self.end.address)

    def release(self) -> None:
        for copy in self.accepted:
            os.close(copy)
        self._copies.clear()

    def _note(self, event: int, fd: int, sure: set[int]) -> None:
        self._redial_at = math.inf
        if event == zmq.EVENT_ACCEPTED:
            self._copies[fd] = None
        elif event == zmq.EVENT_HANDSHAKE_SUCCEEDED:
            self.connections, self.mismatched = self.connections + 1, False
            self.peers = min(self.peers + 1, len(self._copies)) if self.end.bind else 1
        elif event == zmq.EVENT_DISCONNECTED:
            self._part(self._copies.pop(fd, None), sure)

    def _part(self, copy: int | None, sure: set[int]) -> None:
        """The event does not tell who hung up, or whether the handshake was done."""
        self._lost_peer = self.peers > len(self._copies)
        self.peers = min(self.peers, len(self._copies))
        self.mismatched = not self._lost_peer
        if not self.end.bind:
            self._redial_at = monotonic() + REDIAL_AFTER
        elif self._lost_peer and copy is not None and copy in sure:
            self.cut_off |= not has_hung_up(copy)
        elif self._lost_peer:  # it came and went between two looks, and may have left a message
            self.cut_off |= not is_ready(self.socket, POLLIN)
        if copy is not None:
            sure.discard(copy)
            os.close(copy)
