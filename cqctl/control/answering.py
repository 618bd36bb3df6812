"""The face of the kernels in `efforts.py`, and the words for a plant that has stopped answering."""

import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from cqctl.config.problem import problem_of
from cqctl.config.schema import Actuator, Config
from cqctl.control import efforts, sketch
from cqctl.control.efforts import EFFORTS, FAULT, WATCH
from cqctl.learning import scope, sizing
from cqctl.learning.arrays import Floats
from cqctl.learning.estimator.answering import FROM_SAFE
from cqctl.learning.slices import PAUSE, Work, bound

FEWEST_DECISIONS = 20  # of the default patience
PUSHING = 2 / 3  # of limits.response_time. The trial takes the rest
CLEAR = 4.0  # times the scatter: the effect that a stretch must be long enough for
LONGEST_STRETCH = 4  # samples


def no_effect(action: str, states: str, seconds: float) -> str:
    seconds = float(f"{seconds:.3g}")
    return (
        f"{action} has had no effect on {states} for {seconds:g} s: check the sensor and the actuator. "
        "If the plant is only slow, lower objective.rho or raise limits.response_time"
    )


class Trouble(NamedTuple):
    cause: str | None  # None if it has passed
    seconds: float  # for which it may have been going on


def patience_and_latency(config: Config) -> tuple[float, float]:
    """In ticks. An effort may go unanswered for both together."""
    loop, latency = config.loop, scope.latency(problem_of(config))
    if config.limits.response_time:
        return PUSHING * config.limits.response_time / loop.h, 0.0
    return max(1 / (config.objective.rho * loop.h), FEWEST_DECISIONS * loop.hold), latency / loop.h


def may_creep(config: Config) -> bool:
    """Listed values allow no gentle hurry, and one action of several may drift because it hardly matters."""
    return [actuator.values for actuator in config.action.values()] == [None]


def sides(actuator: Actuator) -> Iterator[tuple[float, tuple[float, float]]]:
    """Below the safe value and above: the reach of an effort, and the two values of a trial after it."""
    safe, listed = actuator.safe, actuator.values or actuator.span
    low, high = min(listed), max(listed)
    for end, opposite in ((low, high), (high, low)):
        is_effort = (end - safe) * (end - opposite) > 0 and abs(end - safe) >= FROM_SAFE * (high - low)
        first = half = (safe + opposite) / 2
        if (opposite - safe) * (end - safe) >= 0:
            first = opposite
        elif actuator.values:
            first = min((u for u in listed if (u - safe) * (end - safe) < 0), key=lambda u: abs(u - half))
        yield (end - safe) * is_effort, (first, opposite)


class Efforts:
    """It reads the states and the actions in force from the caller's arrays."""

    def __init__(self, config: Config, state: Floats, actions: Floats) -> None:
        self._problem = problem = problem_of(config)
        count, dims, (low, high) = len(config.action), len(config.state), np.transpose(problem.ranges)
        self.arrays = watches, self._efforts = np.zeros(1, WATCH), np.zeros(count, EFFORTS)
        self._watch = watch = watches[0]
        watch["dims"], (watch["patience"], watch["latency"]) = dims, patience_and_latency(config)
        watch["span"][:dims], watch["middle"][:dims] = high - low, (low + high) / 2
        watch["is_periodic"][:dims] = [axis.periodic for axis in problem.axes]
        for effort, actuator in zip(self._efforts, config.action.values(), strict=True):
            effort["safe"], (effort["reach"], effort["back"]) = (
                actuator.safe,
                zip(*sides(actuator), strict=True),
            )
        self._efforts["axis"] = -1
        self.patience, self.is_on = float(watch["patience"]), bool(watch["patience"] < math.inf)
        self._trying: Any = watches["trying"].data
        self._is_suspect: Any = watches["is_suspect"].data
        self.follow = bound(efforts.follow, (*self.arrays, state, actions), 1.0)
        self.is_backstop: Any = watches["is_backstop"].data
        self.may_creep: Any = watches["may_creep"].data
        self._rest: Any = watches["rest"].data
        self._longest_rest = float(watch["patience"] + watch["latency"])
        self.forget()

    @property
    def is_suspect(self) -> bool:
        return bool(self._is_suspect[0])

    def forget(self) -> None:
        self.arrays[0][["samples", "rest", "is_suspect", "windows", "summed", "total"]] = 0
        self._efforts["side"], self._efforts["vain"], self._efforts["is_known"] = -1, 0.0, False
        self.cut()

    def cut(self) -> None:
        """The next sample does not follow on from the last."""
        self._trying[0] = -1
        self.skip()

    def skip(self) -> None:
        """A tick has had no sample."""
        self._efforts["elapsed"] = -self._efforts["stretch"]

    def overrule(self, wanted: tuple[float, ...]) -> tuple[float, ...]:
        return wanted if self._trying[0] < 0 else tuple(self._efforts["wanted"].tolist())

    def insist(self, wanted: tuple[float, ...], signs: tuple[int, ...] | None) -> tuple[float, ...]:
        """After a long rest, the ends on these sides of the safe values, or without any the farthest."""
        if self._rest[0] <= self._longest_rest or self._efforts["was_tried"].any():
            return wanted
        efforts = self._efforts
        sides = abs(efforts["reach"]).argmax(axis=1) if signs is None else np.greater(signs, 0).astype(int)
        ends = [effort["back"][1 - side, 1] for effort, side in zip(efforts, sides, strict=True)]
        return tuple(np.where(signs or 1, ends, wanted).tolist())

    def trouble(self, verdict: int) -> Trouble:
        """What a verdict of `follow` means."""
        watch, names, h = self._watch, [axis.name for axis in self._problem.axes], self._problem.h
        action = list(self._problem.actions)[watch["culprit"]]
        states = " or ".join(names) if watch["axis"] < 0 else names[watch["axis"]]
        return Trouble(
            no_effect(action, states, watch["shown"] * h) if verdict == FAULT else None, watch["age"] * h
        )

    def learn(self, samples: NDArray[Any]) -> Work:
        """Sketch them. An action that they no longer show clearly keeps its sketch from before."""
        found, problem = (yield from sketch.draw(self._problem, samples)), self._problem
        if found is None or len(self._efforts) > scope.MAX_ACTIONS:
            return
        for index, effort in enumerate(self._efforts):
            clarity = abs(found.effects[:, index] * abs(effort["reach"]).max()) / found.scatter
            axis = int(clarity.argmax())
            if clarity[axis] * math.sqrt(LONGEST_STRETCH) >= CLEAR:
                samples_a_stretch = math.ceil((CLEAR / clarity[axis]) ** 2)
                effort["stretch"] = samples_a_stretch * sizing.stride(problem) * problem.hold
                effort["axis"], effort["elapsed"] = axis, -effort["stretch"]
                effort["drift"][: found.drift.shape[1]] = found.drift[axis] / problem.hold
                effort["effects"][: len(self._efforts)] = found.effects[axis] / problem.hold
                effort["extent"][:, : len(problem.axes)] = found.extents[axis, index]
            yield PAUSE
