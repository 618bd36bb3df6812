"""Starts, changes in mid-run and imperfections."""

import math

import numpy as np
import pytest

from cqctl_sim.plants import Pendulum
from cqctl_sim.settings import Setup
from cqctl_sim.simulation import simulate


def flywheel(**imperfections):
    """At rest, with a speed that is the integral of the torque."""
    physics, start = {"mass": 3, "gravity": 0, "damping": 0}, {"angle": 0, "speed": 0}
    return simulate(Setup(plant="pendulum", physics=physics, start=start, imperfections=imperfections))


def speeds(simulation, torques, dt):
    seen = []
    for torque in torques:
        simulation.apply({"torque": torque})
        simulation.advance(dt)
        seen.append(simulation.sample()["speed"])
    return seen


def test_a_seed_fixes_the_starts_and_the_noise():
    def history(simulation):
        simulation.advance(0.1)
        first = simulation.sample()
        simulation.reset()
        return first, simulation.sample()

    setup = Setup(plant="car", physics={"process_noise": 1}, imperfections={"noise": {"speed": 0.1}})
    other = simulate(setup, seed=2)
    assert history(simulate(setup, seed=1)) == history(simulate(setup, seed=1)) != history(other)
    other.reset(seed=1)
    assert history(other) == history(simulate(setup, seed=1))


def test_starts_fill_the_given_range_and_keep_the_usual_one_elsewhere():
    simulation, starts = simulate(Setup(plant="pendulum", start={"angle": [-1, 2]})), []
    for _ in range(500):
        simulation.reset()
        starts.append(simulation.state)
    np.testing.assert_allclose([np.min(starts, 0), np.max(starts, 0)], [[-1, -0.1], [2, 0.1]], rtol=0.05)


def test_a_given_start_comes_with_its_cost():
    simulation = simulate(Setup(plant="oscillator"))
    simulation.reset([1.0, 0.25])
    assert simulation.sample() == {"y1": 1.0, "y2": 0.25, "distance": 0.25, "cost": 0.5}


def test_physics_change_in_mid_run_and_the_state_goes_on():
    simulation = flywheel()
    assert speeds(simulation, [1], 1.0) == pytest.approx([1])
    simulation.change(mass=6)
    assert speeds(simulation, [1], 1.0) == pytest.approx([1.5])
    with pytest.raises(ValueError, match="greater than 0"):
        simulation.change(mass=0)


def test_process_noise_does_not_build_up_in_a_held_action():
    simulation = simulate(Setup(plant="pendulum", physics={"gravity": 0, "damping": 0, "process_noise": 0.1}))
    seen = []
    for _ in range(2000):
        simulation.advance(0.01)
        seen.append(simulation.state[1])
    assert np.diff(seen).std() == pytest.approx(3 * 0.1 * math.sqrt(0.01), rel=0.1)


@pytest.mark.parametrize(
    ("delay", "expected"),
    [(0.1, [0, 0.1, 0.3, 0.3]), (0.03, [0.07, 0.24, 0.3, 0.3]), (0.25, [0, 0, 0.05, 0.2])],
)
def test_an_action_takes_effect_after_the_delay(delay, expected):
    assert speeds(flywheel(delay=delay), [1, 2, 0, 0], 0.1) == pytest.approx(expected)


def test_a_reset_drops_the_held_action_and_those_on_their_way():
    simulation = flywheel(delay=0.15)
    speeds(simulation, [1, 1, 1], 0.1)
    simulation.reset()
    assert speeds(simulation, [0, 0, 0], 0.1) == [0, 0, 0]


@pytest.mark.parametrize(("torque", "delivered"), [(0.3, 0), (-0.5, 0), (1, 0.5), (-1, -0.5), (-9, -2)])
def test_a_dead_zone_and_saturation_shape_the_action(torque, delivered):
    assert speeds(flywheel(dead_zone=0.5, saturation=2), [torque], 1.0) == pytest.approx([delivered])


def test_an_encoder_reports_whole_counts_of_a_plant_that_moves_smoothly():
    count = math.tau / 4096
    simulation = simulate(Setup(plant="pendulum", imperfections={"resolution": {"angle": count}}))
    simulation.reset([100.6 * count, 1.0])
    assert simulation.sample() == {"angle": 101 * count, "speed": 1.0}
    simulation.advance(0.1)
    assert simulation.state == pytest.approx(Pendulum().step([100.6 * count, 1.0], [0], 0.1), abs=1e-12)


def test_noise_and_losses_come_at_their_rates_and_leave_the_plant_alone():
    simulation = flywheel(noise={"speed": 0.2}, dropped=0.3)
    samples = list(filter(None, (simulation.sample() for _ in range(4000))))
    assert len(samples) == pytest.approx(2800, rel=0.05)
    assert np.std([sample["speed"] for sample in samples]) == pytest.approx(0.2, rel=0.05)
    assert simulation.state.tolist() == [0, 0]
