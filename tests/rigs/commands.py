"""The real `cqctl` command, in a process of its own."""

import contextlib
import json
import subprocess
import sys

import tomlkit

CQCTL = [sys.executable, "-m", "cqctl"]
# A loaded test machine may stall any process for a while.
TOLERANT = {"loop": {"realtime": False}, "limits": {"blind_time": 10, "hang_time": 60, "start_time": 10}}


def merged(base, changes):
    result = dict(base)
    for key, value in changes.items():
        both = isinstance(value, dict) and isinstance(base.get(key), dict)
        result[key] = merged(base[key], value) if both else value
    return result


def write_config(folder, tables):
    path = folder / "rig.toml"
    path.write_text(tomlkit.dumps(merged(TOLERANT, tables)))
    return path


def cqctl(*arguments, status=0, stdin=""):
    """The JSON result."""
    command = [*CQCTL, *map(str, arguments), "--json"]
    done = subprocess.run(command, input=stdin, capture_output=True, text=True, timeout=300, check=False)
    assert done.returncode == status, done.stdout + done.stderr
    assert "Traceback" not in done.stderr
    return json.loads(done.stdout or "{}")


@contextlib.contextmanager
def running(*command):
    with subprocess.Popen(list(map(str, command)), stdout=subprocess.PIPE, text=True) as process:
        try:
            yield process
        finally:
            process.terminate()
