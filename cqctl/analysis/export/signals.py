"""The C that makes the states and the guard's conditions from a sample, as control/conditioning.py does."""

import math
import sys
from collections.abc import Iterable, Iterator, Mapping

from cqctl.analysis.export.spelling import Formulas, comment, enumeration, filled, identifiers
from cqctl.config.names import Names, expressions
from cqctl.config.parameters import moving
from cqctl.config.plausible import LEAP, Bounds, bounds_of, kin
from cqctl.config.problem import problem_of
from cqctl.config.schema import Config
from cqctl.config.timing import timing
from cqctl.formulas import syntax


def guard_expressions(config: Config) -> dict[str, str]:
    """Those that keep the rig safe or hold a profile back, by key. The others serve learning."""
    wanted = ["limits.", "parameters."]
    if config.episode.failure:
        wanted += ["episode.failure", "episode.settled"]
    if config.episode.failure or config.limits.recover:
        wanted += ["baseline."]
    return {key: text for key, text in expressions(config).items() if key.startswith(tuple(wanted))}


def table_parameters(config: Config) -> list[str]:
    """Those whose values Q is planned for."""
    problem = problem_of(config)
    return _among(config.parameters, filter(None, (problem.cost, problem.success, problem.failure)))


class Conditioning:
    def __init__(self, config: Config, parameters: Mapping[str, float], has_law: bool) -> None:
        self._config, self._names, self._has_law = config, Names(config), has_law
        names, self._expressions = self._names, guard_expressions(config)
        self._state_signals = names.ancestry(config.state)
        read = [name for text in self._expressions.values() for name in names.signals_in(text)]
        checked = [name for name, it in config.signal.items() if it.valid or it.stuck_after or it.max_step]
        self._bounds = bounds_of(config, names)
        self._signals = list(dict.fromkeys([*self._state_signals, *names.ancestry([*read, *checked])]))
        self.places = {key: index for index, key in enumerate([*self._signals, *self._expressions])}
        self._texts = [*self._formulas_of(self._signals), *self._expressions.values()]
        # The states' own come first, so that a limit does not move their indices.
        used = [*_among(parameters, self._formulas_of(self._state_signals)), *_among(parameters, self._texts)]
        self._in_states, self._in_table = names.parameters_in(config.state), table_parameters(config)
        self._parameters = {name: parameters[name] for name in (*used, *moving(config), *self._in_table)}
        self._followed = {name: field for name, p in config.parameters.items() if (field := p.field)}
        notes = {field: f'"{field}"' for field in self._followed.values()}
        self._state_fields = self._fields_of([*config.state, *self._state_signals])
        self._state_fields |= {f: notes[f] for name, f in self._followed.items() if name in self._in_states}
        self._fields = identifiers(
            "CQCTL_FIELD_", self._state_fields | self._fields_of(self._signals) | notes
        )
        self._variables = {
            **{name: f"parameter[CQCTL_PARAMETER_{name}]" for name in self._parameters},
            **{name: f"(double)action[CQCTL_ACTION_{name}]" for name in config.action},
            **{name: f"now->value[{self.places[name]}]" for name in self._signals},
        }
        self._formulas = Formulas()
        self._orders: dict[str, int] = {}

    def _formulas_of(self, signals: Iterable[str]) -> list[str]:
        return [text for name in signals if (text := self._names.signal(name).expr)]

    def _fields_of(self, signals: Iterable[str]) -> dict[str, str]:
        """Each with its note."""
        return {field: f'"{field}"' for name in signals if (field := self._names.field(name)) is not None}

    def code(self) -> str:
        config, lines = self._config, self._formulas.statements
        for name in self._signals:
            self._add_signal(name)
            if name == self._state_signals[-1]:
                lines += ["if (!guarded) return good;", ""]
        for key, text in self._expressions.items():
            self._add_expression(key, text)
        notes = {name: self._note(name) for name in self._parameters}
        more_fields = (
            f'    {name} = {index}, // "{comment(field)}"\n'
            for index, (field, name) in enumerate(self._fields.items())
            if field not in self._state_fields
        )
        return filled(
            "signals.h.in",
            fields=enumeration("CQCTL_FIELD_", self._state_fields, "CQCTL_FIELDS"),
            guard_fields=f"enum {{\n{''.join(more_fields)}    CQCTL_TICK_FIELDS = {len(self._fields)}\n}};",
            parameters=enumeration("CQCTL_PARAMETER_", notes, "CQCTL_PARAMETERS"),
            defaults=f"{{{', '.join(map(repr, [*self._parameters.values(), 0]))}}}",
            refusals="".join(self._refusals()),
            from_fields="".join(self._from_fields()),
            signal_count=len(self._signals),
            state_signal_count=len(self._state_signals),
            value_count=len(self.places),
            formulas=filled("formulas.h.in") if self._texts or self._has_law else "",
            longest_gap=int(min(timing(config).blind / config.loop.h + 1 + 1e-9, 2**31)),
            leap=LEAP,
            warm_up=max(self._orders.values()),
            body="\n".join(line and f"    {line}" for line in lines),
            states="\n".join(
                f"    state[CQCTL_STATE_{name}] = (float){self._variables[name]};" for name in config.state
            ),
        )

    def _note(self, name: str) -> str:
        parameter, value = self._config.parameters[name], self._parameters[name]
        source = "from its field" if parameter.field else "from its profile" if parameter.profile else ""
        is_fixed = name in self._in_table and not self._has_law
        fixed = f"; the table stays that for {value:g}" if is_fixed else ""
        return (source or f"at first {value:g}") + fixed

    def _refusals(self) -> Iterator[str]:
        for name in self._parameters:
            parameter = self._config.parameters[name]
            if parameter.field:
                yield f"    if (parameter == CQCTL_PARAMETER_{name}) return 0;\n"
            elif parameter.range:
                inside = f"value >= {parameter.range[0]!r} && value <= {parameter.range[1]!r}"
                yield f"    if (parameter == CQCTL_PARAMETER_{name} && !({inside})) return 0;\n"

    def _from_fields(self) -> Iterator[str]:
        for name, field in self._followed.items():
            valid = _bounds(self._config.parameters[name].range)
            call = f"cqctl_follow(signals, CQCTL_PARAMETER_{name}, field[{self._fields[field]}], {valid})"
            yield f"    {'' if name in self._in_states else 'if (guarded) '}good &= {call};\n"

    def _add_signal(self, name: str) -> None:
        names, lines, index = self._names, self._formulas.statements, self.places[name]
        signal, field, scaled = names.signal(name), names.field(name), f"scaled{index}"
        lines.append(f"// {comment(name + (f' = {signal.expr}' if signal.expr else ''))}")
        own = {} if field is None else {name: f"field[{self._fields[field]}]"}
        raw = self._formulas.spell(signal.expr or signal.derivative_of or name, self._variables | own)
        scale = "" if signal.scale == 1 else f" * {signal.scale!r}"
        offset = f" + {signal.offset!r}" if signal.offset else ""
        value = scaled
        if wrap := names.wrap(name):
            low, high = wrap
            wrapped = f"{low!r} + cqctl_mod({scaled} - {low!r}, {high - low!r})"
            value = f"{scaled} < {low!r} || {scaled} >= {high!r} ? {wrapped} : {scaled}"
        bounds = self._bounds.get(name, Bounds())
        if bounds.largest < math.inf:
            value = f"fabs({scaled}) > {bounds.largest!r} ? (double)NAN : {value}"
        lines += [
            f"now->raw[{index}] = {raw};",
            f"now->carry[{index}] = {self._carry(index, name)};",
            f"const double {scaled} = now->carry[{index}]{scale}{offset};",
            f"cqctl_check(now, pass, {index}, {value}, {_bounds(signal.valid)}, &good);",
            *self._doubt(index, name, bounds),
            "",
        ]

    def _doubt(self, index: int, name: str, bounds: Bounds) -> list[str]:
        """Only the tests that this signal needs: an Uno has no room for more."""
        lines, tests = [], []
        if bounds.reach < math.inf:
            reaches = (min(reach, sys.float_info.max) for reach in (bounds.reach, bounds.first_reach))
            numbers = ", ".join(map(repr, (bounds.middle, *reaches)))
            lines.append(f"const int wild = cqctl_wild(signals, now, {index}, {numbers});")
            related = kin(self._names, name)
            spoilt = (i for i, other in enumerate(self._signals[:index]) if other in related)
            lines += [f"if (wild) now->value[{i}] = (double)NAN;" for i in spoilt]
            tests.append("wild")
        if bounds.max_step < math.inf:
            low, high = self._names.wrap(name) or (0.0, 0.0)
            tests.append(f"cqctl_spike(signals, now, {index}, {bounds.max_step!r}, {high - low!r})")
        if not tests:
            return []
        lines.append(f"cqctl_refuse(signals, now, {index}, {' || '.join(tests)}, &good);")
        opening = f"if (pass != CQCTL_STEADY_PASS && !isnan(now->value[{index}])) {{"
        return [opening, *(f"    {line}" for line in lines), "}"]

    def _carry(self, index: int, name: str) -> str:
        """The filtered rate, the count past overflows, or just the raw value."""
        signal, raw = self._names.signal(name), f"now->raw[{index}]"
        self._orders[name] = max((self._orders[source] for source in self._names.sources(name)), default=0)
        if signal.derivative_of is not None:
            self._orders[name] += 1
            low, high = self._names.wrap(signal.derivative_of) or (0.0, 0.0)
            tau = self._config.loop.h if signal.filter is None else signal.filter
            return f"cqctl_rate(signals, now, pass, {index}, {self._orders[name]}, {tau!r}, {high - low!r})"
        if signal.modulus:
            change = f"cqctl_shortest({raw} - signals->last[{index}], {signal.modulus!r})"
            return f"signals->counting ? signals->carry[{index}] + {change} : {raw}"
        return raw

    def _add_expression(self, key: str, text: str) -> None:
        lines, value = self._formulas.statements, f"now->value[{self.places[key]}]"
        as_measured = {
            name: f"(cqctl_finite({self._variables[name]}) ? scaled{self.places[name]} : (double)NAN)"
            for name in self._names.wound()
            if key.startswith("limits.")
        }
        lines.append(f"// {comment(f'{key}: {text}')}")
        spelt = self._formulas.spell(text, self._variables | as_measured)
        lines.append(f"{value} = {spelt};")
        if not key.startswith("baseline."):
            lines.append(f"if (!cqctl_finite({value})) {{ good = 0; {value} = (double)NAN; }}")


def _bounds(interval: list[float] | None) -> str:
    return ", ".join(map(repr, interval)) if interval else "-DBL_MAX, DBL_MAX"


def _among(parameters: Iterable[str], texts: Iterable[str]) -> list[str]:
    used = {name for text in texts for name in syntax.names(text)}
    return [name for name in parameters if name in used]
