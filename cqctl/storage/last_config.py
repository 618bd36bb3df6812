"""The config of the last run, so that `cqctl safe` works even if the file has been broken since."""

import contextlib
from pathlib import Path
from typing import Any

from pydantic import TypeAdapter

from cqctl.config.reader import validate
from cqctl.config.schema import Config
from cqctl.storage.files import replacing

NAME = "config.json"


def keep_config(folder: Path, config: Config) -> None:
    with contextlib.suppress(OSError), replacing(folder / NAME) as file:  # a full disk must not stop a start
        file.write(config.model_dump_json(indent=2, exclude_unset=True).encode())


def last_config(folder: Path, modules: Path) -> Config | None:
    """`modules` is where a user's driver may be."""
    try:
        tables = TypeAdapter(dict[str, Any]).validate_json((folder / NAME).read_bytes())
        return validate(tables, str(folder / NAME), modules)
    except (OSError, ValueError):
        return None
