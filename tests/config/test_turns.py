"""The planner knows a periodic state only within a turn, and the tick's limits see all of it."""

import math

import numpy as np
import pytest

from cqctl.config.problem import problem_of
from cqctl.config.reader import validate
from cqctl.control.signals import Signals
from cqctl.formulas.machine import Program, evaluate
from tests.support.tables import tables

EXACT = [
    "abs(x) > 1",
    "1 <= abs(x - home)",
    "abs(x) > 4",
    "abs(x) > 30 or abs(y) > 0.5",
    "abs(degrees(-x) / 2) > 20",
    "x < -1 or y > 0.5 or x > home",
    "not -2 < x < 0.5",
    "not (x > -2 and x < 0.5)",
    "abs(x) > 1 and y > 0",
    "x > 3",
    "abs(wrap(x - home)) > 1",
    "cos(2 * x) < y",
    "x % (2 * pi) > 4",
    "abs(within) > 1",
]


def failures(key, limit, low, **signal):
    """At some states: whether the planner sees a failure, and whether the tick does, on each turn."""
    state = {"x": {"range": [low, low + math.tau], "periodic": True}, "y": {"range": [-1, 1]}}
    changes = {"signal": {"within": {"expr": "x"}, **signal}, "parameters": {"home": 20.0}}
    config = validate(tables(state=state, limits={key: limit}, **changes), with_driver=False)
    signals, program = Signals(config), Program(["x", "y", "home"])
    span = program.add(problem_of(config).failure or "0")
    frame, code = program.frame(), program.code()
    for x, y in np.random.default_rng(0).uniform([low, -1], [low + math.tau, 1], (40, 2)):
        frame[:3], ticks = (x, y, 20), []
        for turn in range(-7, 8):
            signals.take({"x": x + turn * math.tau, "y": y}, 0.0)
            ticks.append(bool(signals.values[signals.slot(f"limits.{key}")]))
        yield bool(evaluate(code, *span, frame)), ticks


@pytest.mark.parametrize("low", [-math.pi, 0])
@pytest.mark.parametrize("limit", EXACT)
def test_the_planner_fails_just_where_the_tick_trips_on_every_turn(limit, low):
    for planned, ticks in failures("trip", limit, low):
        assert planned == all(ticks)


@pytest.mark.parametrize("limit", ["x * x > 1", "sin(x / 2) > 0", "abs(x * y) > 1", "not abs(x) > 1"])
def test_the_planner_never_shuns_a_state_that_some_turn_allows(limit):
    for planned, ticks in failures("recover", limit, 0):
        assert planned <= all(ticks)


def test_a_signal_that_is_wrapped_in_the_tick_is_so_for_the_planner():
    for planned, ticks in failures("trip", "x > 3", 0, x={"wrap": [0, math.tau]}):
        assert set(ticks) == {planned}
