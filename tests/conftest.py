import os
import signal
import subprocess
import sys
import tempfile

import pytest

# A shell starts background jobs with SIGINT ignored, and the commands under test would inherit that.
signal.signal(signal.SIGINT, signal.default_int_handler)
# The daemons under test must leave this machine's own logind alone.
os.environ["DBUS_SYSTEM_BUS_ADDRESS"] = "unix:path=/nonexistent"


@pytest.hookimpl(tryfirst=True)
def pytest_sessionstart(session):
    """Compile once before the workers start, or each would compile the same kernels at the same time."""
    if session.config.getoption("numprocesses") and not hasattr(session.config, "workerinput"):
        with tempfile.TemporaryDirectory() as folder:
            command = [sys.executable, "-m", "cqctl", "demo", "--steps", "5"]
            subprocess.run(command, cwd=folder, capture_output=True, check=False)
