"""Which trials there are, and in what order."""

import itertools
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from cqctl.analysis.learnt import replanned, restored
from cqctl.config.messages import suggestion
from cqctl.config.parameters import held_still, refuse_unless_settable
from cqctl.config.schema import Config
from cqctl.errors import ConfigError
from cqctl.learning.policy.greedy import Policy
from cqctl.storage.checkpoint import Checkpoint

HORIZONS = 5  # of 1/rho each, in a trial by default


class OperatingPoint(NamedTuple):
    parameters: Mapping[str, float]
    policy: Policy


class Trial(NamedTuple):
    pair: int  # the two trials of a pair have the same start and the same operating point
    is_policy: bool
    point: OperatingPoint

    def description(self) -> dict[str, Any]:
        driver = "policy" if self.is_policy else "baseline"
        return {"pair": self.pair, "driver": driver, "parameters": self.point.parameters}


class Schedule(NamedTuple):
    trials: Sequence[Trial]
    ticks: int  # a trial
    rest: float | None = None  # s under the safe action before each. None: a trial's length, where needed


def trial_ticks(config: Config, duration: float | None) -> int:
    seconds = duration or config.episode.time_limit or HORIZONS / config.objective.rho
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
        if name not in config.parameters:
            raise ConfigError(
                f"--set {name}: it is not in [parameters]. {suggestion(name, config.parameters)}"
            )
        for value in values:
            refuse_unless_settable(config, name, value)
    return held_still(config, [name for name in sets if config.parameters[name].profile])


def operating_points(
    config: Config, checkpoint: Checkpoint, parameters: Mapping[str, float], sets: Mapping[str, list[float]]
) -> list[OperatingPoint]:
    """One for each combination of values. One that changes the objective is planned for, in memory."""
    points = []
    for values in itertools.product(*sets.values()):
        changed = {**parameters, **dict(zip(sets, values, strict=True))}
        agent = replanned(config, checkpoint, changed) or restored(config, checkpoint, changed)
        points.append(OperatingPoint(changed, agent.live_policy))
    return points
