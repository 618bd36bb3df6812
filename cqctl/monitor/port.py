"""The page's socket. It is taken first of all, so that a port in use is refused before the rig moves."""

import os
import socket

from cqctl.errors import CqctlError

HOST = "127.0.0.1"


def listen(port: int) -> socket.socket:
    try:
        listener = socket.create_server((HOST, port))
    except OSError as error:
        reason = os.strerror(error.errno or 0)
        raise CqctlError(
            f"the page cannot listen on {HOST}:{port}: {reason}. Give another --web-port."
        ) from None
    os.register_at_fork(after_in_child=listener.close)  # the loop must not keep a dead supervisor's port
    return listener


def url(listener: socket.socket) -> str:
    return f"http://{HOST}:{listener.getsockname()[1]}/"
