import subprocess
import sys

import pytest

from tests.support import process
from tests.support.tables import merged
from tests.support.workbench import Workbench, preset

# Under so slight an action the state circles at 1 rad/s, 0.2 from the centre.
CIRCLING = preset(
    "oscillator",
    loop={"h": 0.005, "clock": "plant"},
    driver={"start": {"y1": 0.575, "y2": 0.375}},
    action={"u": {"values": [-1e-6, 1e-6]}},
    objective={"rho": 0.5},
    learning={"planning": False},
    exploration={"jump_rate": 50},
    recording={"enabled": True},
)
SPEED = 0.2 * 0.924  # along an axis, the upper quartile: sin(3π/8)


@pytest.fixture(scope="module")
def check(tmp_path_factory):
    recorded = Workbench(tmp_path_factory.mktemp("rig"), merged(CIRCLING, process.TOLERANT))
    assert recorded("check")["advice"] is None
    process.cqctl("run", recorded.config, "--steps", 3800)
    for path in recorded.state.glob("checkpoint*"):
        path.unlink()  # so that any config may be checked against the recording

    def advice(**changes):
        return Workbench(recorded.folder, merged(CIRCLING, changes))("check")["advice"]

    advice.config = recorded.config
    return advice


def test_short_steps_are_told_to_hold_for_a_few_cells(check):
    advice = check()
    assert advice["cells_a_decision"]["y1"] == pytest.approx(SPEED * 0.005 * 32, rel=0.05)
    assert 1.8 < advice["hold"] * 0.005 * SPEED * 32 < 2.7
    assert f"loop.hold = {advice['hold']}" in advice["notes"][0]
    assert not any("hold" in note for note in check(loop={"hold": advice["hold"]})["notes"])


def test_the_planner_needs_no_hold(check):
    advice = check(learning={"planning": True})
    assert advice["hold"] == 1
    assert not any("hold" in note for note in advice["notes"])


def test_a_grid_finer_than_the_steps_is_told_its_nodes(check):
    advice = check(loop={"h": 0.2}, state={"y1": {"nodes": 257}})
    assert advice["nodes"]["y1"] == pytest.approx(2.5 / (SPEED * 0.2) + 1, rel=0.05)
    assert "state.y1.nodes" in advice["notes"][0]


def test_a_tick_that_crosses_much_of_a_range_is_too_long(check):
    advice = check(loop={"h": 1.5})
    assert advice["h"] < 0.75
    assert f"loop.h = {advice['h']}" in advice["notes"][0]


def test_ranges_are_compared_with_where_the_rig_went(check):
    notes = check(state={"y1": {"range": [0, 0.4]}, "y2": {"range": [-5, 5]}})["notes"]
    assert "y1 was outside" in notes[-2]
    assert "y2 used 4% of" in notes[-1]


def test_advice_does_not_load_numba(check):
    check()
    words = [sys.executable, "-X", "importtime", "-m", "cqctl", "check", check.config]
    result = subprocess.run(words, capture_output=True, text=True, check=True)
    assert "loop.hold" in result.stdout
    assert "numba" not in result.stderr
