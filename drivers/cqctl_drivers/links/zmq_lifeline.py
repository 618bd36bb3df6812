"""The supervisor's way to a plant that had connected to a loop which has died.

The plant would take up to 0.2 s to connect again, so its connection is kept open, and the stop is
written straight to it in the frames of ZMTP (ZeroMQ RFC 23). That cannot be done under CURVE.
"""

import contextlib
import socket
import struct
import time
from select import select

from cqctl_drivers.links.locker import Locker

MORE, LONG = 1, 2
PARTING = 0.01  # s for the plant to read; Windows drops unread input when a connection is reset


def frames(envelope: list[bytes], message: bytes) -> bytes:
    parts = [*((MORE, frame) for frame in envelope), (0, message)]
    return b"".join(
        (bytes([flags, len(body)]) if len(body) < 256 else struct.pack(">BQ", flags | LONG, len(body))) + body
        for flags, body in parts
    )


def say_last(locker: Locker, data: bytes, asking_time: float) -> None:
    """Write to each connection that was kept, and end it. A plant that asks in time is told once more."""
    with contextlib.ExitStack() as stack:
        connections = [stack.enter_context(socket.socket(fileno=fd)) for fd in locker.borrow()]
        locker.keep([])
        if connections:
            _write(connections, data)
            if asking_time:
                _write(select(connections, (), (), asking_time)[0], data)
            time.sleep(PARTING)


def _write(connections: list[socket.socket], data: bytes) -> None:
    for connection in connections:
        with contextlib.suppress(OSError):
            connection.send(data, socket.MSG_DONTWAIT | socket.MSG_NOSIGNAL)
