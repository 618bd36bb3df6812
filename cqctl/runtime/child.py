"""The loop process, as the supervisor handles it."""

import contextlib
import itertools
import os
import signal
import time
from collections.abc import Callable, Iterator
from concurrent.futures import Future

from cqctl.errors import CqctlError
from cqctl.runtime.control_socket import Ending
from cqctl.runtime.link import Link, Message

DEATH_WAIT = 0.5  # s; a process stuck in the kernel must not keep the plant from its safe action
EXITING = "the daemon is exiting"


class Child:
    def __init__(self, main: Callable[[Link], None], patience: float, stopped: bool) -> None:
        """Fork. Call while no other thread runs. `patience` is how long a command may take."""
        self.link, theirs = Link.pair()
        if stopped:
            self.link.send("stop")
        signal.signal(signal.SIGCHLD, signal.SIG_DFL)  # if it is ignored, there is no child to wait for
        self.pid = os.fork()
        if self.pid == 0:
            try:
                os.setpgid(0, 0)  # what is sent to the supervisor's group, Ctrl-Z or a kill, spares the loop
                signal.signal(signal.SIGTTOU, signal.SIG_IGN)  # or a driver's print could suspend it
                self.link.close()
                main(theirs)
            finally:
                os._exit(1)
        theirs.close()
        self._patience = patience
        self._ids = itertools.count()
        self._waiting: dict[int, Future[str | None]] = {}
        self._has_ended = False
        self._death: os.waitid_result | None = None

    def command(self, kind: str, **content: object) -> None:
        """From any thread but the one that calls `messages`. Returns once the loop has done it."""
        number = next(self._ids)
        self._waiting[number] = done = Future[str | None]()
        self.link.send(kind, id=number, **content)
        try:
            refusal = EXITING if self._has_ended else done.result(self._patience)
        except TimeoutError:
            refusal = "the loop has not answered yet"
        finally:
            self._waiting.pop(number, None)
        if refusal:
            raise (Ending if refusal == EXITING else CqctlError)(f"{refusal}.")

    def messages(self) -> Iterator[Message]:
        for message in self.link.receive():
            if message["kind"] != "done":
                yield message
            elif done := self._waiting.pop(message["id"], None):
                done.set_result(message["refusal"])

    def kill(self) -> None:
        """Make sure that it writes no more, and has let go of its sockets."""
        self._has_ended = True
        with contextlib.suppress(ProcessLookupError):
            os.kill(self.pid, signal.SIGKILL)
        deadline = time.monotonic() + DEATH_WAIT
        # Polled, since older kernels and many builds of Python have no pidfd_open.
        while not self._death and time.monotonic() < deadline:
            time.sleep(0.0002)
            self._death = os.waitid(os.P_PID, self.pid, os.WEXITED | os.WNOHANG)
        for done in list(self._waiting.values()):
            done.set_result(EXITING)
        self._waiting.clear()

    def ending(self) -> str:
        """After `kill`: how it ended, in words."""
        if self._death is None:
            return "is stuck in the kernel"
        number = self._death.si_status
        if self._death.si_code == os.CLD_EXITED:
            return f"exited with status {number}"
        return f"was killed by signal {number}, {signal.strsignal(number)}"
