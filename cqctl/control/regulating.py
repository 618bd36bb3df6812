"""The controller's side of the look-ahead: whose turn a tick was, and the baseline that it starts from."""

import math

from cqctl.config.schema import Config
from cqctl.control.baseline import make_baseline
from cqctl.control.signals import Signals
from cqctl.learning.regulation import EXPLORING, GRID, OTHER, PROBING, REGULATOR, Regulation


class Regulating:
    def __init__(self, config: Config, regulation: Regulation, signals: Signals) -> None:
        self._regulation, self._state = regulation, signals.state
        self._baseline = make_baseline(config, signals) if config.baseline else None
        self._spans = [(min(values), max(values)) for values in regulation.problem.actions.values()]
        self._anchor: tuple[float, ...] | None = None  # the baseline's action at the last tick, while probing
        self._turn, self._has_acted = OTHER, False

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

    def follow(self, has_sample: bool, action: tuple[float, ...], teaches: bool, ticks: int = 1) -> None:
        """Without a sample the last action holds, and so does the last turn."""
        if has_sample and not self._has_acted:
            self.resign()
        self._has_acted = False
        self._regulation.follow(self._state if has_sample else None, action, self._turn, teaches, ticks)

    def resign(self) -> None:
        self._turn = OTHER
        if self._anchor:
            self._set_anchor(None)

    def restart(self, is_safe: bool) -> None:
        self._regulation.regulator.restart(is_safe)

    def _set_anchor(self, anchor: tuple[float, ...] | None) -> None:
        self._anchor, self._regulation.regulator.baseline[:] = anchor, anchor or math.nan
