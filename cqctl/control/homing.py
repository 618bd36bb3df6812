"""Bringing the state back into the grid, outside which Q knows nothing."""

import math

from cqctl.config.schema import Config
from cqctl.config.timing import timing
from cqctl.control.modes import Fault
from cqctl.control.signals import Signals

PROGRESS = 0.95  # of the distance: whoever leaves less than this after a turn goes on
RETREAT = 0.1  # of the distance plus a range's width: so much farther out ends a trial early
FEWEST_TICKS = 10  # of a turn


class Homing:
    """Turns last 1/ρ, and Q has the first. Then the baseline drives, or without one, actions are tried."""

    def __init__(self, config: Config, signals: Signals) -> None:
        self._values, self._timeout = signals.values, timing(config).recover_timeout
        self._axes = [
            (signals.slots[name], name, s.range[0], s.range[1])
            for name, s in config.state.items()
            if not s.periodic
        ]
        self._first_turn = max(1 / config.objective.rho, FEWEST_TICKS * config.loop.h * config.loop.hold)
        self._trials = _trials(config) if config.baseline is None else []
        self._best: dict[tuple[str, bool], int] = {}  # the trial that last helped on each side of the grid
        self.is_away = False
        self.action: tuple[float, ...] | None = None  # None for the baseline's

    def takes_over(self, time: float) -> bool:
        """At each tick outside the grid at which Q would act. Clear `is_away` at any other. Raises Fault."""
        distance, slot, name, low, high = max(
            (max(low - self._values[slot], self._values[slot] - high) / (high - low), slot, name, low, high)
            for slot, name, low, high in self._axes
        )
        side = name, self._values[slot] > high
        if not self.is_away:
            self.is_away, self._turn, self._nearest = True, self._first_turn, math.inf
            self._trial: int | None = None
            self._began, self._from = time, distance
        if distance < PROGRESS * self._nearest:
            self._nearest, self._nearest_at = distance, time
        elif time - self._nearest_at > self._timeout:
            tried = "any action" if self._trials else "the baseline"
            raise Fault(
                f"{name} = {self._values[slot]:.6g} is outside state.{name}.range = {[low, high]}, and has "
                f"come no nearer under {tried} in limits.recover_timeout = {self._timeout:g} s. "
                "Check the rig, or widen the range"
            )
        # The safe action is never cut short: the rig may still be coasting from what went before.
        retreats = (self._trial or 0) % 2 and distance > self._from + RETREAT * (self._from + 1)
        if retreats or time - self._began >= self._turn:
            if distance >= PROGRESS * self._from:
                self._pass_on(side)
            self._began, self._from = time, distance
        if self._trial is not None and distance < PROGRESS * self._from:
            self._best[side] = self._trial
        return self._trial is not None

    def _pass_on(self, side: tuple[str, bool]) -> None:
        if not self._trials:
            self._trial = 0
            return
        if self._trial is None:
            self._trial = self._best.get(side, 0)
        else:
            self._trial = (self._trial + 1) % len(self._trials)
            if not self._trial:  # a lag or a dead time may have hidden the answer
                self._turn *= 2
        self.action = self._trials[self._trial]


def _trials(config: Config) -> list[tuple[float, ...]]:
    """Each actuator alone at either end, and all together. The safe action before each is a rest."""
    safe = tuple(action.safe for action in config.action.values())
    spans = [action.span for action in config.action.values()]
    alone = [(*safe[:index], end, *safe[index + 1 :]) for index, span in enumerate(spans) for end in span]
    moves = [move for move in dict.fromkeys([*alone, *zip(*spans, strict=True)]) if move != safe]
    return [action for move in moves for action in (safe, move)] or [safe]
