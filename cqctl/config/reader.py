"""Reading a rig file, with all of its mistakes reported at once."""

import tomllib
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from cqctl.config import checks, drivers
from cqctl.config.messages import explain
from cqctl.config.schema import Config
from cqctl.errors import ConfigError

MAX_BYTES = 256 * 1024


def read_config(path: Path, *, with_driver: bool = True) -> Config:
    return validate(read_tables(path), str(path), path.resolve().parent, with_driver=with_driver)


def read_tables(path: Path) -> dict[str, Any]:
    try:
        with path.open("rb") as file:
            data = file.read(MAX_BYTES + 1)
        if len(data) > MAX_BYTES:
            raise ConfigError(f"{path}: a config is at most {MAX_BYTES // 1024} KiB. Is this the right file?")
        return tomllib.loads(data.decode("utf-8-sig"))
    except OSError as error:
        raise ConfigError(f"{path}: {error.strerror}. `cqctl init PRESET FILE` writes a config.") from None
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise ConfigError(f"{path}: line {line} is not UTF-8 text. Save the file as UTF-8.") from None
    except ValueError as error:
        raise ConfigError(f"{path}: not valid TOML: {error}") from None
    except RecursionError:
        raise ConfigError(f"{path}: its lists or tables nest too deeply.") from None


def validate(
    tables: Mapping[str, Any], source: str = "config", folder: Path | None = None, *, with_driver: bool = True
) -> Config:
    """Without `with_driver`, for work away from the rig, [driver] may be absent and is not loaded."""
    mistakes: list[str] = []
    try:
        config = Config.model_validate(tables if with_driver else {"driver": {}, **tables})
        mistakes += checks.mistakes(config)
    except ValidationError as error:
        mistakes += explain(error, Config)
    try:
        if with_driver and not mistakes:
            drivers.make_driver(config, folder)
        elif with_driver and isinstance(tables.get("driver"), Mapping):
            drivers.resolve(tables["driver"], folder)
    except ConfigError as error:
        mistakes += str(error).splitlines()
    if mistakes:
        raise refusal(source, mistakes)
    return config


def refusal(source: str, mistakes: Iterable[str]) -> ConfigError:
    return ConfigError("\n".join(f"{source}: {mistake}" for mistake in mistakes))
