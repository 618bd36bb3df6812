"""The plants against SciPy, closed forms and conservation laws."""

import math

import numpy as np
import pytest
from scipy.integrate import solve_ivp
from scipy.linalg import expm

from cqctl_sim.plants import PLANTS, Car, CartPole, Heater, Oscillator, Pendulum

G = 9.81


def oscillator(x, u):
    return np.array([[u, 1], [-1, u]]) @ (x - 0.375)


def pendulum(x, torque):
    return [x[1], 1.5 * G * math.sin(x[0]) + 3 * (torque - 0.02 * x[1])]


def cartpole(x, force):
    """Solved for the accelerations by hand, for 0.5 kg, 0.5 kg and 0.6 m."""
    _, velocity, angle, speed = x
    sin, cos = math.sin(angle), math.cos(angle)
    push = force - 0.1 * velocity + 0.15 * speed**2 * sin
    pole = (G * sin - cos * push) / (0.3 * (4 / 3 - 0.5 * cos**2))
    return [velocity, push - 0.15 * pole * cos, speed, pole]


def height(p):
    return p * p + p if p.real < 0 else p / np.sqrt(1 + 5 * p * p)


def car(x, force):
    def slope(p):
        return height(complex(p, 1e-20)).imag / 1e-20

    position, speed = x
    curvature = (slope(position + 1e-7) - slope(position - 1e-7)) / 2e-7
    return [speed, (force - slope(position) * (G + speed**2 * curvature)) / (1 + slope(position) ** 2)]


def heater(x, power):
    return [(x[1] - x[0]) / 30, (21 + 0.6 * power - x[1]) / 120]


CASES = [
    (oscillator, [0.5, 0.3], 0.3),
    (oscillator, [0.8, 0.6], -3.0),
    (pendulum, [2.0, 5.0], 2.0),
    (cartpole, [-2.0, 0.5, 2.5, -6.0], 1.0),
    (car, [-0.5, 2.5], 4.0),
    (heater, [30.0, 60.0], 80.0),
]


@pytest.mark.parametrize("dt", [1e-4, 0.013, 0.2, 2.0])
@pytest.mark.parametrize(("equations", "start", "action"), CASES)
def test_a_step_of_any_length_follows_the_equations(equations, start, action, dt):
    plant = PLANTS[equations.__name__]
    exact = solve_ivp(lambda _t, x: equations(x, action), (0, dt), start, rtol=1e-9, atol=1e-12).y[:, -1]
    error = plant.step(start, [action], dt)[: len(start)] - exact
    if "angle" in plant.fields:
        column = plant.fields.index("angle")
        error[column] = math.remainder(error[column], math.tau)
    assert np.abs(error).max() < 1e-3 * np.abs(exact - start).max()


@pytest.mark.parametrize("name", PLANTS)
def test_states_and_actions_broadcast_and_are_left_alone(name):
    plant = PLANTS[name]
    states = np.random.default_rng(0).random((7, 1, len(plant.starts)))
    before, actions = states.copy(), np.repeat([[-2.0], [0.0], [3.0]], len(plant.safe), axis=1)
    one_by_one = [[plant.step(state, action, 0.1) for action in actions] for (state,) in states]
    np.testing.assert_array_equal(plant.step(states, actions, 0.1), one_by_one)
    np.testing.assert_array_equal(states, before)


@pytest.mark.parametrize(
    ("point", "distance"),
    [((0.375, 0.375), 0.125), ((0.6, 0.5), 0), ((0.75, 0.75), 0.25), ((0.45, 0.45), 0.05 * 2**0.5)],
)
def test_the_oscillators_cost_is_the_root_of_its_distance_from_the_l(point, distance):
    assert Oscillator().step(point, [0], 0.0) == pytest.approx([*point, distance, distance**0.5])


def test_the_oscillator_slides_along_the_boundary():
    # On y1 = 1, with w = y2 - v2, w' = u w - 0.625.
    w = (0.1 - 0.625 / 3) * math.exp(3 * 0.3) + 0.625 / 3
    assert Oscillator().step([1, 0.475], [3], 0.3)[:2] == pytest.approx([1, 0.375 + w], abs=1e-4)


def test_the_oscillators_centre_is_at_rest_under_every_action():
    assert np.all(Oscillator().step([0.375, 0.375], [[-3], [0], [3]], 5.0)[:, :2] == 0.375)


@pytest.mark.parametrize("length", [0.002, 1.0, 5.0])
def test_a_small_swing_has_the_rods_period(length):
    period = math.tau * math.sqrt(2 * length / (3 * G))
    angle, _ = Pendulum(length=length, damping=0).step([math.pi - 1e-3, 0], [0], 3.5 * period)
    assert angle + math.pi == pytest.approx(1e-3, rel=1e-4)


def test_a_free_cart_pole_keeps_its_energy_and_momentum():
    def conserved(_position, velocity, angle, speed):
        coupling = 0.2 * 0.5 * math.cos(angle) * speed
        energy = 1.2 * velocity**2 / 2 + coupling * velocity + 0.2 * speed**2 / 6 + 0.1 * G * math.cos(angle)
        return energy, 1.2 * velocity + coupling

    plant, start = CartPole(cart_mass=1, pole_mass=0.2, length=1, damping=0), [0, 0.1, 0.5, 1]
    assert conserved(*plant.step(start, [0], 10.0)) == pytest.approx(conserved(*start), rel=1e-4)


def test_a_coasting_car_keeps_its_energy():
    position, speed = Car().step([0.2, 0], [0], 5.0)
    slope = height(complex(position, 1e-20)).imag / 1e-20
    assert (1 + slope**2) * speed**2 / 2 + G * height(position) == pytest.approx(G * height(0.2), rel=2e-3)


def test_dry_friction_holds_until_it_is_overcome():
    plant = Pendulum(gravity=0, damping=0, dry_friction=0.5)
    assert plant.step([1, 0], [0.49], 1.0).tolist() == [1, 0]
    assert plant.step([1, 0], [-0.7], 1.0) == pytest.approx([1 - 0.3, -0.6])


def test_dry_friction_brings_a_coasting_rod_to_a_dead_stop():
    angle, speed = Pendulum(gravity=0, damping=0, dry_friction=0.5).step([0, 2], [0], 3.0)
    assert (angle, speed) == (pytest.approx(2**2 / (2 * 1.5)), 0)


def test_a_hard_stop_halts_the_cart_and_throws_the_pole_on():
    # The pole keeps its angular momentum about the pivot: m l²/3 ω = m l/2 v.
    position, velocity, _, speed = CartPole(gravity=0, damping=0).step([2.999, 2, 0, 0], [0], 0.001)
    assert (position, velocity, speed) == (3, 0, pytest.approx(1.5 * 2 / 0.6, rel=1e-3))


def test_a_cart_pressed_to_its_stop_is_a_fixed_pivot_until_it_is_pulled_away():
    swung = Pendulum(mass=0.5, length=0.6, damping=0).step([2.5, 0], [0], 1.0)
    assert CartPole().step([-3, 0, 2.5, 0], [-10], 1.0) == pytest.approx([-3, 0, *swung], abs=1e-4)
    assert CartPole().step([-3, 0, 2.5, 0], [10], 0.1)[0] > -3


def test_the_cars_wall_keeps_it_on_the_road():
    plant = Car(wall=0.6)
    assert plant.step([-0.5, -2], [-4], 1.0).tolist() == [-0.6, 0]
    assert plant.step([-1, 0], [0], 0.0).tolist() == [-0.6, 0]


@pytest.mark.parametrize("lag", [0.01, 120.0, 120.0 + 1e-9, 500.0])
def test_the_heater_is_exact_for_any_two_time_constants(lag):
    rates = np.array([[-1 / lag, 1 / lag], [0, -1 / 120]])
    assert Heater(lag=lag).step([30, 40], [50], 90.0) == pytest.approx(51 + expm(90 * rates) @ [-21, -11])


def test_the_heater_cannot_cool_or_pass_full_power():
    assert Heater().step([40, 40], [[-50], [150]], 1e5)[:, 0] == pytest.approx([21, 81])


@pytest.mark.parametrize("steps", [1, 20])
def test_process_noise_spreads_alike_at_any_step(steps):
    plant, rng = Pendulum(gravity=0, damping=0, process_noise=0.1), np.random.default_rng(0)
    states = np.zeros((4000, 2))
    for _ in range(steps):
        states = plant.step(states, [0], 0.25 / steps, rng)
    assert states[:, 1].std() == pytest.approx(3 * 0.1 * math.sqrt(0.25), rel=0.05)
