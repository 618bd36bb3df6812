"""What happens to a loop in a trial: one test after another, such as a step of its setpoint or a load."""

import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
from pydantic import ValidationError

from cqctl.config.levels import Level, limits, setpoints
from cqctl.config.messages import suggestion
from cqctl.config.names import Names, baseline_action
from cqctl.config.parameters import first_values, moving, profiles_of, with_parameters
from cqctl.config.schema import Config, Parameter
from cqctl.config.settable import Settable
from cqctl.errors import ConfigError

FIRST_HORIZONS, HORIZONS = 5, 3  # of 1/rho each, by default: in a trial's first test, and in each other
SIZE = 0.1  # of a range: a step or a load by default
MOST_TICKS = 10**12  # of a trial
BAND = 0.01  # of a signal's range: so near its setpoint, it has settled


class Upsets(NamedTuple):
    steps: Mapping[str, float]  # by parameter
    loads: Mapping[str, float]  # by action


class Test(NamedTuple):
    kind: str  # start, profile, step, step back, load or load off
    subject: str  # a parameter or an action
    size: float  # of the change that it begins with
    start: int  # ticks into the trial
    stop: int

    @property
    def name(self) -> str:
        size = f" {self.size:+.4g}" if self.kind in ("step", "load") else ""
        return f"{self.subject} {self.kind}{size}".strip()


def under_profiles(config: Config, profiles: Mapping[str, list[list[float]]]) -> Config:
    replaced = {}
    for name, points in profiles.items():
        refuse_unless_known("--profile", name, config.parameters, "in [parameters]")
        for value in [extreme(value for _, value in points) for extreme in (min, max)]:
            refuse_past_limits(config, "--profile", name, first_values(config) | {name: value})
            Settable(config).check(name, value)
        try:
            replaced[name] = Parameter(profile=points)
        except ValidationError as error:
            cause = error.errors()[0]["msg"].removeprefix("Value error, ")
            raise ConfigError(f"--profile {name}: {cause}.") from None
    return with_parameters(config, replaced)


def usual_upsets(config: Config, parameters: Mapping[str, float]) -> Upsets:
    """Steps go towards the middle of what is allowed, and loads towards the safe value."""
    held, steps, loads = setpoints(config), dict[str, float](), {}
    if not held or config.episode.success:  # a goal ends the trial on arrival
        return Upsets({}, {})
    for signal, level in held.items():
        if level.parameter and level.parameter not in moving(config):
            low, high = _room(config, signal, level, parameters)
            size = SIZE * (high - low) * (1 if level.at(parameters) < (low + high) / 2 else -1)
            if low < high:
                steps.setdefault(level.parameter, size / level.factor)
    for name, action in config.action.items():
        if _takes_any_value(config, name):
            low, high = action.span
            loads[name] = SIZE * (high - low) * (1 if action.safe > (low + high) / 2 else -1)
    return Upsets(steps, loads)


def refuse_unless_possible(config: Config, parameters: Mapping[str, float], upsets: Upsets) -> None:
    for name, size in upsets.steps.items():
        refuse_unless_known("--step", name, config.parameters, "in [parameters]")
        if config.parameters[name].profile:
            raise ConfigError(f"--step {name}: it follows a profile. Hold it with --set {name}=VALUE.")
        Settable(config).check(name, parameters[name] + size)
        refuse_past_limits(config, "--step", name, {**parameters, name: parameters[name] + size})
    for name, size in upsets.loads.items():
        refuse_unless_known("--load", name, config.action, "an action")
        if not _takes_any_value(config, name):
            raise ConfigError(f"--load {name}: the rig gets only its listed values, so nothing can be added.")
        low, high = config.action[name].span
        if abs(size) >= high - low:
            raise ConfigError(
                f"--load {name}={size:g} would leave nothing of its range, {low:g} to {high:g}."
            )


def refuse_unless_known(option: str, name: str, known: Mapping[str, object], what: str) -> None:
    if name not in known:
        raise ConfigError(f"{option} {name}: it is not {what}. {suggestion(name, known)}")


def tests_of(config: Config, upsets: Upsets, seconds: float | None, whole_profiles: bool) -> Sequence[Test]:
    """They share `seconds`, if that is given. An upset begins one test, and its undoing the next."""
    horizon, profiles = 1 / config.objective.rho, profiles_of(config).values()
    first = FIRST_HORIZONS * horizon
    if profiles and whole_profiles:  # with time to settle after its last change
        first = max(
            max(it.times[-1], _last_change(it.times, it.values) + HORIZONS * horizon) for it in profiles
        )
    changes = [("profile" if profiles else "start", "", 0.0)]
    for (kind, undoing), sizes in ((("step", "back"), upsets.steps), (("load", "off"), upsets.loads)):
        for name, size in sizes.items():
            changes += [(kind, name, size), (f"{kind} {undoing}", name, -size)]
    edges = np.cumsum([0, first, *[HORIZONS * horizon] * (len(changes) - 1)])
    if (seconds := seconds or float(edges[-1])) > MOST_TICKS * config.loop.h:
        raise ConfigError(
            f"a trial of {seconds:g} s has over {MOST_TICKS:.0e} ticks. Give a shorter --duration."
        )
    length = max(1, round(seconds / config.loop.h))
    ticks = [round(edge / edges[-1] * length) for edge in edges]
    return [Test(*change, *ticks[i : i + 2]) for i, change in enumerate(changes)]


def bands(config: Config, parameters: Mapping[str, float], given: Mapping[str, float]) -> dict[str, float]:
    """For each signal that has a setpoint."""
    held = setpoints(config)
    for name in given:
        refuse_unless_known("--band", name, held, "a signal with a setpoint")
    spans = {name: _span(config, name, level.at(parameters)) for name, level in held.items()}
    return {name: BAND * (high - low) for name, (low, high) in spans.items()} | dict(given)


def refuse_past_limits(config: Config, option: str, name: str, parameters: Mapping[str, float]) -> None:
    held = {signal: it.at(parameters) for signal, it in setpoints(config).items() if it.parameter == name}
    for (signal, kind, is_upper), level in limits(config).items():
        if signal in held and (held[signal] - level.at(parameters)) * (1 if is_upper else -1) >= 0:
            limit = f"its {kind} limit of {level.at(parameters):g}"
            raise ConfigError(f"{option} {name} asks for {signal} = {held[signal]:g}, which is past {limit}.")


def _takes_any_value(config: Config, name: str) -> bool:
    """Under a slew limit or a PID, the rig gets what lies between listed values anyway."""
    action, baseline = config.action[name], config.baseline
    has_pid = baseline is not None and baseline.kind == "pid" and baseline_action(config) == name
    return action.span[0] < action.span[1] and bool(action.range or action.slew or has_pid)


def _last_change(times: Sequence[float], values: Sequence[float]) -> float:
    return max((times[i] for i in range(1, len(times)) if values[i] != values[i - 1]), default=0.0)


def _span(config: Config, signal: str, setpoint: float) -> tuple[float, float]:
    """Its range. A signal that is no state takes the width of one that is made from it, such as its error."""
    if state := config.state.get(signal):
        return state.range[0], state.range[1]
    heirs = (it.range for name, it in config.state.items() if signal in Names(config).ancestry([name]))
    low, high = next(heirs, (0.0, abs(setpoint) or 1.0))
    return setpoint - (high - low) / 2, setpoint + (high - low) / 2


def _room(config: Config, signal: str, level: Level, parameters: Mapping[str, float]) -> tuple[float, float]:
    """Where a setpoint may go: within its signal's range and limits, and its parameter's own range."""
    allowed = config.parameters[str(level.parameter)].range or [-math.inf, math.inf]
    ends = [_span(config, signal, level.at(parameters)), sorted(level.factor * end for end in allowed)]
    for limit, bound in limits(config).items():
        if limit.signal == signal:
            ends.append(
                (-math.inf, bound.at(parameters)) if limit.is_upper else (bound.at(parameters), math.inf)
            )
    return max(low for low, _ in ends), min(high for _, high in ends)
