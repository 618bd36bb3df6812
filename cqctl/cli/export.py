"""`cqctl export`."""

import logging
from pathlib import Path
from typing import Any

import click

from cqctl.analysis.export.arrays import write_npz
from cqctl.analysis.export.header import header, units_in
from cqctl.analysis.export.recording import write_csv
from cqctl.analysis.export.signals import table_parameters
from cqctl.analysis.export.table import Table, regular
from cqctl.analysis.learnt import learnt, replanned
from cqctl.cli.options import rig_options, show
from cqctl.config.parameters import moving
from cqctl.config.reader import read_config
from cqctl.errors import ConfigError, CqctlError
from cqctl.storage.files import replacing
from cqctl.storage.resume import policy_of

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
    help="Coarsen the C header's table until it fits.",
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
        raise CqctlError(f"{output}: {error.strerror}.") from None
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
    checkpoint, parameters = learnt(config, state_dir)
    agent = replanned(config, checkpoint, parameters)
    policy = agent.live_policy if agent else policy_of(checkpoint)
    for name in moving(config):
        if name in table_parameters(config):
            log.warning(
                "The table is for %s = %g, and does not follow it. To follow it, make the error a state.",
                name,
                parameters[name],
            )
    if form == "npz":
        q = regular(policy)
        with replacing(target) as file:
            write_npz(policy, q, file)
        return {"nodes": q.shape[:-1]}, f"a table of {q.size:,} values"
    table = Table(policy, max_bytes)
    text = header(config, table, parameters, units_in(path.read_text("utf-8-sig")))
    with replacing(target) as file:
        file.write(text.encode())
    if table.agreement < FAITHFUL:
        cause = (
            "its grid is another" if table.is_resampled else "a float cannot resolve a range so far from 0"
        )
        log.warning("This is not quite the learnt policy, since %s. Try it before you rely on it.", cause)
    size, grid = table.size, table.grid
    return (
        {"nodes": table.nodes, "table_bytes": size, "agreement": table.agreement},
        f"{grid} in {size:,} bytes, which choose as the policy does at {table.agreement:.2%} of states",
    )
