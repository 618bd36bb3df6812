"""`cqctl init`."""

from pathlib import Path

import click

from cqctl.cli.options import json_option, show, table
from cqctl.config import catalogue
from cqctl.errors import CqctlError

PRESETS = table({name: catalogue.summary(path) for name, path in catalogue.presets().items()})


@click.command(epilog=f"\b\nPresets:\n{PRESETS}")
@click.argument("preset")
@click.argument("file", type=click.Path(path_type=Path), required=False)
@json_option
def init(preset: str, file: Path | None) -> None:
    """Write a commented config to FILE, by default PRESET.toml."""
    text, file = catalogue.preset(preset).read_bytes(), file or Path(f"{preset}.toml")
    try:
        with file.open("xb") as output:
            output.write(text)
    except OSError as error:
        raise CqctlError(f"{file}: {error.strerror}. Give another FILE.") from None
    show({"file": str(file)}, f"Wrote {file}. Edit it, then try `cqctl check {file}`.")
