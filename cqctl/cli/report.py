"""`cqctl report`."""

from pathlib import Path

import click

from cqctl.cli.options import rig_options, show
from cqctl.config.reader import read_config


@click.command()
@rig_options
@click.option(
    "-o", "--output", type=click.Path(path_type=Path, dir_okay=False), help="Default: NAME-report.html, here."
)
def report(path: Path, state_dir: Path, output: Path | None) -> None:
    """Draw the checkpoint and all recorded runs, as one HTML file that needs nothing else."""
    config, output = read_config(path, with_driver=False), output or Path(f"{path.stem}-report.html")
    from cqctl.monitor.report import check_output, write_report  # Numba loads only once the config has passed

    check_output(output)
    summary = write_report(config, state_dir, path.stem, output)
    show(
        summary | {"report": str(output.absolute())},
        f"Wrote {output}, from {summary['ticks']:,} recorded ticks.",
    )
