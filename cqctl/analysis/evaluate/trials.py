"""Which trials there are, and in what order."""

import itertools
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from cqctl.analysis.evaluate.scenario import FIRST_HORIZONS, Test, refuse_past_limits, refuse_unless_known
from cqctl.analysis.learnt import replanned, restored
from cqctl.config.parameters import held_still
from cqctl.config.schema import Config
from cqctl.config.settable import Settable
from cqctl.learning.agent import Agent
from cqctl.learning.arrays import Floats
from cqctl.learning.policy.greedy import Policy
from cqctl.storage.checkpoint import Checkpoint

SIDES = {"policy": True, "baseline": False}


class OperatingPoint(NamedTuple):
    parameters: Mapping[str, float]
    policy: Policy
    tests: Sequence[Test] = ()
    stepped: Mapping[str, Policy] = {}  # for the step of each parameter

    def during(self, test: Test) -> Mapping[str, float]:
        """The parameters."""
        if test.kind != "step":
            return self.parameters
        return {**self.parameters, test.subject: self.parameters[test.subject] + test.size}


class Trial(NamedTuple):
    pair: int  # the two trials of a pair have the same start and the same operating point
    is_policy: bool
    point: OperatingPoint
    trace: Floats | None = None  # where its samples go, to be plotted

    def description(self) -> dict[str, Any]:
        driver = "policy" if self.is_policy else "baseline"
        return {"pair": self.pair, "driver": driver, "parameters": self.point.parameters}


class Schedule(NamedTuple):
    trials: Sequence[Trial]
    ticks: int  # a trial
    rest: float | None = None  # s under the safe action before each. None: `usual_rest`, where needed
    usual_rest: int = 0  # ticks
    bands: Mapping[str, float] = {}  # within which each signal with a setpoint has settled


def trial_ticks(config: Config, duration: float | None) -> int:
    seconds = duration or config.episode.time_limit or FIRST_HORIZONS / config.objective.rho
    return max(1, round(seconds / config.loop.h))


def in_pairs(points: Sequence[OperatingPoint], pairs: int) -> list[Trial]:
    """Who goes first alternates, at each operating point, so that a drift of the rig favours neither."""
    trials = []
    for pair in range(pairs):
        repeat, index = divmod(pair, len(points))
        order = (False, True) if (repeat + index) % 2 == 0 else (True, False)
        trials += [Trial(pair, is_policy, points[index]) for is_policy in order]
    return trials


def under_sets(config: Config, sets: Mapping[str, list[float]]) -> Config:
    """A parameter that `--set` names leaves its profile. Raises ConfigError for what `cqctl set` refuses."""
    for name, values in sets.items():
        refuse_unless_known("--set", name, config.parameters, "in [parameters]")
        for value in values:
            Settable(config).check(name, value)
    return held_still(config, [name for name in sets if config.parameters[name].profile])


def combinations(
    config: Config, parameters: Mapping[str, float], sets: Mapping[str, list[float]]
) -> list[dict[str, float]]:
    rows = itertools.product(*sets.values())
    found = [{**parameters, **dict(zip(sets, values, strict=True))} for values in rows]
    for values, name in itertools.product(found, sets):
        refuse_past_limits(config, "--set", name, values)
    return found


def operating_point(
    config: Config,
    checkpoint: Checkpoint,
    agent: Agent,
    parameters: Mapping[str, float],
    tests: Sequence[Test],
) -> OperatingPoint:
    """Where Q acts, it is planned in memory for each value that changes the objective."""

    def policy(values: Mapping[str, float]) -> Policy:
        if agent.acting != "grid":  # the look-ahead takes any setpoint as it comes
            return agent.live_policy
        return (replanned(config, checkpoint, values) or restored(config, checkpoint, values)).live_policy

    point = OperatingPoint(parameters, policy(parameters), tests)
    return point._replace(stepped={it.subject: policy(point.during(it)) for it in tests if it.kind == "step"})
