"""Messages between the supervisor and the loop. Nothing here blocks."""

import contextlib
import json
import socket
from collections.abc import Iterator
from typing import Any

Message = dict[str, Any]
LONGEST = 1 << 16  # bytes


class Link:
    def __init__(self, end: socket.socket) -> None:
        end.setblocking(False)
        self._end = end
        self.is_closed = False  # the other process has gone

    @classmethod
    def pair(cls) -> tuple["Link", "Link"]:
        first, second = socket.socketpair(socket.AF_UNIX, socket.SOCK_SEQPACKET)
        return cls(first), cls(second)

    def fileno(self) -> int:
        return self._end.fileno()

    def send(self, kind: str, **content: object) -> None:
        # It fails only if the other process is dead or hung, which its watcher deals with.
        with contextlib.suppress(OSError):
            self._end.send(json.dumps({"kind": kind, **content}).encode())

    def receive(self) -> Iterator[Message]:
        while not self.is_closed:
            try:
                data = self._end.recv(LONGEST)
            except BlockingIOError:
                return
            except ConnectionResetError:  # it went with a message unread; its own last ones still follow
                continue
            if data:
                yield json.loads(data)
            else:
                self.is_closed = True

    def close(self) -> None:
        self._end.close()
