"""Share open descriptors between the daemon's two processes, whichever of them opened them."""

import contextlib
import select
import socket
from collections.abc import Sequence

MOST = 16  # descriptors
FD_SIZE = 4  # bytes


def has_hung_up(fd: int) -> bool:
    poller = select.poll()
    poller.register(fd, select.POLLRDHUP)
    return bool(poller.poll(0))


class Locker:
    """Made before the fork. It keeps descriptors open by leaving them in flight on a socket pair."""

    def __init__(self) -> None:
        self._slot, self._door = socket.socketpair(socket.AF_UNIX, socket.SOCK_DGRAM)
        self._door.setblocking(False)

    def keep(self, fds: Sequence[int]) -> None:
        """These, in place of what it held."""
        with contextlib.suppress(BlockingIOError):
            self._door.recv(1)
        if fds:
            socket.send_fds(self._slot, [b"."], fds[-MOST:])

    def borrow(self) -> list[int]:
        """Copies, for the caller to close."""
        try:
            # Not socket.recv_fds, which ignores its flags.
            _, [(_, _, rights)], _, _ = self._door.recvmsg(
                1, socket.CMSG_LEN(MOST * FD_SIZE), socket.MSG_PEEK
            )
        except BlockingIOError:
            return []
        return list(memoryview(rights).cast("i"))

    def close(self) -> None:
        self._slot.close()
        self._door.close()
