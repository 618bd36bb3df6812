"""`cqctl export`."""

import logging
from pathlib import Path
from typing import Any

import click

from cqctl.analysis.export.arrays import write_npz
from cqctl.analysis.export.found import Found, find
from cqctl.analysis.export.header import header, units_in
from cqctl.analysis.export.law.code import LawCode
from cqctl.analysis.export.recording import write_csv
from cqctl.analysis.export.signals import table_parameters
from cqctl.analysis.export.table import Table, regular
from cqctl.cli.options import rig_options, show
from cqctl.config.parameters import moving
from cqctl.config.reader import read_config
from cqctl.config.schema import Config
from cqctl.errors import ConfigError, CqctlError
from cqctl.storage.files import replacing

log = logging.getLogger(__name__)

FORMATS = {".h": "c", ".npz": "npz", ".csv": "csv"}
FAITHFUL = 0.995  # of random states


@click.command()
@rig_options
@click.option(
    "--format",
    "form",
    type=click.Choice(list(FORMATS.values()), case_sensitive=False),
    help="The policy as a C header or NumPy arrays, or the recording as CSV. Default: by FILE's ending.",
)
@click.option(
    "-o", "--output", metavar="FILE", type=click.Path(path_type=Path, dir_okay=False), required=True
)
@click.option(
    "--max-bytes",
    type=click.IntRange(1, 2**40),
    metavar="N",
    help="Coarsen the C header's table until it fits. A look-ahead cannot be coarsened.",
)
def export(path: Path, state_dir: Path, form: str | None, output: Path, max_bytes: int | None) -> None:
    """Write the policy or the recording to a file. The daemon may be running."""
    form = form or FORMATS.get(output.suffix.lower())
    if form is None:
        raise ConfigError(f"{output}: give --format c, npz or csv.")
    if max_bytes and form != "c":
        raise ConfigError("--max-bytes is for --format c.")
    target = _target(output, path, state_dir)
    try:
        if form == "csv":
            rows = write_csv(state_dir, target)
            result, words = {"rows": rows}, f"{rows:,} rows"
        else:
            result, words = _export_policy(path, state_dir, form, target, max_bytes)
    except OSError as error:
        place = output if error.filename in (None, str(target)) else error.filename
        raise CqctlError(f"{place}: {error.strerror}.") from None
    show({"file": str(output), "format": form, **result}, f"Wrote {output}: {words}.")


def _target(output: Path, config: Path, state_dir: Path) -> Path:
    """The file to replace, which must be nothing that the rig needs."""
    target = output.resolve()
    if output.exists() and not output.is_file():
        raise ConfigError(f"{output} is no regular file. Give another -o FILE.")
    is_state = target.is_relative_to(state_dir.resolve()) and target.suffix not in (".h", ".csv")
    if target == config.resolve() or (is_state and target.exists()):
        raise ConfigError(f"{output} belongs to the rig, and is not overwritten. Give another -o FILE.")
    return target


def _export_policy(
    path: Path, state_dir: Path, form: str, target: Path, max_bytes: int | None
) -> tuple[dict[str, Any], str]:
    config = read_config(path, with_driver=False)
    found = find(config, state_dir)
    _warn_of_table(config, found)
    if form == "npz":
        result, words = _export_arrays(found, target)
    else:
        result, words = _export_header(path, config, found, target, max_bytes)
    return {"acting": found.acting, **result}, ", and ".join(words)


def _warn_of_table(config: Config, found: Found) -> None:
    if found.law and found.grid:
        log.warning(
            "The daemon runs the look-ahead, and so does cqctl_tick. The table (cqctl_policy, or q) is "
            "another policy, which has no memory and follows no parameter."
        )
    if found.grid and found.grid.has_paths and not found.law:
        log.warning(
            "Away from the goal, the daemon improves on this table with trajectories. They are not exported, "
            "and the table alone may miss a goal that is hard to enter. Try it before you rely on it."
        )
    for name in () if found.law else moving(config):
        if name in table_parameters(config):
            log.warning(
                "The table is for %s = %g, and does not follow it. To follow it, make the error a state.",
                name,
                found.parameters[name],
            )


def _export_arrays(found: Found, target: Path) -> tuple[dict[str, Any], list[str]]:
    q, words = regular(found.grid) if found.grid else None, ["the look-ahead's model"] if found.law else []
    with replacing(target) as file:
        write_npz(found, q, file)
    if q is None:
        return {}, words
    return {"nodes": q.shape[:-1]}, [*words, f"a table of {q.size:,} values"]


def _export_header(
    path: Path, config: Config, found: Found, target: Path, max_bytes: int | None
) -> tuple[dict[str, Any], list[str]]:
    law = LawCode(found.law) if found.law else None
    table = Table(found.grid, max_bytes) if found.grid else None
    if law and not table and max_bytes and law.size > max_bytes:
        raise ConfigError(f"--max-bytes: the look-ahead's tables take {law.size}, and cannot be coarsened.")
    text = header(config, law, table, found.parameters, units_in(path.read_text("utf-8-sig")))
    with replacing(target) as file:
        file.write(text.encode())
    result: dict[str, Any] = {"law_bytes": law.size} if law else {}
    words = [f"the look-ahead, with {law.size:,} bytes of tables"] if law else []
    if not table:
        return result, words
    if table.agreement < FAITHFUL:
        cause = (
            "its grid is another" if table.is_resampled else "a float cannot resolve a range so far from 0"
        )
        log.warning("This is not quite the learnt policy, since %s. Try it before you rely on it.", cause)
    result |= {"nodes": table.nodes, "table_bytes": table.size, "agreement": table.agreement}
    likeness = f"choose as {'Q' if law else 'the policy'} does at {table.agreement:.2%} of states"
    return result, [*words, f"{table.grid} in {table.size:,} bytes, which {likeness}"]
