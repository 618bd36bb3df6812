"""The sd_notify protocol. Without a service manager it does nothing."""

import contextlib
import math
import os
import socket


def is_service() -> bool:
    """Our unit sets the first variable, and any unit of Type=notify the second."""
    return "CQCTL_MODE" in os.environ or "NOTIFY_SOCKET" in os.environ


class Notifier:
    def __init__(self) -> None:
        address = os.environ.get("NOTIFY_SOCKET", "")
        self._address = "\0" + address[1:] if address.startswith("@") else address
        is_ours = os.environ.get("WATCHDOG_PID", str(os.getpid())) == str(os.getpid())  # not an ancestor's
        timeout = os.environ.get("WATCHDOG_USEC", "")
        self._interval = int(timeout) * 1e-6 / 4 if is_ours and timeout.isdecimal() else math.inf
        self._fed_at = 0.0

    def notify(self, **fields: object) -> None:
        if self._address:
            # A fault's cause quotes the plant's bytes, which must not become fields of their own.
            text = "".join(f"{key}={' '.join(str(value).split())}\n" for key, value in fields.items())
            with contextlib.suppress(OSError), socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as sender:
                sender.sendto(text.encode(errors="replace"), socket.MSG_DONTWAIT, self._address)

    def feed_watchdog(self, now: float) -> None:
        if now - self._fed_at >= self._interval:
            self._fed_at = now
            self.notify(WATCHDOG=1)
