"""The controller's side of the look-ahead: whose turn a tick was, and the baseline that it starts from."""

import math
from collections.abc import Iterable
from typing import Any

import numpy as np

from cqctl.config.goals import goals_in
from cqctl.config.schema import Config
from cqctl.control.answering import Trouble, no_effect
from cqctl.control.baseline import make_baseline
from cqctl.control.efforts import STILL
from cqctl.control.modes import DRIVING, LEARNING, Mode
from cqctl.control.signals import Signals
from cqctl.learning import scope
from cqctl.learning.data.history import named
from cqctl.learning.regulation import EXPLORING, GRID, LOOK_AHEAD, OTHER, PROBING, REGULATOR, Regulation

LOOK_EVERY = 64  # ticks, for a state that the law leaves out
PARTS = 4  # of its recent history, whose means tell a motion from noise


class Regulating:
    def __init__(self, config: Config, regulation: Regulation, signals: Signals) -> None:
        self._regulation, self._state = regulation, signals.state
        self._baseline = make_baseline(config, signals) if config.baseline else None
        self._spans = [(min(values), max(values)) for values in regulation.problem.actions.values()]
        self._anchor: tuple[float, ...] | None = None  # the baseline's action at the last tick, while probing
        self._turn, self._has_acted = OTHER, False
        self._step, self._mode = regulation.regulator.step, Mode.SAFE
        self._is_vigilant: Any = regulation.regulator.running.steps["is_vigilant"].data
        self._reversals = self._step["suspicions"]["reversal"].data
        self._stage = -1
        self._response_time = config.limits.response_time or math.nan
        problem, self._until_look = regulation.problem, 0
        aimed = {name for name, _, goal in goals_in(problem.cost or "0") if goal not in config.state}
        is_watched = len(scope.modelled_states(problem)) > 1 and self._response_time != math.inf
        self._goal_states = {i for i, axis in enumerate(problem.axes) if is_watched and axis.name in aimed}

    def is_in_charge(self) -> bool:
        return self._regulation.stage != GRID

    def want(self, time: float, applied: tuple[float, ...], explore: bool) -> tuple[float, ...]:
        if self._baseline and explore and self._regulation.stage == PROBING:
            if self._anchor is None:
                self._baseline.inherit(None if applied == self._regulation.regulator.safe else applied)
            # It is told its own action and not the probed one, which it would take for a limit.
            wanted = self._baseline.want(time, self._anchor or applied)
            self._set_anchor(
                tuple(min(max(u, low), high) for u, (low, high) in zip(wanted, self._spans, strict=True))
            )
        elif self._anchor:
            self._set_anchor(None)
        self._turn, self._has_acted = EXPLORING if explore else REGULATOR, True
        return self._regulation.choose(self._state, explore)

    def follow(
        self, has_sample: bool, action: tuple[float, ...], mode: Mode, ticks: int = 1
    ) -> Trouble | None:
        """Returns what is wrong, if the plant has stopped answering.

        Without a sample the last action holds, and so does the last turn.
        """
        regulation = self._regulation
        if mode is not self._mode or regulation.stage != self._stage:
            self._mode, self._stage = mode, regulation.stage
            self._step["is_watched"], self._step["response_time"] = mode in DRIVING, self._response_time
            self._step["is_stirred"] = regulation.reads_logs or (mode is Mode.LEARN and self._stage == GRID)
        if has_sample and not self._has_acted:
            self.resign()
        self._has_acted = False
        if not regulation.follow(
            self._state if has_sample else None, action, self._turn, mode in LEARNING, ticks
        ):
            return self._find_deaf_state() if self._goal_states and mode is Mode.LEARN else None
        return self._trouble(*regulation.verdict())

    def _find_deaf_state(self) -> Trouble | None:
        """A law may leave out a state that never answers. If that has a goal, its sensor must be off."""
        self._until_look -= 1
        if self._until_look > 0 or self._regulation.stage != LOOK_AHEAD:
            return None
        regulation, problem, self._until_look = self._regulation, self._regulation.problem, LOOK_EVERY
        responses, history = regulation.regulator.law.responses, regulation.designer.history
        for state in self._goal_states.intersection(responses["state"][~responses["b"].any(axis=(1, 2))]):
            seconds = 1 / problem.rho if math.isnan(self._response_time) else self._response_time
            if len(history.rows) >= (steps := max(math.ceil(seconds * problem.rho / history.decay), PARTS)):
                values = named(problem, history.rows[-steps:])["states"][:, state]
                parts = [part[~np.isnan(part)] for part in np.array_split(values, PARTS)]  # some are lost
                means = [part.mean() if len(part) else math.nan for part in parts]
                if np.ptp(means) < STILL / 2 * np.ptp(problem.ranges[state]):
                    regulation.start_over()
                    return self._trouble(range(len(problem.actions)), [state], seconds)
        return None

    def _trouble(self, actions: Iterable[int], states: Iterable[int], seconds: float) -> Trouble:
        problem = self._regulation.problem
        acting = " or ".join(list(problem.actions)[action] for action in actions)
        answering = " or ".join(problem.axes[state].name for state in states)
        return Trouble(no_effect(acting, answering, seconds), seconds)

    def is_trusted(self) -> bool:
        """To tell whether the plant answers."""
        return self._regulation.stage == LOOK_AHEAD and self._is_vigilant[0]

    def probes_alone(self) -> bool:
        return self._regulation.stage == PROBING and not self._baseline

    def overrule(self, wanted: tuple[float, ...]) -> tuple[float, ...]:
        """The baseline's action, or the pull that tells a wall from a dead drive."""
        return tuple(
            u if math.isnan(pull) else pull for u, pull in zip(wanted, self._reversals, strict=False)
        )

    def resign(self) -> None:
        self._turn = OTHER
        if self._anchor:
            self._set_anchor(None)

    def restart(self, is_safe: bool) -> None:
        self._stage = -1  # another controller may have had the regulator meanwhile
        self._regulation.regulator.restart(is_safe)

    def _set_anchor(self, anchor: tuple[float, ...] | None) -> None:
        self._anchor, self._regulation.regulator.baseline[:] = anchor, anchor or math.nan
