"""The parameters' present values. They are set, come with the samples or follow profiles."""

import math
from collections.abc import Callable, Mapping
from typing import Any

from cqctl.config.names import Names, hold_back_key
from cqctl.config.parameters import CLOCK, moving, profiles_of
from cqctl.config.schema import Config
from cqctl.control.profiles import ProfileClock
from cqctl.control.signals import Signals
from cqctl.learning.agent import Agent

Clocks = Mapping[str, float | None]  # s into each profile; None for one that `set` has overridden


class ParameterTracker:
    """It tells the signals and the learner of each change, and then `on_change(moves_state, is_sudden)`.

    A change is sudden unless it is part of a ramp, which must not cut every held decision short.
    """

    def __init__(
        self,
        config: Config,
        values: Mapping[str, float],
        signals: Signals,
        agent: Agent,
        on_change: Callable[[bool, bool], None],
    ) -> None:
        self.values, self.moves = dict(values), bool(moving(config))
        self._signals, self._frame, self._agent, self._on_change = signals, signals.values, agent, on_change
        self._in_states, self._hold = Names(config).parameters_in(config.state), config.loop.hold
        self._fields = [(name, signals.slots[name]) for name, p in config.parameters.items() if p.field]
        self._clocks = {name: ProfileClock(p, config.loop.h) for name, p in profiles_of(config).items()}
        self._previews: Any = agent.profile_clocks.data
        self._places = {name: place for place, name in enumerate(agent.problem.parameters)}
        # For each profile that is being followed: its clock, hold_back's slot, and its place for the learner.
        self._followed: dict[str, tuple[ProfileClock, int, int]] = {}
        self._index, self._changed_at = 0, -math.inf
        self._running: set[str] = set()  # the profiles whose clocks have run since the last tick
        self.rewind()

    @property
    def clocks(self) -> dict[str, float | None]:
        return {name: clock.time if name in self._followed else None for name, clock in self._clocks.items()}

    def is_held_back(self, name: str) -> bool:
        return bool(self._frame[self._signals.slot(hold_back_key(name))])

    def rewind(self) -> None:
        self.resume(dict.fromkeys(self._clocks, 0.0))

    def resume(self, clocks: Clocks) -> None:
        """The next tick is at these times."""
        for name, time in clocks.items():
            clock, place = self._clocks[name], self._places[name]
            self._running.discard(name)
            if time is None:
                self._followed.pop(name, None)
                self._previews[place] = math.nan
            else:
                clock.move(time)
                self._followed[name] = clock, self._signals.slot(hold_back_key(name)), place

    def advance(self, index: int, is_halted: bool) -> None:
        """Before tick `index` reads its sample. The last sample says whether a clock was held back."""
        ticks, self._index = index - self._index, index
        for name, (clock, hold_back, place) in self._followed.items():
            if is_halted:
                self._running.discard(name)
                value = clock.advance(0)
            elif name in self._running:
                value = clock.advance(0 if self._frame[hold_back] else ticks)
            else:
                self._running.add(name)
                value = clock.advance(0)
            self._previews[place] = clock.time
            if value != self.values[name]:
                self._follow(name, value)

    def read_fields(self) -> None:
        """After a good sample."""
        for name, slot in self._fields:
            if self._frame[slot] != self.values[name]:
                self._follow(name, self._frame[slot])

    def obey(self, changes: Mapping[str, float]) -> None:
        """`set`. A value takes a parameter off its profile, and NAME.clock puts it back on."""
        values = {}
        for key, number in changes.items():
            if (name := key.removesuffix(CLOCK)) in self._clocks:
                self.resume({name: None if key == name else number})
            values[name] = number if key == name else self._clocks[name].advance(0)
        self.change(values)

    def change(self, values: Mapping[str, float]) -> None:
        """Fields and profiles go on from the next tick."""
        if changed := {name: value for name, value in values.items() if value != self.values[name]}:
            self._tell(changed, is_sudden=True)

    def _follow(self, name: str, value: float) -> None:
        is_sudden, self._changed_at = self._index - self._changed_at > self._hold, self._index
        self._tell({name: value}, is_sudden)

    def _tell(self, changed: Mapping[str, float], is_sudden: bool) -> None:
        self._agent.set_parameters(changed)
        self.values.update(changed)
        self._signals.set_parameters(changed)
        self._on_change(not self._in_states.isdisjoint(changed), is_sudden)
