"""The daemon's state directory, which someone may move or delete while it runs."""

import contextlib
import threading
from collections.abc import Callable, Iterator
from pathlib import Path

from cqctl.runtime.control_socket import ControlSocket

LOOK_PERIOD = 0.2  # s


class Home:
    def __init__(self, folder: Path, lock: int, control: ControlSocket) -> None:
        """`lock` is a descriptor of the directory."""
        self.folder, self._lock, self.control = folder, lock, control
        self.name = str(folder.absolute())
        self.loss: str | None = None

    def whereabouts(self) -> Path:
        return Path(f"/proc/self/fd/{self._lock}").readlink()

    @contextlib.contextmanager
    def watching(self, on_loss: Callable[[str], None]) -> Iterator[None]:
        """In a thread of its own, since a dead disk would block it."""
        is_done = threading.Event()

        def watch() -> None:
            while not (is_done.wait(LOOK_PERIOD) or self.loss):
                if self.control.is_lost():
                    self.loss = f"the state directory {self.folder} was moved or deleted"
                    on_loss(self.loss)

        threading.Thread(target=watch, daemon=True).start()
        try:
            yield
        finally:
            is_done.set()
