"""Give a descriptor to a pyserial port that has none, such as rfc2217://.

A process of its own does the copying, so that the stop gets through whichever of the daemon's two has died.
"""

import contextlib
import json
import os
import signal
import socket
import subprocess
import sys
import threading

import serial

OPENED = "opened"


def bridge(port: serial.SerialBase) -> int:
    """Open the port, which stays so until the last copy of the descriptor is closed. Raises OSError."""
    ours, theirs = socket.socketpair()
    with ours, theirs:
        command = [sys.executable, "-P", __file__, str(port.port), json.dumps(port.get_settings())]
        verdict = subprocess.run(
            command,
            stdin=theirs.fileno(),
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            text=True,
            start_new_session=True,
            check=False,
        ).stdout.strip()
        if verdict != OPENED:
            raise OSError(verdict)
        ours.setblocking(False)
        return ours.detach()


def _serve(url: str, settings: str) -> None:
    signal.signal(signal.SIGTERM, signal.SIG_IGN)  # a service's processes may all get it at once
    try:
        port = serial.serial_for_url(url, **json.loads(settings))
    except Exception as error:  # each of pyserial's handlers fails in its own way
        print(error)
        return
    print(OPENED, flush=True)
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())  # lets `bridge` return
    daemon = socket.socket(fileno=sys.stdin.fileno())

    def inward() -> None:
        with contextlib.suppress(OSError):
            while True:
                daemon.sendall(port.read(port.in_waiting or 1))
        daemon.shutdown(socket.SHUT_RDWR)

    threading.Thread(target=inward, daemon=True).start()
    with contextlib.suppress(OSError), port:
        while data := daemon.recv(4096):
            port.write(data)


if __name__ == "__main__" and os.fork() == 0:  # as an orphan, it leaves no zombie
    _serve(*sys.argv[1:])
