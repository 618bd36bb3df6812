"""In the loop: following each stop to its verdict, and trying a failed one again."""

import time
from collections.abc import Callable

from cqctl.driver import CUT_OFF, SAYS_FAILED, Stop
from cqctl.errors import describe
from cqctl.runtime.link import Link
from cqctl.runtime.parts import Parts

RETRY_TIME = 2.0  # s


class StopTracker:
    def __init__(self, parts: Parts, link: Link, on_failure: Callable[[str], None]) -> None:
        self._parts, self._link, self._on_failure = parts, link, on_failure
        self.state: Stop | None = None
        self.error: str | None = None
        self.silent_at = -1  # the tick that a plant on its own clock has kept waiting for too long
        self._failed_at, self._retry_at = 0, 0.0  # a tick, and a time

    def begin(self) -> None:
        """The driver's `make_safe` has just been called."""
        self._tell(Stop.PENDING)

    def cancel(self) -> None:
        """Control resumes."""
        self._tell(None)

    def attend(self) -> None:
        parts = self._parts
        is_back = parts.ring.written > self._failed_at and parts.driver.may_retry_stop(parts.controller.bad)
        if self.state is Stop.PENDING:
            self._look(parts.driver.confirm_stop)
        elif self.state is Stop.FAILED and is_back and time.monotonic() >= self._retry_at:
            parts.driver.make_safe()
            self.begin()

    def finish(self) -> None:
        """At the exit."""

        def sleep(seconds: float) -> None:
            self._parts.loop_pulse.beat()
            time.sleep(seconds)

        self._on_failure = lambda _: None  # the supervisor latches it
        if self.state is Stop.PENDING:
            self._look(lambda: self._parts.driver.await_stop(sleep))

    def _look(self, confirm: Callable[[], Stop]) -> None:
        try:
            verdict = confirm()
            complaint = self._doubt() if verdict is Stop.UNCHECKED else None
        except Exception as error:  # a user's own driver may raise anything
            verdict, complaint = Stop.FAILED, describe(error)
        self._parts.loop_pulse.beat()  # before the verdict, with which the supervisor's patience ends
        if complaint or verdict is Stop.FAILED:
            complaint = (complaint or SAYS_FAILED)[:1000]
            self._on_failure(complaint)
            self._failed_at, self._retry_at = self._parts.ring.written, time.monotonic() + RETRY_TIME
            self._tell(Stop.FAILED, complaint)
        elif verdict is not Stop.PENDING:
            self._tell(Stop.CONFIRMED if verdict is Stop.CONFIRMED else Stop.SENT)

    def _doubt(self) -> str | None:
        """Where the driver cannot tell, the last read must."""
        if self.silent_at == self._parts.ring.written:
            return "the plant is silent"
        bad = self._parts.controller.bad
        return f"the last sample was bad ({bad})" if bad and bad.reason in CUT_OFF else None

    def _tell(self, state: Stop | None, error: str | None = None) -> None:
        self.state, self.error = state, error
        self._link.send("stop", state=state, error=error)
