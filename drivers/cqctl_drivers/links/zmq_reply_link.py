"""The ZeroMQ link to a plant that asks."""

from collections import deque
from typing import Any

import zmq

from cqctl_drivers.links.zmq_link import ZmqLink
from cqctl_drivers.settings import ZmqSettings


class ReplyLink(ZmqLink):
    """The plant asks. Each `send` answers the oldest request that has no answer yet."""

    def __init__(self, settings: ZmqSettings) -> None:
        super().__init__(settings)
        self._envelopes: deque[list[bytes]] = deque()

    @property
    def asker(self) -> bytes:
        """The connection that the next `send` answers."""
        return self._envelopes[0][0]

    def send(self, message: bytes, deadline: float = 0.0) -> bool:
        return bool(self._envelopes) and self._send(self._envelopes.popleft(), message)

    def answer_unheard(self, message: bytes) -> None:
        """Answer the newest connection, although no request came on it.

        A REQ socket whose request died with an earlier process waits for ever, and never asks again.
        It does take an answer on its next connection; one that is not waiting ignores it.
        """
        number = (self._first_number + self.connections) % 2**32
        self._send([b"\0" + number.to_bytes(4), b""], message)

    def _prepare(self, context: "zmq.Context[Any]") -> None:
        """A ROUTER numbers its connections from a random start, which one of our own reveals."""
        self._inbox.bind("inproc://first")
        with context.socket(zmq.DEALER) as first:
            first.connect("inproc://first")
            first.send(b"")
            self._first_number = int.from_bytes(self._inbox.recv_multipart()[0])

    def _unwrap(self, envelope: list[bytes], message: bytes, messages: list[bytes]) -> None:
        self._envelopes.append(envelope)
        messages.append(message)

    def _on_restart(self) -> None:
        """`asker` tells this exactly, request by request."""

    def _redial(self) -> list[bytes]:
        super()._redial()
        return []  # the request went with the connection, so there is none to answer
