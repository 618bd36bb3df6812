"""Serial ports behind a server on the network, here on loopback."""

import contextlib
import os
import signal
import socket
import threading
from types import SimpleNamespace

import pytest
import serial
from serial.rfc2217 import PortManager

from cqctl.driver import Drop
from cqctl.errors import DriverError
from cqctl_drivers.serial_driver import SerialDriver
from tests.support.standins import good_sample, make_rig, opened, read, reason, wait_for

KEYS = {"codec": "text", "action": "{u}", "reply": "state", "on_stop": "X"}


class Server:
    """For one client at a time. Its device answers each command with the command."""

    def __init__(self, scheme):
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.url = f"{scheme}://127.0.0.1:{self._listener.getsockname()[1]}"
        self.line, self.heard, self.client = serial.serial_for_url("loop://"), b"", None
        threading.Thread(target=self._serve, daemon=True).start()

    def _serve(self):
        with contextlib.suppress(OSError):
            while True:
                self.client = self._listener.accept()[0]
                with self.client, contextlib.suppress(OSError):
                    self._echo(self.client)
                self.client = None

    def _echo(self, client):
        telnet = self.url.startswith("rfc") and PortManager(self.line, SimpleNamespace(write=client.sendall))
        while data := client.recv(4096):
            data = b"".join(telnet.filter(data)) if telnet else data
            self.heard += data
            client.sendall(data)

    def close(self):
        self._listener.shutdown(socket.SHUT_RDWR)
        self._listener.close()


@pytest.fixture(params=["socket", "rfc2217"])
def server(request):
    with contextlib.closing(Server(request.param)) as server:
        yield server


def test_a_url_carries_samples_and_actions_and_is_reopened(server):
    with opened(SerialDriver, port=server.url, **KEYS, baud=9600, framing="7o1") as driver:
        good_sample(driver)
        driver.write({"u": 3.0})
        assert good_sample(driver) == {"x": 3}
        server.client.shutdown(socket.SHUT_RDWR)
        wait_for(lambda: reason(read(driver)) is Drop.DISCONNECTED)
        good_sample(driver)
    wait_for(lambda: server.client is None)
    if server.url.startswith("rfc"):
        assert (server.line.baudrate, server.line.bytesize, server.line.parity) == (9600, 7, "O")


def test_the_loop_sends_the_stop_after_the_process_that_opened_the_url_is_killed(server):
    if (supervisor := os.fork()) == 0:
        try:
            driver = SerialDriver(SerialDriver.Settings(port=server.url, **KEYS), make_rig())
            driver.attach()
            parent = os.getpid()
            if os.fork() == 0:
                driver.open()
                wait_for(lambda: os.getppid() != parent)
                driver.make_safe()
        finally:
            os.kill(os.getpid(), signal.SIGKILL)
    os.waitpid(supervisor, 0)
    wait_for(lambda: server.heard == b"0\nX\n" and server.client is None)


@pytest.mark.parametrize("scheme", ["socket", "rfc2217"])
def test_a_server_that_is_not_there_is_named(scheme):
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        url = f"{scheme}://127.0.0.1:{deaf.getsockname()[1]}"
        with pytest.raises(DriverError, match=f"{url}: cannot open.*refused"), opened(SerialDriver, port=url):
            pass


def test_a_search_for_a_port_that_is_no_regular_expression_is_named():
    with (
        pytest.raises(DriverError, match=r"cannot open the port \(nothing to repeat"),
        opened(SerialDriver, port="hwgrep://*Uno*"),
    ):
        pass
