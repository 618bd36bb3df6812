"""The local socket that commands reach the daemon by: one line of JSON each way. Imports nothing heavy."""

import contextlib
import json
import os
import socket
import socketserver
import threading
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from cqctl.errors import ConfigError, CqctlError

NAME = "control.sock"
LONGEST_REQUEST = 1 << 15  # bytes
TIMEOUT = 30.0  # s; a command waits for a read that may take most of a tick

Handler = Callable[[dict[str, Any]], dict[str, Any]]


class NotRunning(CqctlError):
    pass


class Starting(CqctlError):
    pass


REFUSALS = {kind.__name__: kind for kind in (ConfigError, Starting)}


def ask(folder: Path, command: str, timeout: float = TIMEOUT, /, **arguments: object) -> dict[str, Any]:
    try:
        with _address(folder) as address, socket.socket(socket.AF_UNIX) as client:
            client.settimeout(timeout)
            client.connect(address)
            client.sendall(json.dumps({"command": command, **arguments}).encode() + b"\n")
            with client.makefile("rb") as replies:
                reply: dict[str, Any] = json.loads(replies.readline())
    except (FileNotFoundError, NotADirectoryError, ConnectionError, ValueError):
        raise NotRunning(f"no daemon is running in {folder}.") from None
    except PermissionError:
        raise CqctlError(f"{folder / NAME}: only the daemon's user and group may use it.") from None
    except TimeoutError:
        raise CqctlError(f"the daemon in {folder} did not answer in {timeout:g} s.") from None
    if "error" in reply:
        raise REFUSALS.get(reply["kind"], CqctlError)(reply["error"])
    return reply


class ControlServer(socketserver.ThreadingUnixStreamServer):
    """For the owner of the state directory: it takes the place of any stale socket."""

    daemon_threads = True
    request_queue_size = 64
    handler: Handler

    def __init__(self, folder: Path) -> None:
        self._path = folder / NAME
        self._path.unlink(missing_ok=True)
        with _address(folder) as address:
            super().__init__(address, _Request)

    def server_activate(self) -> None:
        self._path.chmod(0o660)  # before anyone can connect
        super().server_activate()

    def answer_one(self) -> None:
        """In the caller's thread."""
        self.process_request_thread(*self.get_request())

    def serve_in_background(self, handler: Handler) -> None:
        self.handler = handler
        threading.Thread(target=self.serve_forever, args=(None,), daemon=True).start()

    def __exit__(self, *_: object) -> None:
        """The socket stays open for the thread that may be waiting on it, but nobody can reach it."""
        with contextlib.suppress(OSError):
            self._path.unlink()


class _Request(socketserver.StreamRequestHandler):
    server: ControlServer
    timeout = 2.0

    def handle(self) -> None:
        with contextlib.suppress(OSError):
            self.wfile.write(json.dumps(self._reply()).encode() + b"\n")

    def _reply(self) -> dict[str, Any]:
        try:
            request = json.loads(self.rfile.readline(LONGEST_REQUEST))
        except (ValueError, RecursionError):
            request = None
        try:
            if not isinstance(request, dict):
                raise ConfigError(
                    f"a request is one line with a JSON object, of {LONGEST_REQUEST} bytes at most."
                )
            return self.server.handler(request)
        except CqctlError as error:
            return {"error": str(error), "kind": type(error).__name__}


@contextlib.contextmanager
def _address(folder: Path) -> Iterator[str]:
    """A socket's path ends at 107 bytes, so it is reached through a descriptor of its folder."""
    descriptor = os.open(folder, os.O_PATH | os.O_DIRECTORY)
    try:
        yield f"/proc/self/fd/{descriptor}/{NAME}"
    finally:
        os.close(descriptor)
