"""The control socket while the daemon starts, which takes up to a minute if it compiles. A stop must hold."""

import contextlib
import socket
import threading
from pathlib import Path
from typing import Any

from cqctl.runtime.control_socket import ControlServer, Starting
from cqctl.storage.latch import Latch, write_latch


class Reception:
    def __init__(self, folder: Path, latch: Latch, server: ControlServer) -> None:
        self._folder, self._latch, self.server = folder, latch, server
        self._was_stopped = False
        self._bell, self._ringer = socket.socketpair()
        self._thread = threading.Thread(target=server.serve, args=(self._handle, self._bell), daemon=True)
        self._thread.start()

    def close(self) -> bool:
        """Whether a stop came. No thread is left for the fork, and later requests wait in the socket."""
        self._ringer.close()
        self._thread.join()
        self._bell.close()
        return self._was_stopped

    def _handle(self, request: dict[str, Any]) -> dict[str, Any]:
        if request.get("command") != "stop":
            raise Starting(
                f"the daemon in {self._folder} is still starting. Until it runs, only `stop` works."
            )
        self._was_stopped = True
        latch = self._latch.model_copy(update={"halted": self._latch.halted or "safe"})
        # In case the start goes no further; if it does, the state writer tries again.
        with contextlib.suppress(OSError):
            write_latch(self._folder, latch)
        known = latch.model_dump(include={"fault", "selected", "stop_error"})
        return {"mode": latch.halted, **known, "stop": None, "starting": True}
