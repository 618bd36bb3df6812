"""Notice commands piling up behind a slow wire, long before the kernel's buffer is full."""

import fcntl
import sys
import termios

LOOK_PERIOD = 0.05  # s
HARMLESS_TIME = 0.02  # s on the wire
BITS_PER_BYTE = 10
RISES = 3


def unsent(fd: int) -> int:
    """Bytes that have not left. A USB modem, such as an Arduino, counts a kilobyte or so for each write."""
    try:
        return int.from_bytes(fcntl.ioctl(fd, termios.TIOCOUTQ, bytes(4)), sys.byteorder)
    except OSError:
        return 0  # the write will say why


class Backlog:
    """Its size proves nothing, being overcounted and swollen by any burst. Steady growth does."""

    def __init__(self, baud: int) -> None:
        self._harmless = HARMLESS_TIME * baud / BITS_PER_BYTE
        self._look_at = 0.0
        self._size = self._rises = 0

    def is_growing(self, fd: int, now: float) -> bool:
        if now < self._look_at:
            return False
        before, self._size, self._look_at = self._size, unsent(fd), now + LOOK_PERIOD
        self._rises = self._rises + 1 if self._size > max(before, self._harmless) else 0
        return self._rises >= RISES
