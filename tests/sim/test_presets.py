"""Every simulated plant's preset runs in the daemon."""

import json
import subprocess
import sys

import pytest

from cqctl.config.catalogue import preset
from cqctl_sim.scores import TRIALS
from cqctl_sim.testbed.gym_tasks import TASKS


@pytest.mark.parametrize("name", [*TRIALS, *(task.preset for task in TASKS.values())])
def test_a_preset_runs_without_a_fault_or_a_bad_sample(name, tmp_path):
    config = tmp_path / "rig.toml"
    text = preset(name).read_text().replace("[loop]", '[loop]\nclock = "plant"')
    config.write_text(text + "\n[learning]\nplanning = false\n")
    command = [sys.executable, "-m", "cqctl", "run", config, "--steps", "600", "--json"]
    result = json.loads(subprocess.check_output(command, timeout=300))
    assert (result["fault"], result["ticks"], sum(result["dropped"].values())) == (None, 600, 0)
    assert result["updates"] > 400
