import json
import subprocess
import sys

import pytest

from cqctl.storage.recording import recordings
from tests.support.process import cqctl
from tests.support.recordings import config_of, record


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
        ("run rig.toml --duration nan", "--duration"),
        ("probe rig.toml --pulse-time nan", "--pulse-time"),
        ("eval rig.toml --duration 0", "--duration"),
        ("eval rig.toml --set goal=1 --set goal=2", "each name once"),
        ("model rig.toml --at x=1 --at x=2", "each name once"),
        ("sim serve flow --loads valve=1:2 --loads valve=3:0", "each name once"),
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


def test_a_file_that_cannot_be_used_is_named_in_json_too(tmp_path):
    (tmp_path / "rig.state").mkdir()
    record(tmp_path / "rig.state", config_of(), range(5))
    (run,) = recordings(tmp_path / "rig.state")
    events = run.folder / "events.jsonl"
    events.mkdir()
    for words in ("replay rig.toml", "export rig.toml -o out.csv"):
        result = cqctl(*words.split(), "--json", cwd=tmp_path)
        assert result.returncode == 1
        assert json.loads(result.stdout)["error"] == f"{events.relative_to(tmp_path)}: Is a directory."


def test_systemd_is_not_blamed_for_a_file_that_cannot_be_installed(tmp_path):
    cqctl("init", "heater", cwd=tmp_path)
    (tmp_path / "etc").touch()
    result = cqctl("service", "install", "heater.toml", "--root", tmp_path, "--json", cwd=tmp_path)
    assert json.loads(result.stdout)["error"] == f"{tmp_path}/etc/systemd/system: Not a directory."
