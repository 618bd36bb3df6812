"""Writes docs/config.md from the schema: `make docs`."""

import json
from importlib.metadata import entry_points
from pathlib import Path

from cqctl.config.drivers import GROUP
from cqctl.config.messages import heading, model_in
from cqctl.config.schema import Config

PAGE = Path(__file__).with_name("config.md")
HEAD = """\
# Config reference

<!-- Generated from the schema by `make docs`. -->

One TOML file describes a rig, in your own names and units. Times are in seconds. Unknown keys are errors.
`cqctl init PRESET` writes a start, and `cqctl check` validates it. [Signals and expressions](signals.md)
explains the names and the expression language.
"""


def sections(title, model, shown):
    model.model_rebuild()
    if model in shown:
        return
    shown.add(model)
    yield f"## {title}\n\n{' '.join((model.__doc__ or '').split())}".strip()
    rows = [f"| `{key}` | {default(field)} | {meaning(field)} |" for key, field in model.model_fields.items()]
    yield "\n".join(["| Key | Default | Meaning |", "| --- | --- | --- |", *rows])
    for key, field in model.model_fields.items():
        if inner := model_in(field.annotation):
            yield from sections(f"`[driver.{key}]`", inner, shown)


def default(field):
    if field.is_required():
        return "required"
    value = field.get_default(call_default_factory=True)
    return f"`{json.dumps(value)}`" if isinstance(value, str | int | float) else ""


def meaning(field):
    return " ".join((field.description or "").split()).replace("|", "\\|")


def page():
    parts, shown = [HEAD.strip()], set()
    for key, field in Config.model_fields.items():
        if model := model_in(field.annotation):
            parts += sections(f"`{heading(key, field)}`", model, shown)
        else:
            parts.append(f"## `[{key}]`\n\n{meaning(field)}")
    for kind in ("serial", "zmq", "sim", "gym"):
        settings = entry_points(group=GROUP)[kind].load().Settings
        parts += sections(f'`[driver]` with `kind = "{kind}"`', settings, shown)
    return "\n\n".join(parts) + "\n"


if __name__ == "__main__":
    PAGE.write_text(page())
