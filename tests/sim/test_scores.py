"""Scores of policies whose worth is known."""

import math

import numpy as np
import pytest

from cqctl_sim.plants import Car, CartPole, Heater, Oscillator, Pendulum
from cqctl_sim.scores import TRIALS, score


def test_an_oscillator_that_collapses_stays_an_eighth_from_the_l():
    assert score(Oscillator(), lambda _: {"u": -100.0}, 0.1) == pytest.approx(0.125, rel=1e-3)


def test_a_strong_servo_holds_the_pendulum_and_no_torque_does_not():
    def servo(fields):
        return {"torque": -20 * fields["angle"] - 4 * fields["speed"]}

    assert score(Pendulum(), servo, 0.02) == 100
    assert score(Pendulum(), lambda _: {"torque": 0.0}, 0.02) == 0


def test_a_pole_is_not_balanced_by_a_cart_at_its_stop():
    trial, upright = TRIALS["cartpole"], np.zeros((8, 3))
    position = np.zeros((8, 3))
    position[2, 1], upright[7, 2] = -3.0, 0.3
    assert trial.measure({"angle": upright, "position": position}, 0.05).tolist() == [100, 0, 0]
    assert score(CartPole(), lambda _: {"force": 0.0}, 0.05) == 0


def test_the_cars_return_is_that_of_the_first_end():
    def one_return(state):
        for step in range(100):
            position, speed = state = Car().step(state, [4.0], 0.1)
            if position < -1 or abs(speed) > 3:
                return -(0.95**step)
            if position > 1:
                return 0.95**step
        return 0.0

    returns = [one_return([0.125 * i, 0.375 * j]) for i in range(-8, 9) for j in range(-8, 9)]
    assert set(np.sign(returns)) == {-1, 0, 1}
    assert score(Car(), lambda _: {"force": 4.0}, 0.1) == pytest.approx(np.mean(returns))


def test_an_idle_heater_in_a_warm_room_scores_its_closed_form():
    # From 20, 30, 40, 50 and 60 °C the gap to 50 °C averages 14 K, and decays as two lags in series do.
    area = (120**2 * (1 - math.exp(-600 / 120)) - 30**2 * (1 - math.exp(-600 / 30))) / (120 - 30)
    assert score(Heater(ambient=50), lambda _: {"power": 0.0}, 0.5) == pytest.approx(
        14 * area / 600, rel=0.01
    )
