"""The thread that writes the latch and the checkpoints, so that a slow or full disk delays nothing else."""

import logging
import threading
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

from numpy.typing import NDArray

from cqctl.config.schema import Checkpoints
from cqctl.errors import CqctlError
from cqctl.storage.checkpoint import save_checkpoint
from cqctl.storage.conditions import Conditions
from cqctl.storage.history import SPACING, archive
from cqctl.storage.latch import Latch, mark_clean_exit, mark_running, stored_latch, write_latch
from cqctl.storage.state_dir import unwritable

log = logging.getLogger(__name__)

Snapshot = tuple[Conditions, dict[str, NDArray[Any]], dict[str, Any]]  # the last is its merit


class StateWriter:
    def __init__(
        self,
        folder: Path,
        latch: Latch,
        settings: Checkpoints,
        revision: Callable[[], int],
        snapshot: Callable[[], Snapshot],
    ) -> None:
        self._folder, self._revision, self._snapshot = folder, revision, snapshot
        self._interval, self._history_bytes = settings.interval, settings.history_mb * 1e6
        self._history_error: str | None = None
        self._latch, self._changing = latch, threading.Lock()
        self._written_latch: Latch | None = None
        self._saved_revision = revision()
        self._wake, self._is_ending = threading.Event(), False
        self._thread = threading.Thread(target=self._work, daemon=True)
        self.errors: dict[str, str] = {}
        self._saved_at: float | None = None

    def claim(self) -> None:
        """Before the first action, and with no other writer of the latch left."""
        self._written_latch = stored_latch(self._folder)
        try:
            mark_running(self._folder)
        except OSError as error:
            raise unwritable(self._folder, error) from None

    def start(self) -> None:
        self._thread.start()

    def remember(self, **changes: object) -> None:
        """From any thread."""
        with self._changing:
            self._latch = self._latch.model_copy(update=changes)
        self._wake.set()

    def follow(self, folder: Path) -> None:
        """The directory has moved there."""
        self._folder = folder

    def finish(self, *, save: bool, is_safe: bool) -> None:
        """After the loop has ended. Unless the rig is safe, the exit does not count as clean."""
        self._is_ending = True
        self._wake.set()
        self._thread.join()
        self._keep_latch()
        if save:
            self._keep_checkpoint()
        if is_safe and self._latch == self._written_latch:
            self._attempt("latch", lambda: mark_clean_exit(self._folder))

    @property
    def checkpoint_age(self) -> float | None:
        return None if self._saved_at is None else round(time.monotonic() - self._saved_at, 1)

    def _work(self) -> None:
        due = time.monotonic() + self._interval
        while not self._is_ending:
            self._keep_latch()
            if time.monotonic() >= due:
                due = time.monotonic() + self._interval
                self._keep_checkpoint()
            self._wake.wait(min(due - time.monotonic(), threading.TIMEOUT_MAX))
            self._wake.clear()

    def _keep_latch(self) -> None:
        latch = self._latch
        if latch != self._written_latch and self._attempt("latch", lambda: write_latch(self._folder, latch)):
            self._written_latch = latch

    def _keep_checkpoint(self) -> None:
        revision = self._revision()
        if revision == self._saved_revision:
            return
        try:
            snapshot = self._snapshot()
        except CqctlError:  # the loop is ending or hung, and the supervisor will say so
            return
        self._keep_history()
        if self._attempt("checkpoint", lambda: save_checkpoint(self._folder, *snapshot)):
            self._saved_revision, self._saved_at = revision, time.monotonic()

    def _keep_history(self) -> None:
        """What the run began from always goes in. A failure here loses nothing that the next run needs."""
        try:
            archive(self._folder, self._history_bytes, 0 if self._saved_at is None else SPACING)
        except OSError as error:
            if error.strerror != self._history_error:
                log.warning("The history in %s lacks a checkpoint: %s.", self._folder, error.strerror)
            self._history_error = error.strerror

    def _attempt(self, what: str, write: Callable[[], None]) -> bool:
        """A failure that repeats is logged once."""
        try:
            write()
        except OSError as error:
            complaint = f"cannot write the {what} in {self._folder}: {error.strerror or error}"
            if self.errors.get(what) != complaint and not self._is_ending:
                log.error("%s. Control goes on, and the write will be tried again.", complaint)
            self.errors[what] = complaint
            return False
        if self.errors.pop(what, None):
            log.info("The %s is being written again.", what)
        return True
