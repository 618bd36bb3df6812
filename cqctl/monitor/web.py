"""The HTTP side of the live page: its routes, and who may use them."""

import contextlib
import logging
import os
import re
import socket
import threading
from collections import deque
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import falcon
from prometheus_client.exposition import choose_encoder
from waitress import wasyncore
from waitress.server import create_server

from cqctl.errors import CqctlError
from cqctl.monitor import accounts
from cqctl.monitor.live import MOST_READ, STOPS, Live
from cqctl.monitor.metrics import Metrics
from cqctl.monitor.port import url
from cqctl.runtime.control_socket import may_command
from cqctl.runtime.supervisor import Supervisor

log = logging.getLogger(__name__)

# Any port, for an SSH tunnel's sake.
LOOPBACK = re.compile(r"(127\.0\.0\.1|localhost|\[::(1|ffff:127\.0\.0\.1|ffff:7f00:1)\])(:\d+)?", re.I)
HEADERS = {
    "Cache-Control": "no-store",
    "Content-Security-Policy": "frame-ancestors 'none'",  # the other rules are in the page
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "X-Frame-Options": "DENY",
}
FARTHEST = 2**53  # ticks
LIMITS: dict[str, Any] = {
    "threads": 8,  # so that one is free for Stop while pages wait for their pictures
    "max_request_header_size": 1 << 16,  # bytes; cookies of other servers on localhost arrive here too
    "max_request_body_size": 1 << 10,
    "channel_timeout": 10,  # s, after which an idle connection gives up its place
    "cleanup_interval": 2,
}


class WebsiteGuard:
    """Keeps out the other websites that are open in the user's browser."""

    def process_request(self, request: falcon.Request, response: falcon.Response) -> None:
        response.set_headers(HEADERS)
        host = request.get_header("Host", default="")
        if not LOOPBACK.fullmatch(host):  # a name that its owner has pointed at 127.0.0.1
            raise falcon.HTTPForbidden(description="Use 127.0.0.1 or localhost as the host.")
        is_own = request.get_header("Origin") in (None, f"http://{host}")
        is_own &= request.get_header("Sec-Fetch-Site") in (None, "none", "same-origin")
        # A link to the page is harmless: the site that has it sees nothing of what opens.
        is_link = request.method == "GET" and request.path == "/"
        is_link &= request.get_header("Sec-Fetch-Dest") == "document"
        if not (is_own or is_link):
            raise falcon.HTTPForbidden(description="Other websites may not use this page.")


class AccountGuard:
    """Keeps out the PC's other accounts. Prometheus has one of its own, so the metrics are open."""

    def __init__(self, address: accounts.Address) -> None:
        self._address = address
        self._admitted: deque[object] = deque(maxlen=100)  # since a look-up takes milliseconds

    def process_request(self, request: falcon.Request, _: falcon.Response) -> None:
        # This bound method stands for the connection. The port would not do: a later one may reuse it.
        connection = request.env["waitress.client_disconnected"]
        if request.path == "/metrics" or connection in self._admitted.copy():
            return
        client = request.env["REMOTE_ADDR"], int(request.env["REMOTE_PORT"])
        if not may_command(accounts.owner(client, self._address)):
            raise falcon.HTTPForbidden(
                description=f"This page is for the daemon's own account, and for its group, {os.getegid()}."
            )
        self._admitted.append(connection)


class Routes:
    def __init__(self, supervisor: Supervisor, live: Live) -> None:
        self._supervisor, self._live, self._metrics = supervisor, live, Metrics(supervisor)
        self._reading = threading.Lock()

    def on_get_page(self, _: falcon.Request, response: falcon.Response) -> None:
        response.content_type, response.text = falcon.MEDIA_HTML, self._live.page

    def on_get_view(self, request: falcon.Request, response: falcon.Response) -> None:
        layout = self._live.layout
        plane = request.get_param_as_int("plane", True, 0, len(layout.planes) - 1)
        span = request.get_param_as_int("span", True, 0, FARTHEST)
        end = request.get_param_as_int("end", False, 0, FARTHEST)
        held = request.get_param_as_list("held", int, default=[])
        count = len(layout.axes) - len(layout.planes[plane])
        if len(held) != count or not all(0 <= stop < STOPS for stop in held):
            raise falcon.HTTPInvalidParam(f"Give it {count} times, from 0 to {STOPS - 1}.", "held")
        response.media = self._live.view(plane, held, span, end)

    def on_get_earlier(self, _: falcon.Request, response: falcon.Response) -> None:
        response.media = self._live.earlier.view()

    def on_get_ticks(self, request: falcon.Request, response: falcon.Response) -> None:
        run, start = (request.get_param_as_int(name, True, 0, FARTHEST) for name in ("run", "start"))
        stop = request.get_param_as_int("stop", True, start, start + MOST_READ)
        if not self._reading.acquire(blocking=False):  # no thread waits for the disk, since Stop needs one
            raise falcon.HTTPTooManyRequests(description="Another page is reading. Ask again.")
        try:
            response.media = {"piece": self._live.recorded(run, start, stop)}
        except CqctlError as error:
            response.media = {"piece": None, "error": str(error)}
        finally:
            self._reading.release()

    def on_get_status(self, _: falcon.Request, response: falcon.Response) -> None:
        response.media = self._live.status()

    def on_get_metrics(self, request: falcon.Request, response: falcon.Response) -> None:
        encode, response.content_type = choose_encoder(request.accept)
        response.data = encode(self._metrics)

    def on_post_stop(self, request: falcon.Request, response: falcon.Response) -> None:
        # No form can send this type, and another site's script must first ask, which is refused.
        if (request.content_type or "").partition(";")[0] != falcon.MEDIA_JSON:
            raise falcon.HTTPUnsupportedMediaType(description=f"Send Content-Type: {falcon.MEDIA_JSON}.")
        try:
            response.media = self._supervisor.handle({"command": "stop"})
        except CqctlError as error:
            raise falcon.HTTPServiceUnavailable(description=str(error)) from None
        log.info("Stop was pressed on the page.")


class Site:
    """Made before the fork. `serving` is a companion of the supervisor."""

    def __init__(self, listener: socket.socket, supervisor: Supervisor, path: Path, state_dir: Path) -> None:
        self._listener, self._live = listener, Live(supervisor, path, state_dir)
        guards: list[Any] = [WebsiteGuard(), AccountGuard(listener.getsockname())]
        self._app, routes = falcon.App(middleware=guards), Routes(supervisor, self._live)
        self._app.add_route("/", routes, suffix="page")
        for name in ("view", "earlier", "ticks", "status", "metrics", "stop"):
            self._app.add_route(f"/{name}", routes, suffix=name)
        supervisor.web = url(listener)
        logging.getLogger("waitress.queue").setLevel(logging.ERROR)  # or each request that waits is logged

    @contextlib.contextmanager
    def serving(self, supervisor: Supervisor) -> Iterator[None]:
        sockets: dict[int, Any] = {}
        server: Any = create_server(self._app, sockets, sockets=[self._listener], ident="cqctl", **LIMITS)
        threading.Thread(target=server.run, daemon=True).start()
        log.info("The live page is at %s", supervisor.web)
        try:
            with self._live.following():
                yield
        finally:
            server.trigger.pull_trigger(lambda: wasyncore.close_all(sockets))  # in the server's own thread
