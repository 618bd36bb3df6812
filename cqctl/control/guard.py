"""The one gate between whoever wants an action and the rig: range, dwell and slew."""

import math

from cqctl.config.schema import Actuator, Config
from cqctl.control.modes import Fault


class _Channel:
    __slots__ = ("applied", "dwell", "free_at", "high", "low", "name", "safe", "step", "target")

    def __init__(self, name: str, actuator: Actuator, h: float) -> None:
        self.name = name
        self.low, self.high = actuator.span
        self.step = (actuator.slew or math.inf) * h
        self.dwell = actuator.dwell - 1e-6 * h  # times are products of floats
        self.safe = self.target = self.applied = actuator.safe
        self.free_at = -math.inf


class Guard:
    def __init__(self, config: Config) -> None:
        self._channels = [_Channel(name, actuator, config.loop.h) for name, actuator in config.action.items()]
        self.safe = tuple(channel.safe for channel in self._channels)
        self.switches = 0

    @property
    def applied(self) -> tuple[float, ...]:
        return tuple(channel.applied for channel in self._channels)

    def admit(self, wanted: tuple[float, ...], time: float) -> tuple[float, ...]:
        """The nearest to the wanted action that may be applied at this tick."""
        applied = []
        for index, channel in enumerate(self._channels):
            value = wanted[index]
            if not channel.low <= value <= channel.high and value != channel.safe:
                if not math.isfinite(value):
                    raise Fault(f"the controller asked for {channel.name} = {value}")
                value = min(max(value, channel.low), channel.high)
            if value != channel.target and time >= channel.free_at:
                self._switch(channel, value, time)
            change = channel.target - channel.applied
            if abs(change) <= channel.step:
                channel.applied = channel.target
            else:
                channel.applied += math.copysign(channel.step, change)
            applied.append(channel.applied)
        return tuple(applied)

    def stop(self, time: float) -> tuple[float, ...]:
        """The safe action at once, whatever slew and dwell say. The dwell then counts from here."""
        for channel in self._channels:
            if channel.target != channel.safe:
                self._switch(channel, channel.safe, time)
            channel.applied = channel.safe
        return self.safe

    def follow(self, applied: tuple[float, ...]) -> None:
        """This was in force in place of what was admitted, so the slew goes on from it."""
        for channel, value in zip(self._channels, applied, strict=True):
            channel.applied = min(max(value, min(channel.low, channel.safe)), max(channel.high, channel.safe))

    def release(self) -> None:
        """Let the next switch through at once: a recovery cannot wait for the dwell."""
        for channel in self._channels:
            channel.free_at = -math.inf

    def _switch(self, channel: _Channel, target: float, time: float) -> None:
        channel.target, channel.free_at = target, time + channel.dwell
        self.switches += 1
