import subprocess
import sys

import pytest

from cqctl.config.catalogue import preset
from cqctl.driver import Drop
from cqctl.errors import ConfigError
from cqctl_sim.plants import Pendulum
from cqctl_sim.scores import TRIALS
from tests.sim.presets import driver_for


def test_each_write_moves_the_plant_on_by_h():
    driver = driver_for("pendulum", {"physics": {"mass": 1.3}}, loop={"h": 0.03})
    start = driver.read(0.0)
    driver.write({"torque": 2.0})
    expected = Pendulum(mass=1.3).step([start["angle"], start["speed"]], [2.0], 0.03)
    assert list(driver.read(0.0).values()) == expected.tolist()


def test_resets_draw_new_starts_from_the_loops_seed():
    first, again, other = (driver_for("car", loop={"h": 0.1, "seed": seed}) for seed in (1, 1, 2))
    start = first.read(0.0)
    assert start == again.read(0.0) != other.read(0.0)
    assert first.reset()
    assert first.read(0.0) != start


def test_a_lost_sample_is_bad_but_not_silence():
    assert driver_for("car", {"imperfections": {"dropped": 1}}).read(0.0).reason is Drop.STALE


@pytest.mark.parametrize(
    ("driver", "message"),
    [
        ({"plant": "pendel"}, "driver.plant: there is no plant pendel; choose from oscillator, pendulum"),
        ({"plant": "car"}, "driver.plant: the car has no field angle; choose from position, speed"),
        (
            {"physics": {"weight": 1}},
            "driver.physics: the pendulum has no parameter weight; choose from .*mass",
        ),
        ({"physics": {"mass": -1}}, "driver.physics.mass should be greater than 0"),
        ({"physics": {"mass": "heavy"}}, "driver.physics.mass should be a plain number"),
        ({"start": {"x": 0}}, "driver.start: the pendulum's state has no field x"),
        ({"start": {"angle": [0, 1, 2]}}, "driver.start.angle should have at most 2 items"),
        ({"imperfections": {"noise": {"x": 1}}}, "driver.imperfections: the pendulum has no field x"),
        ({"imperfections": {"dropped": 5}}, "driver.imperfections.dropped should be less than or equal to 1"),
        ({"imperfections": {"dely": 1}}, "driver.imperfections.dely is not a key. Did you mean delay"),
    ],
)
def test_a_mistake_in_the_settings_is_named(driver, message):
    with pytest.raises(ConfigError, match=message):
        driver_for("pendulum", driver)


def test_an_action_that_the_plant_lacks_is_named():
    with pytest.raises(ConfigError, match="the car has no action gas; choose from force"):
        driver_for("car", action={"gas": {"values": [0, 1], "safe": 0}})


def test_an_action_that_the_config_lacks_is_named():
    one_pump = {"action": {"v1": {"range": [0, 6], "safe": 0}}, "baseline": {"kind": "expr", "expr": "3"}}
    with pytest.raises(ConfigError, match=r"action\.v2 is missing, and the tanks"):
        driver_for("tanks", **one_pump).write({"v1": 3.0})


def test_every_plants_preset_validates_without_numba_or_gymnasium():
    script = (
        "import pathlib, sys; from cqctl.config.reader import read_config\n"
        "print(*[read_config(pathlib.Path(path)).driver['plant'] for path in sys.argv[1:]])\n"
        "assert not {'numba', 'gymnasium'} & set(sys.modules)"
    )
    plants = subprocess.check_output([sys.executable, "-c", script, *map(preset, TRIALS)], text=True)
    assert plants.split() == list(TRIALS)
