"""Which of a log's columns gives each number that the config needs."""

import re
import unicodedata
from collections.abc import Iterator, Mapping, Sequence

from cqctl.analysis.offline import with_keys
from cqctl.config.messages import suggestion
from cqctl.config.names import Names, expressions
from cqctl.config.parameters import held_still, moving, with_parameters
from cqctl.config.schema import Config, Parameter, Signal
from cqctl.errors import ConfigError, CqctlError

TIME_TITLES = (
    *("time", "time_s", "time_ms", "time_us", "timestamp", "time_stamp", "datetime", "date_time"),
    *("t", "t_s", "t_ms", "elapsed", "elapsed_time", "seconds", "millis", "micros", "date"),
)
FLAGS = ("terminated", "truncated", "episode")
OBJECTIVE = ("objective.cost", "episode.success", "episode.failure")
UNIT = re.compile(r"[(\[]")  # begins with one of these
LIMITS = ("trip", "recover")
OF_THE_VALUE = {"wrap", "valid", "max_step", "stuck_after"}  # a signal's keys that hold however it was made


def normalised(title: str) -> str:
    """Without its letter case, a comment sign before it and a unit after it."""
    title = unicodedata.normalize("NFC", title)
    return re.sub(r"\s+", "_", UNIT.split(title)[0].strip(' \t#%"').casefold())


class Header:
    """With no `titles`, `lack` says why, and `example` is a row to show in their place."""

    def __init__(
        self,
        titles: Sequence[str],
        mapping: Mapping[str, str],
        width: int = 0,
        lack: str = "",
        example: Sequence[str] = (),
    ) -> None:
        self.titles, self._mapping = [title.strip() for title in titles], mapping
        self.width, self._lack, self._example = width or len(titles), lack, example
        self._normalised = list(map(normalised, self.titles))

    def find(self, *names: str) -> int | None:
        """The column that the user chose for one of these names, or else the first with such a title."""
        if chosen := [self._mapping[name] for name in names if name in self._mapping]:
            return self._chosen(chosen[0]) if chosen[0] else None
        return next((index for name in names if (index := self._titled(name)) is not None), None)

    def first(self, name: str) -> int | None:
        """For the time, which an instrument may repeat beside each channel."""
        exact = [index for index, title in enumerate(self.titles) if title == name]
        return next(iter(exact or self._alike(name)), None)

    def title(self, index: int) -> str:
        return self.titles[index] if 0 <= index < len(self.titles) else ""

    def describe(self, index: int) -> str:
        return f"column {index + 1}" + f" ({self.title(index):.60})" * bool(self.title(index))

    def refusal(self, names: Sequence[str]) -> CqctlError:
        """For names that have no column."""
        if self.titles:
            return CqctlError(
                f"there is no column for {', '.join(names)}, only {self}. "
                f"Give the right one's title or number, as in --column {names[0]}=TITLE."
            )
        cells = ", ".join(f"{at}: {cell.strip():.30}" for at, cell in enumerate(self._example[:20], 1))
        options = " ".join(f"--column {name}={at}" for at, name in enumerate(names, 1))
        return CqctlError(
            f"{self._lack}. Give the columns by number, as in {options}. A row has {cells or 'none'}."
        )

    def _chosen(self, choice: str) -> int:
        """By its title, or else by its number."""
        if (index := self._titled(choice)) is not None:
            return index
        if re.fullmatch("[0-9]{1,6}", choice):
            if not 1 <= int(choice) <= self.width:
                raise CqctlError(f"there is no column {choice}. They count from 1 to {self.width}.")
            return int(choice) - 1
        if not self.titles:
            raise self.refusal([name for name, title in self._mapping.items() if title])
        raise CqctlError(f"there is no column {choice!r}, only {self}.")

    def _alike(self, name: str) -> list[int]:
        key = normalised(name)
        return [index for index, title in enumerate(self._normalised) if name and title == key]

    def _titled(self, name: str) -> int | None:
        alike = self._alike(name)
        if UNIT.search(name):  # x[1] is not x[0]
            alike = [index for index in alike if self.titles[index].casefold() == name.casefold()]
        found = [index for index in alike if self.titles[index] == name] or alike
        if len(found) > 1:
            first, second = (f"{index + 1} ({self.titles[index]})" for index in found[:2])
            raise CqctlError(
                f"columns {first} and {second} could both be {name}. Choose one by its number, with --column."
            )
        return found[0] if found else None

    def __str__(self) -> str:
        return f"{', '.join(filter(None, self.titles)):.300}"


class Wanted:
    """`mapping` gives the column for some of the config's names. An empty one means that there is none."""

    def __init__(self, config: Config, mapping: Mapping[str, str]) -> None:
        self.config, self.mapping, self.names = config, mapping, Names(config)
        actions = [*config.action, *(action.field for action in config.action.values() if action.field)]
        names = [*self.names.signals, *self.names.fields, *moving(config), *actions]
        known = list(dict.fromkeys([*names, "time", *FLAGS]))
        for name in mapping:
            if name not in known:
                raise ConfigError(f"--column {name}: the config has no such name. {suggestion(name, known)}")
        titles = (title for title in mapping.values() if not title.isdecimal())
        self._expected = set(map(normalised, [*known, *titles])) - {"", "time"}

    def recognised(self, titles: Sequence[str]) -> tuple[int, int]:
        """How much a line looks like the header: its names of the config, and its titles of a time."""
        found = set(map(normalised, titles))
        return len(found & self._expected), len(found.intersection(TIME_TITLES) - self._expected)


def _needed_parameters(config: Config, names: Names) -> set[str]:
    """The planner works out a cost or an end that it knows for any setpoint, so a log may lack that one."""
    texts = [text for key, text in expressions(config).items() if key in OBJECTIVE]
    learnt = [text for text in texts if not (config.learning.planning and names.in_states(text))]
    return names.parameters_in(config.state, *learnt)


class Columns:
    """A signal is made from its fields as on the rig. Where the log lacks those, it is read ready-made."""

    def __init__(self, wanted: Wanted, header: Header, notes: list[str]) -> None:
        config, self._names, self._mapping, self._header = wanted.config, wanted.names, wanted.mapping, header
        self.indices: dict[str, int] = {}  # by the key that the controller reads
        self._signals: dict[str, Signal] = {}
        self._can_make: dict[str, bool] = {}
        for name in self._names.signals:  # each after its sources
            field = self._names.field(name)
            self._can_make[name] = (field is None or self._field(field) is not None) and all(
                self._has(source) for source in self._names.sources(name)
            )
        texts = expressions(config)
        in_objective = (name for key in OBJECTIVE for name in self._names.signals_in(texts.get(key, "0")))
        used = list(dict.fromkeys([*config.state, *in_objective]))
        actions = {name: header.find(name, action.field or name) for name, action in config.action.items()}
        parameters = {name: self._parameter(name, config.parameters[name]) for name in moving(config)}
        unlogged = [name for name, index in parameters.items() if index is None]
        lacking = [field for name in used for field in self._lacking(name)]
        needed = _needed_parameters(config, self._names)
        lacking += [config.parameters[name].field or name for name in unlogged if name in needed]
        if lacking := list(dict.fromkeys([*lacking, *(name for name, at in actions.items() if at is None)])):
            raise header.refusal(lacking)
        limits: dict[str, None] = {"resume": None}
        for key in LIMITS:
            inputs = self._names.signals_in(texts.get(f"limits.{key}", "0"))
            read = self._names.parameters_in((), texts.get(f"limits.{key}", "0"))
            absent = [name for name in inputs if not self._has(name)]
            if absent := absent + [name for name in unlogged if name in read]:
                notes.append(f"limits.{key} is not learnt, since there is no column for {absent[0]}.")
                limits[key] = None
            else:
                used += inputs
        for name in used:
            self._use(name)
        # Keys of their own, since a field may have an action's name.
        self.indices |= {f"action.{name}": index for name, index in actions.items() if index is not None}
        keyed = {key: it.model_copy(update={"field": f"action.{key}"}) for key, it in config.action.items()}
        config = config.model_copy(update={"signal": self._signals, "action": keyed, "baseline": None})
        config = self._with_logged_parameters(config, parameters)
        self.config = with_keys(config, episode={"settled": None}, limits=limits)

    def _parameter(self, name: str, parameter: Parameter) -> int | None:
        fields = [f"field.{parameter.field}", parameter.field] if parameter.field else []
        return self._header.find(*fields, name)

    def _with_logged_parameters(self, config: Config, indices: Mapping[str, int | None]) -> Config:
        """A log knows no profile's clock, so each value comes from its row, as a field's does."""
        logged = {name: index for name, index in indices.items() if index is not None}
        self.indices |= {f"parameter.{name}": index for name, index in logged.items()}
        as_fields = {
            name: Parameter(field=f"parameter.{name}", range=config.parameters[name].range) for name in logged
        }
        return with_parameters(held_still(config, indices), as_fields)

    def _field(self, field: str) -> int | None:
        return self._header.find(f"field.{field}", field)  # `export` writes the first

    def _has(self, name: str) -> bool:
        return self._can_make[name] or self._header.find(name) is not None

    def _lacking(self, name: str) -> Iterator[str]:
        """The fields that would mend it."""
        if not self._has(name):
            fields = map(self._names.field, self._names.ancestry([name]))
            yield from (field for field in fields if field is not None and self._field(field) is None)

    def _use(self, name: str) -> None:
        if name in self._signals:
            return
        signal, field = self._names.signal(name), self._names.field(name)
        if self._can_make[name] and not (self._mapping.get(name) and field != name):
            self._signals[name], index = signal, None if field is None else self._field(field)
            for source in self._names.sources(name):
                self._use(source)
        else:
            self._signals[name] = Signal(**signal.model_dump(include=OF_THE_VALUE))
            field, index = name, self._header.find(name)
        if field is not None and index is not None:
            self.indices[field] = index
