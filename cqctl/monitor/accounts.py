"""Which account is behind a connection on loopback, and whether it may command the daemon."""

import os
import pwd
import socket
import sys
from pathlib import Path

Address = tuple[str, int]

SOCKETS = Path("/proc/self/net/tcp")
ESTABLISHED = "01"  # a socket that was closed is listed as root's


def owner(client: Address, server: Address) -> int | None:
    """The user id of the client's socket, while that is open."""
    wanted = f" {_listed(client)} {_listed(server)} {ESTABLISHED} "
    _, found, rest = SOCKETS.read_text().partition(wanted)
    return int(rest.split(maxsplit=4)[3]) if found else None


def may_command(user: int | None) -> bool:
    """As for the control socket: root, the daemon's own account, and the members of its group."""
    if user is None or user in (0, os.geteuid()):
        return user is not None
    try:
        account = pwd.getpwuid(user)
    except KeyError:
        return False
    return os.getegid() in os.getgrouplist(account.pw_name, account.pw_gid)


def _listed(address: Address) -> str:
    host, port = address
    return f"{int.from_bytes(socket.inet_aton(host), sys.byteorder):08X}:{port:04X}"
