"""What each name in a config means, and what it is made from."""

import functools
from collections.abc import Iterable
from graphlib import TopologicalSorter

from cqctl.config.schema import Config, Signal
from cqctl.formulas import syntax


def expressions(config: Config) -> dict[str, str]:
    """Every expression outside [signal], by its key."""
    episode, limits, baseline = config.episode, config.limits, config.baseline
    found = {
        "objective.cost": config.objective.cost or "cost",
        "episode.success": episode.success,
        "episode.failure": episode.failure,
        "episode.settled": episode.settled,
        "limits.trip": limits.trip,
        "limits.recover": limits.recover,
        "limits.resume": limits.resume or (limits.recover and f"not ({limits.recover})"),
    }
    if baseline is not None and baseline.kind == "pid":
        found |= {"baseline.signal": baseline.signal, "baseline.setpoint": baseline.setpoint}
    elif baseline is not None:
        each = baseline.actions or {baseline_action(config): str(baseline.expr)}
        found |= {f"baseline.actions.{name}": text for name, text in each.items()}
    found |= {hold_back_key(name): parameter.hold_back for name, parameter in config.parameters.items()}
    return {key: text for key, text in found.items() if text is not None}


def hold_back_key(parameter: str) -> str:
    return f"parameters.{parameter}.hold_back"


def baseline_action(config: Config) -> str:
    return (config.baseline and config.baseline.action) or next(iter(config.action))


class Names:
    """Raises graphlib.CycleError if signals are defined by each other."""

    def __init__(self, config: Config) -> None:
        self._config = config
        used = [name for text in expressions(config).values() for name in self.signals_in(text)]
        declared = {name: self.sources(name) for name in (*config.state, *config.signal, *used)}
        order = TopologicalSorter(declared).static_order()
        self.signals = {name: self.signal(name) for name in order}  # each after its sources
        fields = [*map(self.field, self.signals), *(p.field for p in config.parameters.values())]
        self.fields = tuple(dict.fromkeys(field for field in fields if field is not None))

    def signal(self, name: str) -> Signal:
        return self._config.signal.get(name) or _plain()

    def signals_in(self, text: str) -> list[str]:
        """The names in an expression that are not parameters, actions or constants."""
        config = self._config
        return [
            name
            for name in syntax.names(text)
            if name in config.signal
            or name in config.state
            or not (name in config.parameters or name in config.action or name in syntax.CONSTANTS)
        ]

    def sources(self, name: str) -> list[str]:
        signal = self.signal(name)
        if signal.expr is not None:
            return [other for other in self.signals_in(signal.expr) if other != name]
        return [] if signal.derivative_of is None else [signal.derivative_of]

    def field(self, name: str) -> str | None:
        """The plant's field that a signal reads, if any."""
        signal = self.signal(name)
        if signal.expr is not None:
            return name if name in syntax.names(signal.expr) else None
        return None if signal.derivative_of else signal.field or name

    def ancestry(self, names: Iterable[str]) -> list[str]:
        """These signals and all that they are made from."""
        found = set(names)
        for name in reversed(self.signals):
            if name in found:
                found.update(self.sources(name))
        return [name for name in self.signals if name in found]

    def parameters_in(self, signals: Iterable[str], *texts: str) -> set[str]:
        """Those that these signals and expressions read, directly or not."""
        sources = self.ancestry([*signals, *(name for text in texts for name in self.signals_in(text))])
        formulas = [*texts, *filter(None, (self.signal(name).expr for name in sources))]
        return {name for text in formulas for name in syntax.names(text) if name in self._config.parameters}

    def wrap(self, name: str) -> list[float] | None:
        state = self._config.state.get(name)
        return state.range if state and state.periodic else self.signal(name).wrap

    def wound(self) -> dict[str, float]:
        """The periodic states that limits see with all their turns, as a cable does, and their periods."""
        return {
            name: state.range[1] - state.range[0]
            for name, state in self._config.state.items()
            if state.periodic and not self.signal(name).wrap
        }

    def in_states(self, text: str) -> str | None:
        """The expression in states, actions and parameters alone, or None if it needs a measurement."""
        try:
            for name in reversed(self.signals):
                if name in self._config.state or name not in syntax.names(text):
                    continue
                signal = self.signal(name)
                if signal.expr is None or not self._is_pure(name, signal.expr):
                    return None
                text = syntax.checked(syntax.substitute(text, {name: _scaled(signal)}))
        except ValueError:  # written out, it is past the limits of an expression
            return None
        return text

    def _is_pure(self, name: str, text: str) -> bool:
        # In a signal an action's name means the previous action, which no state tells.
        signal = self.signal(name)
        remembers = signal.modulus or self._config.action.keys() & syntax.names(text)
        return not (remembers or signal.wrap or self.field(name))


def _scaled(signal: Signal) -> str:
    plain = signal.scale == 1 and signal.offset == 0
    return f"{signal.expr}" if plain else f"({signal.expr}) * {signal.scale!r} + {signal.offset!r}"


@functools.cache
def _plain() -> Signal:
    """Made on first use, since that builds pydantic's validator."""
    return Signal()
