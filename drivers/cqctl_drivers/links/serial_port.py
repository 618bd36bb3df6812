"""Open a serial port or a pyserial URL as a plain file descriptor."""

import contextlib
import errno
import fcntl
import os
import re
import socket
import termios
from pathlib import Path
from urllib.parse import urlsplit

import serial

from cqctl.errors import DriverError
from cqctl_drivers.links.link import DEAD_TIME, tcp_addresses
from cqctl_drivers.links.serial_bridge import bridge
from cqctl_drivers.settings import SerialSettings

PTY_MAJORS = range(136, 144)
IN_USE = "Another program has it open: stop that one (a serial monitor, or another cqctl)."
UNREACHED = "Check the address, and that the device is on and has a connection to spare."
CURES = {
    errno.ENOENT: "Is the device plugged in? `ls /dev/serial/by-id` lists the ports.",
    errno.EACCES: "Add this user to the port's group, usually dialout, and log in again.",
    errno.EBUSY: IN_USE,
    errno.EAGAIN: IN_USE,
}


def is_uart(fd: int) -> bool:
    """Whether there is a wire behind it, with a baud rate and a DTR line."""
    return os.isatty(fd) and os.major(os.fstat(fd).st_rdev) not in PTY_MAJORS


def port_addresses(url: str) -> list[str]:
    if "://" in url:
        with contextlib.suppress(ValueError):
            if (parts := urlsplit(url)).hostname and parts.port:
                return tcp_addresses(parts.hostname, parts.port)
        return [url]
    path = Path(url).absolute()
    try:
        # The node's age too: once this device is unplugged, another may get its name.
        return [str(path), f"{path.resolve(strict=True)} since {path.stat().st_ctime_ns}"]
    except (OSError, RuntimeError, ValueError):
        return [str(path)]


def open_port(settings: SerialSettings, name: str) -> int:
    """A non-blocking descriptor that only we hold. Raises DriverError."""
    url, framing = settings.port, settings.framing
    try:
        if url.lower().startswith("socket://"):
            return _connect(url)
        port = serial.serial_for_url(url, settings.baud, exclusive=True, do_not_open=True)
        if not os.path.realpath(str(port.port)).startswith("/dev/pts/"):  # a pty refuses all but 8N1
            port.bytesize, port.parity, port.stopbits = int(framing[0]), framing[1], float(framing[2:])
        port.rtscts, port.xonxoff = settings.rtscts, settings.xonxoff
        if not isinstance(port, serial.Serial):
            return bridge(port)
        with port:
            _tune(port, settings)
            return os.dup(port.fileno())
    except (OSError, ValueError, re.error, termios.error) as error:
        code = getattr(error, "errno", None) or 0
        cause = "it is locked" if code == errno.EAGAIN else os.strerror(code) if code > 0 else error
        if url.lower().startswith("socket://") and isinstance(error, OSError):
            raise DriverError(f"{name}: cannot open a connection ({cause}). {UNREACHED}") from error
        cure = CURES.get(code, "Check driver.port and its settings.")
        raise DriverError(f"{name}: cannot open the port ({cause}). {cure}") from error


def _tune(port: serial.Serial, settings: SerialSettings) -> None:
    fd = port.fileno()
    # pyserial's lock is only advisory. A pty would keep this flag after a crash, and lock us out.
    if is_uart(fd):
        fcntl.ioctl(fd, termios.TIOCEXCL)
    if settings.low_latency:
        with contextlib.suppress(ValueError):  # only some adapters have a timer to shorten
            port.set_low_latency_mode(True)
    # pyserial passes a byte with a parity or framing error as good, and a break as a NUL. Marked with
    # \xff it spoils its number; left out of a binary record, it spoils that record's length.
    iflag, *others = termios.tcgetattr(fd)
    iflag &= ~(termios.IGNPAR | termios.BRKINT)
    iflag |= termios.INPCK | (
        termios.IGNPAR | termios.IGNBRK if settings.codec == "struct" else termios.PARMRK
    )
    termios.tcsetattr(fd, termios.TCSANOW, [iflag, *others])


def _connect(url: str) -> int:
    """pyserial would leave Nagle's delay on, and shut the connection down for both processes on close."""
    parts = urlsplit(url)
    if not (parts.hostname and parts.port):
        raise ValueError("expected socket://HOST:PORT")
    connection = socket.create_connection((parts.hostname, parts.port), DEAD_TIME)
    connection.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
    for option in (socket.TCP_NODELAY, socket.TCP_KEEPIDLE, socket.TCP_KEEPINTVL):  # on, 1 s, 1 s
        connection.setsockopt(socket.IPPROTO_TCP, option, 1)
    connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_USER_TIMEOUT, 1000 * DEAD_TIME)
    connection.setblocking(False)
    return connection.detach()
