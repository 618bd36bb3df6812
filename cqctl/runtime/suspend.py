"""A PC that sleeps leaves the last action on. So keep it awake, go safe if it sleeps anyway, and notice."""

import contextlib
import logging
import math
import os
import threading
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

log = logging.getLogger(__name__)

SHORTEST_SLEEP = 0.1  # s
SYSTEM_BUS = "unix:path=/var/run/dbus/system_bus_socket"
LOOK_PERIOD = 0.25  # s
BUS_TIME = 5.0  # s for an answer
GOING_TO_SLEEP = "the PC went to sleep"


class GapDetector:
    """The monotonic clock stands still while the PC sleeps, and the boot clock does not."""

    def __init__(self, longest_stall: float) -> None:
        """`longest_stall` is in seconds between two looks, as when both processes are frozen at once."""
        self._longest_stall, self._looked_at = longest_stall, math.inf
        self._slept = -time.monotonic() + time.clock_gettime(time.CLOCK_BOOTTIME)

    def look(self) -> str | None:
        """The cause of a fault, once for each gap."""
        booted, now = time.clock_gettime(time.CLOCK_BOOTTIME), time.monotonic()  # a stall between is no sleep
        slept, stalled, self._looked_at = booted - now - self._slept, now - self._looked_at, now
        if slept > SHORTEST_SLEEP:
            self._slept = -now + time.clock_gettime(time.CLOCK_BOOTTIME)
            return f"the PC slept for {slept:.1f} s, with the last action on"
        if stalled > self._longest_stall:
            return f"the loop was held up for {stalled:.1f} s, which is over limits.hang_time"
        return None

    def excuse(self) -> None:
        """The time since the last look was spent on purpose."""
        self._looked_at = math.inf


@contextlib.contextmanager
def staying_awake(is_driving: Callable[[], bool], make_safe: Callable[[], None]) -> Iterator[None]:
    """By logind's inhibitor locks, where there is a logind and as far as it allows them.

    `make_safe` is called in a thread of its own, and the sleep is put off until `is_driving` turns false.
    """
    address, is_done = os.environ.get("DBUS_SYSTEM_BUS_ADDRESS", SYSTEM_BUS), threading.Event()
    if Path(address.removeprefix("unix:path=").partition(",")[0]).exists():
        threading.Thread(target=_inhibit, args=(address, is_driving, make_safe, is_done), daemon=True).start()
    try:
        yield
    finally:
        is_done.set()


def _inhibit(
    address: str, is_driving: Callable[[], bool], make_safe: Callable[[], None], is_done: threading.Event
) -> None:
    from jeepney import AuthenticationError, DBusAddress, MatchRule, MessageType, message_bus, new_method_call
    from jeepney.io.blocking import open_dbus_connection

    logind = DBusAddress(
        "/org/freedesktop/login1", "org.freedesktop.login1", "org.freedesktop.login1.Manager"
    )
    signal = {"type": "signal", "interface": logind.interface, "member": "PrepareForSleep"}

    def lock(what: str, mode: str) -> Any:
        call = new_method_call(logind, "Inhibit", "ssss", (what, "cqctl", "It is controlling a rig", mode))
        reply = bus.send_and_get_reply(call, timeout=BUS_TIME)
        return contextlib.nullcontext() if reply.header.message_type is MessageType.error else reply.body[0]

    def is_going_to_sleep() -> bool:
        try:
            return bool(bus.recv_until_filtered(signals, timeout=LOOK_PERIOD).body[0])
        except TimeoutError:
            return False

    try:
        with (
            open_dbus_connection(address, enable_fds=True) as bus,
            bus.filter(MatchRule(**signal)) as signals,
        ):
            subscription = message_bus.AddMatch(MatchRule(sender=logind.bus_name, **signal))
            bus.send_and_get_reply(subscription, timeout=BUS_TIME)
            while not is_done.is_set():
                if not is_driving():
                    is_going_to_sleep()
                    continue
                # A closed lid overrides a block, and a service is refused one. Anyone may delay the sleep.
                with lock("sleep", "delay"), lock("idle", "block"), lock("sleep", "block"):
                    while is_driving() and not is_done.is_set():
                        if is_going_to_sleep():
                            make_safe()
    except (OSError, AuthenticationError) as error:
        log.warning("The PC cannot be kept from sleeping: %s", error)
