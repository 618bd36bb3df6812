"""Open a serial port or a pyserial URL as a plain file descriptor, and share it between processes."""

import atexit
import contextlib
import errno
import fcntl
import os
import select
import socket
import termios
import threading
from urllib.parse import urlsplit

import serial

from cqctl.errors import DriverError

CONNECT_TIMEOUT = 2.0  # s
PTY_MAJORS = range(136, 144)
IN_USE = "Another program has it open: stop that one (a serial monitor, or another cqctl)."
CURES = {
    errno.ENOENT: "Is the device plugged in? `ls /dev/serial/by-id` lists the ports.",
    errno.EACCES: "Add this user to the port's group, usually dialout, and log in again.",
    errno.EBUSY: IN_USE,
    errno.EAGAIN: IN_USE,
}


def is_uart(fd: int) -> bool:
    """Whether there is a wire behind it, with a baud rate and a DTR line."""
    return os.isatty(fd) and os.major(os.fstat(fd).st_rdev) not in PTY_MAJORS


def has_hung_up(fd: int) -> bool:
    poller = select.poll()
    poller.register(fd, select.POLLRDHUP)
    return bool(poller.poll(0))


def open_port(url: str, baud: int, framing: str, low_latency: bool) -> int:
    """A non-blocking descriptor that only we hold. Raises DriverError."""
    try:
        if url.startswith("socket://"):
            return _connect(url)
        port = serial.serial_for_url(url, baud, exclusive=True, timeout=0.05, do_not_open=True)
        if not os.path.realpath(url).startswith("/dev/pts/"):  # a pty refuses all but 8N1
            port.bytesize, port.parity, port.stopbits = int(framing[0]), framing[1], float(framing[2:])
        port.open()
        if not isinstance(port, serial.Serial):
            return _bridge(port)
        with port:
            # pyserial's lock is only advisory. A pty would keep this flag after a crash, and lock us out.
            if is_uart(port.fileno()):
                fcntl.ioctl(port.fileno(), termios.TIOCEXCL)
            if low_latency:
                with contextlib.suppress(ValueError):  # only some adapters have a timer to shorten
                    port.set_low_latency_mode(True)
            return os.dup(port.fileno())
    except (OSError, ValueError, termios.error) as error:
        code = getattr(error, "errno", None) or 0
        cause = "it is locked" if code == errno.EAGAIN else os.strerror(code) if code > 0 else error
        cure = CURES.get(code, "Check driver.port and its settings.")
        raise DriverError(f"{url}: cannot open the port ({cause}). {cure}") from error


def _connect(url: str) -> int:
    """pyserial would leave Nagle's delay on, and shut the connection down for both processes on close."""
    parts = urlsplit(url)
    if parts.port is None:
        raise ValueError("expected socket://HOST:PORT")
    connection = socket.create_connection((parts.hostname, parts.port), CONNECT_TIMEOUT)
    connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    connection.setblocking(False)
    return connection.detach()


def _bridge(port: serial.SerialBase) -> int:
    """Give a descriptor to a port that has none, such as rfc2217://, by copying in two threads."""
    ours, theirs = socket.socketpair()

    def inward() -> None:
        with contextlib.suppress(OSError), ours, port:
            while sender.is_alive():
                if data := port.read(port.in_waiting or 1):  # type: ignore[attr-defined]
                    ours.sendall(data)

    def outward() -> None:
        with contextlib.suppress(OSError):
            while data := ours.recv(4096):
                port.write(data)

    sender = threading.Thread(target=outward, daemon=True)
    sender.start()
    atexit.register(sender.join, 0.2)  # so that the stop gets out
    threading.Thread(target=inward, daemon=True).start()
    theirs.setblocking(False)
    return theirs.detach()


class Locker:
    """Holds the open port for whichever process needs it, as a descriptor in flight on a socket pair.

    After a reconnect in the loop the supervisor finds the new port here, and need not reopen it, which
    would reboot the board. Nor does it pin an unplugged device, which would come back under a new name.
    """

    def __init__(self) -> None:
        self._slot, self._door = socket.socketpair(socket.AF_UNIX, socket.SOCK_DGRAM)
        self._door.setblocking(False)

    def put(self, fd: int) -> None:
        socket.send_fds(self._slot, [b"."], [fd])

    def borrow(self) -> int | None:
        """A copy of the descriptor, unless there is none or its device has gone."""
        try:
            _, [(_, _, rights)], _, _ = self._door.recvmsg(1, socket.CMSG_LEN(4), socket.MSG_PEEK)
        except BlockingIOError:
            return None
        fd = memoryview(rights).cast("i")[0]
        if not has_hung_up(fd):
            return fd
        os.close(fd)
        self.empty()
        return None

    def empty(self) -> None:
        with contextlib.suppress(BlockingIOError):
            self._door.recv(1)

    def close(self) -> None:
        self._slot.close()
        self._door.close()
