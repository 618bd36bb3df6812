"""The local sockets that commands reach the daemon by: one line of JSON each way. Imports nothing heavy."""

import contextlib
import hashlib
import json
import os
import pwd
import select
import socket
import struct
import threading
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

from cqctl.errors import ConfigError, CqctlError
from cqctl.storage.files import hand_over

NAME = "control.sock"
LONGEST_REQUEST = 1 << 15  # bytes
TIMEOUT = 30.0  # s; a command waits for a read that may take most of a tick
REQUEST_TIME = 2.0  # s for a client to say what it wants
BACKLOG = 64

Handler = Callable[[dict[str, Any]], dict[str, Any]]
Place = Path | str  # a state directory, or an address of the rig (see claims.py)


class NotRunning(CqctlError):
    pass


class Starting(CqctlError):
    pass


class Ending(CqctlError):
    pass


class Forbidden(CqctlError):
    pass


class Unanswered(CqctlError):
    pass


REFUSALS = {kind.__name__: kind for kind in (ConfigError, Starting, Ending, Forbidden)}


def ask(place: Place, command: str, timeout: float = TIMEOUT, /, **arguments: object) -> dict[str, Any]:
    where = f"in {place}" if isinstance(place, Path) else f"for {place}"
    try:
        with _address(place) as address, socket.socket(socket.AF_UNIX) as client:
            client.settimeout(timeout)
            client.connect(address)
            client.sendall(json.dumps({"command": command, **arguments}).encode() + b"\n")
            with client.makefile("rb") as replies:
                reply: dict[str, Any] = json.loads(replies.readline())
    except (FileNotFoundError, NotADirectoryError, ConnectionError, ValueError):
        raise NotRunning(f"no daemon is running {where}.") from None
    except PermissionError:
        raise Forbidden(f"{Path(place, NAME)}: only the daemon's user and group may use it.") from None
    except (TimeoutError, BlockingIOError):
        raise Unanswered(f"the daemon {where} did not answer in {timeout:g} s.") from None
    if "error" in reply:
        raise REFUSALS.get(reply["kind"], CqctlError)(reply["error"])
    return reply


def abstract_name(address: str) -> str:
    return f"\0cqctl-rig-{hashlib.sha256(os.fsencode(address)).hexdigest()}"


def may_command(user: int | None) -> bool:
    """Root, the daemon's own account, and the members of its group."""
    if user is None or user in (0, os.geteuid()):
        return user is not None
    try:
        account = pwd.getpwuid(user)
    except KeyError:
        return False
    return os.getegid() in os.getgrouplist(account.pw_name, account.pw_gid)


class ControlSocket:
    """For the owner of the state directory: it takes the place of any stale socket."""

    def __init__(self, folder: Path) -> None:
        self._path, self.socket = folder / NAME, socket.socket(socket.AF_UNIX)
        self._path.unlink(missing_ok=True)
        with _address(folder) as address:
            self.socket.bind(address)
        self._path.chmod(0o660)  # before anyone can connect
        hand_over(self._path)
        self._file = self._path.stat()
        self.socket.listen(BACKLOG)

    def is_lost(self) -> bool:
        """Whether its path leads elsewhere now: the directory was moved, emptied or deleted."""
        try:
            return not os.path.samestat(self._path.stat(), self._file)
        except OSError as error:
            return isinstance(error, FileNotFoundError | NotADirectoryError)

    def remove(self) -> None:
        """The socket stays open for the thread that may be waiting on it."""
        with contextlib.suppress(OSError):
            if not self.is_lost():
                self._path.unlink()


class ControlServer:
    """Claims have no file whose mode could guard them, so they check the client, and serve only a stop."""

    def __init__(self, control: ControlSocket | None, claims: Sequence[socket.socket]) -> None:
        self._claims = claims
        self._sockets = [*claims, control.socket] if control else list(claims)

    def serve(self, handler: Handler, until: socket.socket | None = None) -> None:
        """Until that socket is readable, with no further thread. Without one, for ever."""
        watched = [*self._sockets, until] if until else self._sockets
        with contextlib.suppress(OSError, ValueError):  # the claims were let go
            while until not in (ready := select.select(watched, (), ())[0]):
                with contextlib.suppress(OSError):
                    arguments = ready[0].accept()[0], ready[0] in self._claims, handler
                    if until:
                        _answer(*arguments)
                    else:
                        threading.Thread(target=_answer, args=arguments, daemon=True).start()

    def serve_in_background(self, handler: Handler) -> None:
        threading.Thread(target=self.serve, args=(handler,), daemon=True).start()


def _answer(client: socket.socket, is_claim: bool, handler: Handler) -> None:
    with contextlib.suppress(OSError), client, client.makefile("rb") as lines:
        client.settimeout(REQUEST_TIME)
        try:
            request = _parsed(lines.readline(LONGEST_REQUEST))
            if is_claim:
                _refuse_strangers(client, request)
            reply = handler(request)
        except CqctlError as error:
            reply = {"error": str(error), "kind": type(error).__name__}
        client.sendall(json.dumps(reply).encode() + b"\n")


def _parsed(line: bytes) -> dict[str, Any]:
    with contextlib.suppress(ValueError, RecursionError):
        if isinstance(request := json.loads(line), dict):
            return request
    raise ConfigError(f"a request is one line with a JSON object, of {LONGEST_REQUEST} bytes at most.")


def _refuse_strangers(client: socket.socket, request: dict[str, Any]) -> None:
    _, user, _ = struct.unpack("iII", client.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, 12))
    if not may_command(user):
        raise Forbidden(f"process {os.getpid()} drives it, and only its user and group may command that.")
    if request.get("command") not in ("status", "stop"):
        raise Forbidden("only `status` and `stop` reach a daemon other than by its state directory.")


@contextlib.contextmanager
def _address(place: Place) -> Iterator[str]:
    """A socket's path ends at 107 bytes, so it is reached through a descriptor of its folder."""
    if isinstance(place, str):
        yield abstract_name(place)
        return
    descriptor = os.open(place, os.O_PATH | os.O_DIRECTORY)
    try:
        yield f"/proc/self/fd/{descriptor}/{NAME}"
    finally:
        os.close(descriptor)
