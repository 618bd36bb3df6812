"""Move a rig a little with each action in turn, within its limits, and stop it after each."""

import math
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cqctl.analysis.probe.listening import crossed_limit
from cqctl.analysis.probe.response import Response, Trace, identify
from cqctl.config.actions import grid_values
from cqctl.config.schema import Config
from cqctl.config.timing import timing
from cqctl.control.guard import Guard
from cqctl.control.health import Health
from cqctl.control.modes import Fault
from cqctl.control.signals import Signals
from cqctl.driver import BadSample, Driver
from cqctl.runtime.clock import WallClock, is_silence
from cqctl.runtime.suspend import GapDetector

MOST_VALUES = 8  # of one action
RESTS = 2  # pulse lengths of rest after each pulse


@dataclass
class Pulses:
    responses: dict[str, Response] = field(default_factory=dict)
    problems: list[str] = field(default_factory=list)


def values_to_try(config: Config, name: str) -> list[float]:
    """The gentlest first, so that a wrong sign or a failing stop shows before full power does."""
    safe = config.action[name].safe
    values = sorted(set(grid_values(config)[name]) - {safe}, key=lambda v: (abs(v - safe), -v))
    half = MOST_VALUES // 2
    return values if len(values) <= MOST_VALUES else values[:half] + values[-half:]


def send_pulses(
    config: Config,
    driver: Driver[Any],
    seconds: float,
    expect_within: Callable[[float], None] = lambda _: None,
) -> Pulses:
    """The driver is open, and `make_safe` is the last call to it. `expect_within` is the guardian's."""
    pulser, result = _Pulser(config, driver, max(1, round(seconds / config.loop.h)), expect_within), Pulses()
    try:
        for name in config.action:
            pulser.try_action(name, result.responses)
    except Fault as fault:
        result.problems.append(f"The pulses were cut short: {fault}.")
    finally:
        driver.make_safe()
        expect_within(math.inf)
    for name, response in result.responses.items():
        if not response.directions:
            result.problems.append(
                f"No state responded to {name}. Check its power and driver.action, start the rig at rest, "
                "or lengthen --pulse-time."
            )
        elif response.stops is None:
            result.problems.append(
                f"It is unproven that {name} stops. Start the rig at rest, or lengthen --pulse-time."
            )
    return result


class _Pulser:
    def __init__(
        self, config: Config, driver: Driver[Any], ticks: int, expect_within: Callable[[float], None]
    ) -> None:
        self._expect_within, self._gaps = expect_within, GapDetector(math.inf)
        self._read_time = config.limits.blind_time or timing(config).start  # on the plant's clock
        tick_time = 2 * config.loop.h if config.loop.clock == "wall" else self._read_time
        self._patience = timing(config).hang + tick_time
        self._config, self._driver, self._ticks = config, driver, ticks
        self._signals, self._guard = Signals(config), Guard(config)
        self._health = Health(config, self._signals)
        self._clock = WallClock(config.loop.h, time.sleep)
        self._clock.start()
        self._index = 0

    def try_action(self, name: str, responses: dict[str, Response]) -> None:
        config, actuator = self._config, self._config.action[name]
        trace = Trace(config)
        self._rest(trace, 0.0)
        for value in values_to_try(config, name):
            self._drive(trace, name, value)
            self._rest(trace, value - actuator.safe)
            began = time.monotonic()
            response = responses[name] = identify(trace, actuator.safe, config.loop.h, self._ticks)
            if config.loop.clock == "wall":  # the rig was not silent; we were not listening
                self._health.forgive(self._time + time.monotonic() - began)
            if response.stops is False:
                raise Fault(
                    f"the rig went on as if driven after the stop of {name} = {value:g}. Cut its power, then "
                    f"check action.{name}.safe and driver.on_stop; if it only lags, lengthen --pulse-time"
                )

    def _drive(self, trace: Trace, name: str, value: float) -> None:
        config = self._config
        wanted = tuple(value if other == name else actuator.safe for other, actuator in config.action.items())
        actuator = config.action[name]
        ramp = abs(value - actuator.safe) / actuator.slew if actuator.slew else 0.0
        for tick in range(self._ticks + round(max(ramp, actuator.dwell) / config.loop.h)):
            state = self._sense()
            self._expect_within(self._patience)
            if tick == 0:
                self._driver.start()
            action = self._guard.applied if state is None else self._guard.admit(wanted, self._time)
            applied = dict(zip(config.action, action, strict=True))
            self._driver.write(applied)
            self._signals.set_action(action)
            trace.add(self._index, state, applied[name] - actuator.safe, value - actuator.safe, stopped=False)

    def _rest(self, trace: Trace, trial: float) -> None:
        dwell = max(actuator.dwell for actuator in self._config.action.values())
        for tick in range(max(RESTS * self._ticks, round(bool(trial) * dwell / self._config.loop.h))):
            state = self._sense()
            self._signals.set_action(self._guard.stop(self._time))
            if trial and tick == 0:
                self._driver.make_safe()
                self._expect_within(math.inf)
            else:
                self._driver.write(self._driver.rig.safe)
            trace.add(self._index, state, 0.0, trial, stopped=True)

    @property
    def _time(self) -> float:
        return self._index * self._config.loop.h

    def _sense(self) -> NDArray[np.float64] | None:
        """The next tick's state, unless its sample is bad. Raises Fault at a limit."""
        config, signals = self._config, self._signals
        if config.loop.clock == "wall":
            sample = self._clock.next_sample(self._driver.read)
            self._index = self._clock.index
        else:
            sample = self._driver.read(time.monotonic() + self._read_time)
            self._index += 1
            if is_silence(sample):
                raise Fault(f"no sample came in {self._read_time:g} s")
        if gap := self._gaps.look():
            raise Fault(gap)
        bad = sample if isinstance(sample, BadSample) else signals.take(sample, self._time)
        if limit := crossed_limit(config, signals, "trip") or crossed_limit(config, signals, "recover"):
            raise Fault(f"the rig reached {limit}. Start it further away, or shorten --pulse-time")
        if bad:
            self._health.bad(self._time, bad)
            return None
        self._health.good(self._time, driven=self._guard.applied != self._guard.safe)
        return signals.state.copy()
