"""The loop process, as the supervisor handles it."""

import contextlib
import itertools
import os
import select
import signal
from collections.abc import Callable, Iterator
from concurrent.futures import Future

from cqctl.errors import CqctlError
from cqctl.runtime.link import Link, Message

DEATH_WAIT = 0.5  # s; a process stuck in the kernel must not keep the plant from its safe action


class Child:
    def __init__(self, main: Callable[[Link], None], patience: float) -> None:
        """Fork. Call before any thread is started. `patience` is how long a command may take."""
        self.link, theirs = Link.pair()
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

    def command(self, kind: str, **content: object) -> None:
        """From any thread but the one that calls `messages`. Returns once the loop has done it."""
        number = next(self._ids)
        self._waiting[number] = done = Future[str | None]()
        self.link.send(kind, id=number, **content)
        try:
            refusal = "the daemon is exiting" if self._has_ended else done.result(self._patience)
        except TimeoutError:
            refusal = "the loop has not answered yet"
        finally:
            self._waiting.pop(number, None)
        if refusal:
            raise CqctlError(f"{refusal}.")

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
            handle = os.pidfd_open(self.pid)
            select.select([handle], (), (), DEATH_WAIT)
            os.close(handle)
        for done in list(self._waiting.values()):
            done.set_result("the daemon is exiting")
        self._waiting.clear()

    def reap(self) -> str:
        """How it ended, in words."""
        pid, status = os.waitpid(self.pid, os.WNOHANG)
        if pid and os.WIFSIGNALED(status):
            return f"was killed by signal {os.WTERMSIG(status)}, {signal.strsignal(os.WTERMSIG(status))}"
        return f"exited with status {os.WEXITSTATUS(status)}"
