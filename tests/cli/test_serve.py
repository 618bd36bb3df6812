import re
import signal
from pathlib import Path

from tests.support.process import CQCTL
from tests.support.standins import running


def test_under_nohup_a_hangup_stays_ignored():
    with running("nohup", CQCTL, "sim", "serve", "flow", "--serial", "--lockstep") as server:
        assert "Serving" in server.stdout.readline()
        ignored = re.search(r"SigIgn:\s*(\w+)", Path(f"/proc/{server.pid}/status").read_text())[1]
    assert int(ignored, 16) & 1 << signal.SIGHUP - 1
