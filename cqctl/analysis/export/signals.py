"""The C function that makes the states from the plant's fields, as control/conditioning.py does."""

from collections.abc import Mapping

from cqctl.analysis.export.spelling import Formulas, comment, enumeration, filled, identifiers
from cqctl.config.names import Names
from cqctl.config.schema import Config
from cqctl.config.timing import timing
from cqctl.formulas import syntax


class Conditioning:
    def __init__(self, config: Config, parameters: Mapping[str, float]) -> None:
        self._config, self._names = config, Names(config)
        self._signals = self._names.ancestry(config.state)
        self._texts = [text for name in self._signals if (text := self._names.signal(name).expr)]
        used = {name for text in self._texts for name in syntax.names(text)}
        self._parameters = {name: value for name, value in parameters.items() if name in used}
        fields = (self._names.field(name) for name in (*config.state, *self._signals))
        self._fields = identifiers("CQCTL_FIELD_", dict.fromkeys(f for f in fields if f is not None))
        self._variables = {
            **{name: f"signals->parameter[CQCTL_PARAMETER_{name}]" for name in self._parameters},
            **{name: f"(double)action[CQCTL_ACTION_{name}]" for name in config.action},
            **identifiers("signal_", self._signals),
        }
        self._formulas = Formulas()
        self._orders: dict[str, int] = {}

    def code(self) -> str:
        config, lines = self._config, self._formulas.statements
        for index, name in enumerate(self._signals):
            self._add(index, name)
        lines += [f"state[CQCTL_STATE_{name}] = (float){self._variables[name]};" for name in config.state]
        notes = {name: f"at first {value:g}" for name, value in self._parameters.items()}
        return filled(
            "signals.h.in",
            fields=enumeration("CQCTL_FIELD_", {name: f'"{name}"' for name in self._fields}, "CQCTL_FIELDS"),
            parameters=enumeration("CQCTL_PARAMETER_", notes, "CQCTL_PARAMETERS"),
            defaults=f"{{{', '.join(map(repr, [*self._parameters.values(), 0]))}}}",
            memories=len(self._signals),
            formulas=filled("formulas.h.in") if self._texts else "",
            longest_gap=min(int(timing(config).blind / config.loop.h + 1 + 1e-9), 2**31),
            warm_up=max(self._orders.values()),
            body="\n".join(line and f"    {line}" for line in lines),
        )

    def _add(self, index: int, name: str) -> None:
        names, lines, variable = self._names, self._formulas.statements, self._variables[name]
        signal, field = names.signal(name), names.field(name)
        lines.append(f"// {comment(name + (f' = {signal.expr}' if signal.expr else ''))}")
        own = {} if field is None else {name: f"field[{self._fields[field]}]"}
        raw = self._formulas.spell(signal.expr or signal.derivative_of or name, self._variables | own)
        scale = "" if signal.scale == 1 else f" * {signal.scale!r}"
        offset = f" + {signal.offset!r}" if signal.offset else ""
        lines += [
            f"raw[{index}] = {raw};",
            f"carry[{index}] = {self._carry(index, name)};",
            f"double {variable} = carry[{index}]{scale}{offset};",
        ]
        if wrap := names.wrap(name):
            low, high = wrap
            wrapped = f"{low!r} + cqctl_mod({variable} - {low!r}, {high - low!r})"
            lines.append(f"if ({variable} < {low!r} || {variable} >= {high!r}) {variable} = {wrapped};")
        low_text, high_text = map(repr, signal.valid) if signal.valid else ("-DBL_MAX", "DBL_MAX")
        lines += [f"if (!({variable} >= {low_text} && {variable} <= {high_text})) return 0;", ""]

    def _carry(self, index: int, name: str) -> str:
        """The filtered rate, the count past overflows, or just the raw value."""
        signal, change = self._names.signal(name), f"raw[{index}] - signals->last[{index}]"
        self._orders[name] = max((self._orders[source] for source in self._names.sources(name)), default=0)
        if signal.derivative_of is not None:
            self._orders[name] += 1
            if wrap := self._names.wrap(signal.derivative_of):
                change = f"cqctl_shortest({change}, {wrap[1] - wrap[0]!r})"
            tau = self._config.loop.h if signal.filter is None else signal.filter
            return f"cqctl_rate(signals, {index}, {change}, {self._orders[name]}, {tau!r})"
        if signal.modulus:
            counted = f"signals->carry[{index}] + cqctl_shortest({change}, {signal.modulus!r})"
            return f"signals->counting ? {counted} : raw[{index}]"
        return f"raw[{index}]"
