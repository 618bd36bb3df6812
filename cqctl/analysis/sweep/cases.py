"""The configs that a sweep compares."""

import copy
import itertools
import math
import tomllib
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from cqctl.config.drivers import make_driver
from cqctl.config.problem import refuse_unless_it_fits
from cqctl.config.reader import read_tables, validate
from cqctl.config.schema import Config
from cqctl.errors import ConfigError

MOST_CASES = 1000


class Case(NamedTuple):
    values: dict[str, Any]  # by varied key
    label: str
    config: Config


def as_text(value: object) -> str:
    return str(value).lower() if isinstance(value, bool) else str(value)


def parse_varied(texts: Sequence[str]) -> dict[str, list[Any]]:
    """From KEY=A,B,... The values are TOML, or else plain words."""
    varied: dict[str, list[Any]] = {}
    for text in texts:
        key, _, listed = (part.strip() for part in text.partition("="))
        try:
            values = tomllib.loads(f"values = [{listed}]")["values"]
        except (ValueError, RecursionError):
            values = [word.strip() for word in listed.split(",")]
        if not key or not values or key in varied:
            raise ConfigError(f"--vary {text}: give each key once, with its values, such as loop.h=0.05,0.1.")
        if key == "loop.seed":
            raise ConfigError("--vary loop.seed: use --seeds, which counts up from it.")
        varied[key] = values
    if math.prod(map(len, varied.values())) > MOST_CASES:
        raise ConfigError(f"--vary: the values form over {MOST_CASES} combinations. Give fewer.")
    return varied


def make_cases(path: Path, varied: Mapping[str, list[Any]]) -> list[Case]:
    """Every combination, each checked before any runs."""
    base, folder, cases = read_tables(path), path.resolve().parent, []
    for combination in itertools.product(*varied.values()):
        values, tables = dict(zip(varied, combination, strict=True)), copy.deepcopy(base)
        for key, value in values.items():
            _assign(tables, key.split("."), value, key)
        label = ", ".join(f"{key} = {as_text(value)}" for key, value in values.items()) or "the config"
        source = f"{path} with {label}" if values else str(path)
        config = validate(tables, source, folder)
        refuse_unless_it_fits(config, source)
        if not make_driver(config, folder).simulated:
            raise ConfigError(f'{source}: a sweep never moves a rig. It needs a driver.kind such as "sim".')
        cases.append(Case(values, label, config))
    return cases


def _assign(table: object, parts: list[str], value: object, key: str) -> None:
    """A * stands for every name that its table has."""
    if not isinstance(table, dict) or (parts[0] == "*" and not table):
        raise ConfigError(f"--vary {key}: the config has no table to hold {parts[0]}.")
    for name in list(table) if parts[0] == "*" else parts[:1]:
        if len(parts) == 1:
            table[name] = value
        else:
            _assign(table.setdefault(name, {}), parts[1:], value, key)
