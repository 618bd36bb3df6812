"""The values of each action that Q has a column for."""

import math

from cqctl.config.schema import Actuator, Config
from cqctl.learning.problem import Problem

SPREADS = (5, 3)  # values across a range: the first that the budget allows, or else only the ends
BUDGET = 100  # combinations


def grid_values(config: Config) -> dict[str, tuple[float, ...]]:
    """Safest first: the lowest index wins a tie, so where nothing is known the policy does the least."""
    listed = math.prod(len(action.values) for action in config.action.values() if action.values)
    ranges = sum(action.range is not None for action in config.action.values())
    count = next((count for count in SPREADS if listed * count**ranges <= BUDGET), 2)
    return {
        name: tuple(sorted(action.values or _spread(action, count), key=lambda v: (abs(v - action.safe), v)))
        for name, action in config.action.items()
    }


def is_continuous(problem: Problem, name: str) -> bool:
    return name in problem.actuators and problem.actuators[name].continuous


def action_key(problem: Problem, name: str) -> str:
    return f"action.{name}.{'range' if is_continuous(problem, name) else 'values'}"


def as_configured(problem: Problem, name: str) -> list[float]:
    """What stands under that key."""
    values = sorted(problem.actions[name])
    return [values[0], values[-1]] if is_continuous(problem, name) else values


def _spread(action: Actuator, count: int) -> set[float]:
    """Evenly, except that a safe value inside the range takes the place of the nearest inner one."""
    low, high = action.span
    inner = [low + (high - low) * (step / (count - 1)) for step in range(1, count - 1)]
    if low < action.safe < high:
        inner = [action.safe, *sorted(inner, key=lambda value: abs(value - action.safe))[1:]]
    return {low, *inner, high}
