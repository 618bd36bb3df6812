import subprocess
import sys

import pytest

from tests.support.process import PATIENCE

INTERRUPTED = """
import signal
from cqctl.cli import demo, main
demo.write_report = lambda *_: signal.raise_signal(signal.{})
main.main(["demo", "--steps", "5"])
"""


@pytest.mark.parametrize("name", ["SIGINT", "SIGTERM"])
def test_a_demo_can_be_ended_after_its_learning_too(tmp_path, name):
    command = [sys.executable, "-c", INTERRUPTED.format(name)]
    result = subprocess.run(
        command, cwd=tmp_path, capture_output=True, text=True, timeout=PATIENCE, check=False
    )
    assert (result.returncode, result.stdout, result.stderr.split()[-1]) == (1, "", "Aborted!")
