"""The options that switch the live page on."""

import functools
from typing import Any

import click

from cqctl.cli.options import Command

PORT = 8750


def web_options(command: Command) -> Command:
    """Adds --web and --web-port. The command gets `port`, which is None without them."""

    @click.option(
        "--web", is_flag=True, help=f"Serve the live page and /metrics at http://127.0.0.1:{PORT}/."
    )
    @click.option(
        "--web-port",
        type=click.IntRange(0, 65535),
        metavar="PORT",
        help="The same, on this port. 0: any free one.",
    )
    @functools.wraps(command)
    def with_port(web: bool, web_port: int | None, **arguments: Any) -> None:
        command(port=PORT if web and web_port is None else web_port, **arguments)

    return with_port
