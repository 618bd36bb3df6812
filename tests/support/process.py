"""The installed command, run as a user runs it."""

import contextlib
import json
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

from cqctl.runtime.control_socket import NotRunning, Starting, ask
from tests.support.tables import merged, tables, toml

CQCTL = str(Path(sys.executable).with_name("cqctl"))
PATIENCE = 240  # s; a first start compiles, perhaps on a busy machine
# No test is about a busy machine's stalls.
TOLERANT = {"loop": {"realtime": False}, "limits": {"blind_time": 2, "hang_time": 10, "start_time": 20}}

# Under nohup, the commands would inherit an ignored SIGHUP. They do not inherit a handler.
if signal.getsignal(signal.SIGHUP) is signal.SIG_IGN:
    signal.signal(signal.SIGHUP, lambda *_: None)


def cqctl(*arguments, check=False, **options):
    command = [CQCTL, *map(str, arguments)]
    result = subprocess.run(command, capture_output=True, text=True, timeout=PATIENCE, check=check, **options)
    assert "Traceback" not in result.stderr, result.stderr
    return result


def until(condition, patience=15):
    deadline = time.monotonic() + patience
    while not (result := condition()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.005)
    return result


class Rig:
    """A config file in a folder, and the daemons started on it. Leaving it ends them all."""

    def __init__(self, folder):
        self.config, self.state, self.log = folder / "rig.toml", folder / "rig.state", folder / "log"
        self.process, self.loop_pid = None, None

    def configure(self, base=TOLERANT, **changes):
        self.config.write_text(toml(merged(tables(**base), changes)))
        return self

    def __call__(self, command, *arguments, status=0):
        """Run a command on this rig to its end, and return its JSON."""
        result = cqctl(command, self.config, *arguments, "--json")
        assert status in (None, result.returncode), result.stderr
        return json.loads(result.stdout) | {"stderr": result.stderr}

    def launch(self, *arguments, under=(), **options):
        """`under` is a command that runs it."""
        with self.log.open("w") as log:
            command = [*under, CQCTL, "run", self.config, "--json", *arguments]
            self.process = subprocess.Popen(command, stdout=subprocess.PIPE, **{"stderr": log} | options)

    def start(self, *arguments, ticks=3, **options):
        self.launch(*arguments, **options)
        self.loop_pid = self.until(lambda status: status["ticks"] >= ticks, PATIENCE)["loop_pid"]
        return self

    def status(self):
        return ask(self.state, "status")

    def until(self, condition, patience=15):
        def look():
            assert self.process.poll() is None, self.log.read_text()
            with contextlib.suppress(NotRunning, Starting):
                return condition(status := self.status()) and status

        return until(look, patience)

    def end(self, number=signal.SIGTERM):
        """Returns the exit status and what was printed."""
        if number:
            self.process.send_signal(number)
        output = self.process.communicate(timeout=60)[0]
        assert "Traceback" not in self.log.read_text(), self.log.read_text()
        return self.process.returncode, json.loads(output or "{}")

    def kill(self):
        """Both processes at once, so that neither can act for the other."""
        for number in (signal.SIGSTOP, signal.SIGKILL):
            for pid in (self.loop_pid, self.process.pid):
                os.kill(pid, number)
        self.process.communicate()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        if self.process is not None and self.process.returncode is None:
            for pid in filter(None, (self.loop_pid, self.process.pid)):
                with contextlib.suppress(ProcessLookupError):
                    os.kill(pid, signal.SIGKILL)
            self.process.communicate()
