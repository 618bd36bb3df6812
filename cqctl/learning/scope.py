"""Where the look-ahead has something to add to Q, and at what pace it runs. Loads without Numba."""

import math

from cqctl.formulas import syntax
from cqctl.learning.problem import Method, Problem

MAX_ACTIONS = 4
MAX_MODELLED = 6  # states
LONGEST_DEAD_TIME = 500  # steps
HORIZON_STEPS = 500  # the most steps in 1/ρ; faster ticks are averaged
DECLARED_STEPS = 400  # the most steps in a declared delay


def names_in(text: str | None) -> set[str]:
    return set(syntax.names(text)) if text else set()


def modelled_states(problem: Problem) -> list[int]:
    """Those that the cost or a limit reads."""
    read = names_in(problem.cost) | names_in(problem.failure)
    return [index for index, axis in enumerate(problem.axes) if axis.name in read]


def has_range(problem: Problem) -> bool:
    return any(actuator.continuous for actuator in problem.actuators.values())


def may_look_ahead(problem: Problem, method: Method) -> bool:
    """A goal to reach or a turn to make is Q's task. So is a list of values, if Q has all it needs."""
    read, actuators = names_in(problem.cost), problem.actuators.values()
    if not method.planning or problem.success or not 0 < len(actuators) <= MAX_ACTIONS:
        return False
    if any(axis.periodic for axis in problem.axes) or not read & {axis.name for axis in problem.axes}:
        return False
    if len(modelled_states(problem)) > MAX_MODELLED:
        return False
    needs_memory = len(problem.axes) == 1 or any(it.delay or it.dwell or it.slew for it in actuators)
    return has_range(problem) or needs_memory or bool(read & problem.parameters.keys())


def may_be_linear(problem: Problem, method: Method) -> bool:
    """Whether a linear law may act in Q's place near the goal."""
    actuators = problem.actuators.values()
    return method.planning and 0 < len(actuators) <= MAX_ACTIONS and all(it.continuous for it in actuators)


def may_plan_paths(problem: Problem, method: Method) -> bool:
    """Whether a trajectory may lead there. One state has a fine grid, and the model has no latency."""
    return may_be_linear(problem, method) and len(problem.axes) > 1 and not latency(problem)


def may_need_no_memory(problem: Problem) -> bool:
    """A cost on the action accepts an offset, so with a fixed goal only lags call for the look-ahead."""
    read = names_in(problem.cost)
    is_plain = not (latency(problem) or read & problem.parameters.keys())
    return is_plain and bool(read & problem.actions.keys()) and may_be_linear(problem, Method())


def stroke(problem: Problem, action: str) -> float:
    """Seconds in which it can cross its range."""
    values, slew = problem.actions[action], problem.actuators[action].slew
    return (max(values) - min(values)) / slew if slew else 0.0


def latency(problem: Problem) -> float:
    """Seconds after which a full effort has surely reached the plant, by what the config declares."""
    return max(
        (it.delay + it.dwell + stroke(problem, name) for name, it in problem.actuators.items()), default=0
    )


def least_step(problem: Problem) -> int:
    """Ticks. A continuous action with a dwell moves once a step."""
    seconds = [max(it.dwell * it.continuous, it.delay / DECLARED_STEPS) for it in problem.actuators.values()]
    return max(problem.hold, math.ceil(max(seconds) / problem.h - 1e-6))


def step_ticks(problem: Problem) -> int:
    return max(least_step(problem), math.ceil(1 / (problem.rho * problem.h * HORIZON_STEPS) - 1e-6))
