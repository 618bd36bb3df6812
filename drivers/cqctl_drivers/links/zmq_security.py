"""Who may reach a ZeroMQ link: loopback only, or the holders of listed CURVE keys."""

import ipaddress
from typing import Any

import zmq
from zmq.utils import z85

from cqctl.errors import DriverError
from cqctl_drivers.links.zmq_socket import POLLIN, is_ready
from cqctl_drivers.settings import Curve


def is_local(endpoint: str) -> bool:
    scheme, _, address = endpoint.partition("://")
    host = address.rpartition(":")[0].strip("[]")
    try:
        return scheme == "ipc" or host in ("localhost", "lo") or ipaddress.ip_address(host).is_loopback
    except ValueError:
        return False


class Doorman:
    """Sets sockets up for CURVE. As the server it answers libzmq, which by itself admits any client."""

    def __init__(self, curve: Curve, context: "zmq.Context[Any]") -> None:
        self._curve = curve
        self._secret = _read_secret(curve)
        self.refused = ""  # the key last turned away
        self.socket: zmq.Socket[bytes] = context.socket(zmq.REP)
        self.socket.linger = 0
        self.socket.bind("inproc://zeromq.zap.01")

    def secure(self, socket: "zmq.Socket[bytes]") -> None:
        socket.curve_secretkey = self._secret
        if self._curve.server_key:
            socket.curve_publickey = zmq.curve_public(self._secret)
            socket.curve_serverkey = self._curve.server_key.encode()
        else:
            socket.curve_server = True
            socket.zap_domain = b"cqctl"  # libzmq promises to ask only where there is one

    def answer(self) -> None:
        """Admit or refuse the clients that wait (ZeroMQ RFC 27)."""
        while is_ready(self.socket, POLLIN):
            version, request, *_, key = self.socket.recv_multipart()
            client = z85.encode(key).decode()
            known = client in self._curve.client_keys
            self.socket.send_multipart([version, request, b"200" if known else b"400", b"", b"", b""])
            if not known:
                self.refused = client


def _read_secret(curve: Curve) -> bytes:
    from zmq.auth.certs import load_certificate  # its package imports asyncio, which is slow

    try:
        _, secret = load_certificate(curve.secret_key_file.expanduser())
        if secret is None or len(secret) != 40:
            raise ValueError("it holds no secret key")
    except (OSError, ValueError) as error:
        raise DriverError(
            f"driver.curve.secret_key_file: cannot use {curve.secret_key_file} ({error}). "
            "Give the .key_secret file that zmq.auth.create_certificates writes."
        ) from error
    return secret
