"""When bad samples, or good ones that never change, become a fault."""

import math
from dataclasses import dataclass

from cqctl.config.schema import Config
from cqctl.config.timing import timing
from cqctl.control.modes import Fault
from cqctl.control.signals import Signals
from cqctl.driver import BadSample, Drop

TOLERATED = 0.18  # the share of bad ticks that never adds up to a fault: just under a fifth


@dataclass(slots=True)
class _Sensor:
    name: str
    slot: int
    steady_slot: int  # a parameter's change is no sign of life
    patience: float  # s
    value: float = math.nan
    driven_at: float = math.inf  # when the rig was first driven after the value last changed


def most_debt(config: Config) -> float:
    """Bad ticks beyond the tolerated share that make a fault: more than any one blind spell."""
    return max(20.0, 2 * timing(config).blind / config.loop.h)


class Health:
    def __init__(self, config: Config, signals: Signals) -> None:
        self._blind_time = timing(config).blind
        self._slack = 1e-6 * config.loop.h
        self._most_debt = most_debt(config)
        self._values = signals.values
        self._sensors = [
            _Sensor(name, signals.slots[name], signals.slots[f"steady.{name}"], signal.stuck_after)
            for name, signal in config.signal.items()
            if signal.stuck_after is not None
        ]
        self.forgive(0.0)

    def forgive(self, time: float) -> None:
        self._good_at = time
        self._debt = 0.0  # bad ticks beyond the tolerated share: a cumulative-sum test
        for sensor in self._sensors:
            sensor.driven_at = math.inf

    def good(self, time: float, driven: bool) -> None:
        self._good_at = time
        if self._debt > 0:
            self._debt -= TOLERATED
        for sensor in self._sensors:
            if self._values[sensor.steady_slot] != sensor.value:
                sensor.driven_at = math.inf
            sensor.value = self._values[sensor.slot]
            if driven and time < sensor.driven_at:  # a rig that is left alone may well stand still
                sensor.driven_at = time
            if time - sensor.driven_at >= sensor.patience - self._slack:
                raise Fault(
                    f"signal.{sensor.name} is stuck at {sensor.value:g}: it has not changed in "
                    f"stuck_after = {sensor.patience:g} s although the rig was driven"
                )

    def bad(self, time: float, sample: BadSample) -> None:
        self._debt += 1 - TOLERATED
        if sample.reason is Drop.DISCONNECTED:
            raise Fault(f"the link is lost ({sample})")
        if time - self._good_at >= self._blind_time - self._slack:
            raise Fault(f"no good sample for limits.blind_time = {self._blind_time:g} s ({sample})")
        if self._debt > self._most_debt:
            cure = "; `cqctl probe` finds the shortest h" if sample.reason is Drop.SILENT else ""
            raise Fault(f"a fifth or more of the samples are bad (the last was {sample}){cure}")
