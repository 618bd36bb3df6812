"""The config of the last run, so that `cqctl safe` finds its rig even if the file has changed since."""

import contextlib
from pathlib import Path
from typing import Any

from pydantic import TypeAdapter

from cqctl.config.reader import validate
from cqctl.config.schema import Config
from cqctl.errors import ConfigError
from cqctl.storage.files import replacing

NAME = "config.json"


def keep_config(folder: Path, config: Config) -> None:
    """A full disk must not stop a start, nor leave the config of some other rig."""
    content = config.model_dump_json(indent=2, exclude_unset=True).encode()
    try:
        with replacing(folder / NAME) as file:
            file.write(content)
    except OSError:
        with contextlib.suppress(OSError):
            if (folder / NAME).read_bytes() != content:
                (folder / NAME).unlink()


def last_config(folder: Path, modules: Path) -> Config | None:
    """`modules` is where a user's driver may be."""
    try:
        tables = TypeAdapter(dict[str, Any]).validate_json((folder / NAME).read_bytes())
        return validate(tables, str(folder / NAME), modules)
    except (OSError, ValueError, ConfigError):
        return None
