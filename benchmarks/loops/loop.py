"""What a loop is: a plant, its scenarios, a first config and a conventional controller. And its score."""

import math
import tomllib
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from cqctl_sim.settings import Setup
from cqctl_sim.simulation import simulate
from tests.support.tables import merged

TEST_SEED = 1000  # added to the seed, so that a test has other noise and drift than the learning had


class Channel(NamedTuple):
    """One controlled value."""

    truth: str  # the plant's field that is scored
    sensor: str  # the field that controllers get
    action: str  # that a PID pairs with it
    setpoint: str = "sp"
    count: float | None = None  # of an encoder, in the truth's unit. The sensor and the errors are in counts


class Score(NamedTuple):
    """Of the true error, from the first edge on. A stretch runs from one edge to the next."""

    iae: float
    travel: float  # of the actions
    switches: float
    offset: float  # the worst mean error in a stretch's last quarter
    rest: float  # the worst error there
    above: float  # the greatest error
    settled: float  # s until the error stays within 1
    stable: bool  # the last stretch ends swinging by under 1, or by a tenth less than just before
    fault: str | None = None


def failed(fault):
    return Score(*[math.inf] * 7, stable=False, fault=fault)


@dataclass(frozen=True)
class Loop:
    name: str
    h: float
    first_config: str  # all but [loop] and [driver]
    plant: dict  # the keys of [driver] that every run has
    channels: tuple[Channel, ...]
    learn_s: float
    learning: Callable[[np.random.Generator], dict]  # further keys of [driver]
    test: dict  # the same
    edges: tuple[float, ...]  # s; where the test's setpoint or load steps, and its end
    pids: Callable[[], dict]  # by the rule's name, the gains of each channel. The first rule is the yardstick
    mismatches: dict = field(default_factory=dict)  # by name, keys of [driver] that differ from the test's
    kind: str = "sim"
    settings: type[Setup] = Setup

    @property
    def tables(self):
        return {"loop": {"h": self.h}} | tomllib.loads(self.first_config)

    def first_run(self, seed):
        keys = merged(self.plant, self.learning(np.random.default_rng([seed, 1])))
        return Scenario(self, keys, seed, (0, self.learn_s))

    def trial(self, seed, mismatch=None):
        keys = merged(merged(self.plant, self.test), self.mismatches.get(mismatch, {}))
        return Scenario(self, keys, seed + TEST_SEED, self.edges)


class Scenario:
    """One run on a fresh plant. The seed gives every controller the same start and noise."""

    def __init__(self, loop, keys, seed, edges):
        self.loop, self.keys, self.seed, self.setup = loop, keys, seed, loop.settings.model_validate(keys)
        self.edges = [round(edge / loop.h) for edge in edges]
        self.ticks = self.edges[-1]
        self.setpoints = np.column_stack([self._setpoint(channel.setpoint) for channel in loop.channels])

    @property
    def tables(self):
        """The whole config."""
        driver = {"kind": self.loop.kind, **self.keys}
        return merged(self.loop.tables, {"loop": {"clock": "plant", "seed": self.seed}, "driver": driver})

    def play(self, law):
        """The score of `law(tick, sample, setpoints)`, which gives an action for each channel."""
        simulation, channels, h = simulate(self.setup, self.seed), self.loop.channels, self.loop.h
        names, truths, actions = [channel.action for channel in channels], [], []
        for tick, setpoints in enumerate(self.setpoints.tolist()):
            truths.append(simulation.truth())
            actions.append(law(tick, simulation.sample(), setpoints))
            simulation.apply(dict(zip(names, actions[-1], strict=True)))
            simulation.advance(h)
        values = np.transpose([[truth[channel.truth] for truth in truths] for channel in channels])
        self.errors = (values - self.setpoints) / [channel.count or 1 for channel in channels]
        self.actions = np.array(actions)
        return self._score()

    def replay(self, actions, seen):
        """The plants have no process noise, so a run's actions give its true errors again.

        `seen` is what the run measured on the first channel, which shows that it was the same run.
        """
        if len(actions) != self.ticks:
            raise RuntimeError(f"{self.loop.name}: {len(actions)} actions for {self.ticks} ticks")
        channel, readings = self.loop.channels[0], []

        def law(tick, sample, _setpoints):
            readings.append(sample[channel.sensor] * (channel.count or 1))
            return actions[tick]

        score = self.play(law)
        np.testing.assert_allclose(
            readings, seen, rtol=1e-5, err_msg=f"{self.loop.name}: not the run's plant"
        )
        return score

    def _setpoint(self, name):
        times = np.arange(self.ticks) * self.loop.h
        if name not in self.setup.fields:
            return np.interp(times, *np.transpose(self.loop.tables["parameters"][name]["profile"]))
        starts, values = np.transpose(self.setup.fields[name])
        return values[np.searchsorted(starts, times + 1e-6 * self.loop.h) - 1]

    def _score(self):
        errors, moves = self.errors[self.edges[0] :], np.diff(self.actions[self.edges[0] :], axis=0)
        stretches = [np.array_split(part, 4) for part in np.split(self.errors, self.edges[:-1])[1:]]
        before, last = (np.ptp(quarter, axis=0).max() for quarter in stretches[-1][2:])
        outside = np.flatnonzero(abs(errors).max(axis=1) > 1).max(initial=-1) + 1
        return Score(
            iae=float(abs(errors).sum() * self.loop.h),
            travel=float(abs(moves).sum()),
            switches=int(np.count_nonzero(moves)),
            offset=max(float(abs(quarters[-1].mean(axis=0)).max()) for quarters in stretches),
            rest=max(float(abs(quarters[-1]).max()) for quarters in stretches),
            above=float(errors.max()),
            settled=float(outside * self.loop.h) if outside < len(errors) else math.inf,
            stable=bool(last < max(1, 0.9 * before)),
        )


def steps(times, values):
    return [[float(time), float(value)] for time, value in zip(times, values, strict=False)]


def random_setpoints(every, low, high, names=("sp",)):
    """A `Loop.learning` with no load."""

    def keys(rng):
        values = rng.uniform(low, high, (20, len(names))).T
        return {
            "fields": {
                name: steps(every * np.arange(20), row) for name, row in zip(names, values, strict=True)
            }
        }

    return keys
