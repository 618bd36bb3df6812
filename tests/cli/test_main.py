import json
import subprocess
import sys

import pytest

from tests.support.process import cqctl


@pytest.mark.parametrize("words", ["--help", "init heater", "check ../rig.toml", "status ../rig.toml"])
def test_light_commands_do_not_load_numba(tmp_path, words):
    cqctl("init", "arduino", tmp_path / "rig.toml")
    (folder := tmp_path / "empty").mkdir()
    command = [sys.executable, "-X", "importtime", "-m", "cqctl", *words.split()]
    imports = subprocess.run(command, cwd=folder, capture_output=True, text=True, check=False).stderr
    assert "click" in imports
    assert "numba" not in imports
    assert "numpy" not in imports or words.startswith("check")


@pytest.mark.parametrize(
    ("words", "reason"),
    [
        ("check", "Missing argument"),
        ("check rig.toml --bad", "--bad"),
        ("run rig.toml --steps 0", "--steps"),
        ("check .", "is a directory"),
        ("stop /", "is a directory"),
        ("init pendulm", "Did you mean pendulum?"),
    ],
)
def test_bad_usage_is_an_error_in_json_too(tmp_path, words, reason):
    result = cqctl(*words.split(), "--json", cwd=tmp_path)
    assert result.returncode == 2
    assert reason in json.loads(result.stdout)["error"]
    assert reason in result.stderr


def test_init_never_replaces_a_file(tmp_path):
    (tmp_path / "heater.toml").write_text("mine")
    assert cqctl("init", "heater", cwd=tmp_path).returncode == 1
    assert (tmp_path / "heater.toml").read_text() == "mine"
