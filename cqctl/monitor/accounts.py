"""Which account is behind a connection on loopback."""

import socket
from pathlib import Path

Address = tuple[str, int]

# Each table, with what it puts before an IPv4 address. An IPv6 socket reaches one as ::ffff:127.0.0.1.
TABLES = {Path("/proc/self/net/tcp"): b"", Path("/proc/self/net/tcp6"): bytes(10) + b"\xff\xff"}
ESTABLISHED = "01"  # a socket that was closed is listed as root's


def owner(client: Address, server: Address) -> int | None:
    """The user id of the client's socket, while that is open."""
    for table, prefix in TABLES.items():
        wanted = f" {_listed(prefix, client)} {_listed(prefix, server)} {ESTABLISHED} "
        _, found, rest = (table.read_text() if table.exists() else "").partition(wanted)
        if found:
            return int(rest.split(maxsplit=4)[3])
    return None


def _listed(prefix: bytes, address: Address) -> str:
    host, port = address
    words = memoryview(prefix + socket.inet_aton(host)).cast("I")
    return "".join(f"{word:08X}" for word in words) + f":{port:04X}"
