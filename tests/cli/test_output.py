"""A stdout that takes nothing."""

import subprocess

import pytest

from tests.support.drivers import DRIVER
from tests.support.process import CQCTL, Rig


@pytest.mark.parametrize(
    ("words", "status"),
    [
        ("--help", 1),
        ("init --help", 1),
        ("init heater", 1),
        ("init heater --json", 1),
        ("check no.toml --json", 2),
    ],
)
def test_a_full_stdout_is_one_line_and_hides_no_other_exit_status(tmp_path, words, status):
    with open("/dev/full", "w") as full:  # noqa: PTH123
        command = [CQCTL, *words.split()]
        result = subprocess.run(
            command, cwd=tmp_path, stdout=full, stderr=subprocess.PIPE, text=True, check=False
        )
    assert result.returncode == status
    assert result.stderr.splitlines()[status - 1 :] == ["stdout: No space left on device."]


def test_watching_ends_quietly_when_its_reader_has_gone(tmp_path):
    with Rig(tmp_path) as rig:
        command = [CQCTL, "status", rig.configure(driver=DRIVER).start().config, "--watch"]
        with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as watch:
            watch.stdout.close()
            assert (watch.wait(30), watch.stderr.read()) == (1, b"")
