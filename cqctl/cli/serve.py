"""`cqctl sim serve`."""

import gc
import signal
import sys
from collections.abc import Callable, Mapping
from pathlib import Path
from time import monotonic
from typing import Any

import click
from pydantic import ValidationError

from cqctl.cli.options import Command, by_name, json_option, numbers, points, show
from cqctl.config.messages import explain
from cqctl.errors import ConfigError
from cqctl.runtime.exits import exit_signals
from cqctl_drivers.links.zmq_security import is_local
from cqctl_sim.plants import PLANTS
from cqctl_sim.serve import ServedPlant
from cqctl_sim.serve_links import pty_server, take_a_processor, zmq_server
from cqctl_sim.settings import Imperfections, Setup
from cqctl_sim.simulation import simulate

EXIT_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)


def _exit(*_: object) -> None:
    for number in EXIT_SIGNALS:
        signal.signal(number, signal.SIG_IGN)  # a second one would break into the clearing up
    sys.exit(0)


def _by_name(ctx: click.Context, option: click.Parameter, pairs: tuple[str, ...]) -> Mapping[str, object]:
    advice = "write NAME=NUMBER, such as angle=0.01, or a list: denominator=2,1"
    return by_name(pairs, lambda text: numbers(text) if "," in text else float(text), advice)


def _steps(ctx: click.Context, option: click.Parameter, pairs: tuple[str, ...]) -> Mapping[str, object]:
    return by_name(pairs, points, "write NAME=SECONDS:VALUE,..., such as sp=0:30,60:45")


def _named(flag: str, text: str) -> Callable[[Command], Command]:
    return click.option(flag, multiple=True, metavar="NAME=VALUE", callback=_by_name, help=text)


def _scheduled(flag: str, text: str) -> Callable[[Command], Command]:
    return click.option(flag, multiple=True, metavar="NAME=SECONDS:VALUE,...", callback=_steps, help=text)


@click.group()
def sim() -> None:
    """Simulated rigs."""


@sim.command()
@click.argument("plant", type=click.Choice(list(PLANTS)))
@click.option("--zmq", "endpoint", metavar="ENDPOINT", help="Bind here; tcp://127.0.0.1:* picks a port.")
@click.option("--allow-insecure-bind", is_flag=True, help="Let ENDPOINT be beyond loopback.")
@click.option("--serial", is_flag=True, help="Listen on a new pseudo-terminal.")
@click.option("--link", type=click.Path(path_type=Path), help="With --serial: a stable path to it.")
@click.option("--lockstep", is_flag=True, help='Move only when stepped by a run with clock = "plant".')
@click.option("--seed", type=click.IntRange(min=0), default=0, help="Of the starts and the noise.")
@_named("--physics", "Change a physical parameter. Commas make a list: denominator=2,1.")
@_named("--start", "Start episodes with a field at this value.")
@_scheduled("--loads", "Add these steps to an action.")
@_scheduled("--changes", "Step a physical parameter.")
@_scheduled("--fields", "Send a further field, such as a setpoint.")
@_named("--noise", "The standard deviation of the noise on a field.")
@_named("--resolution", "Round a field to this step; angle=0.00153398 is a 4096-count encoder.")
@click.option("--delay", default=0.0, help="Seconds before an action takes effect.")
@click.option("--dead-zone", default=0.0, help="How much of an action's size is lost.")
@click.option("--saturation", type=float, help="The largest action that reaches the plant.")
@click.option("--dropped", default=0.0, help="The share of samples that are lost.")
@json_option
def serve(
    plant: str,
    endpoint: str | None,
    allow_insecure_bind: bool,
    serial: bool,
    link: Path | None,
    lockstep: bool,
    seed: int,
    **keys: Any,
) -> None:
    """Serve a plant over the native protocol until interrupted. It moves in real time, and actions expire."""
    if serial == (endpoint is not None) or (link and not serial):
        raise click.UsageError("Give either --zmq ENDPOINT, or --serial with or without --link.")
    if endpoint and endpoint.startswith("tcp://") and not (is_local(endpoint) or allow_insecure_bind):
        raise ConfigError(f"{endpoint} is open to the network. Use 127.0.0.1, or add --allow-insecure-bind.")
    imperfections = {key: keys.pop(key) for key in Imperfections.model_fields}
    try:
        setup = Setup.model_validate({"plant": plant, "imperfections": imperfections, **keys})
    except ValidationError as error:
        raise ConfigError("\n".join(explain(error, Setup))) from None

    for number in {*EXIT_SIGNALS} & {*exit_signals()}:
        signal.signal(number, _exit)
    simulation = simulate(setup, seed)
    gc.freeze()
    if not lockstep:
        take_a_processor()
    with pty_server(link) if endpoint is None else zmq_server(endpoint) as (place, run):
        show(
            {
                "plant": plant,
                "port" if serial else "endpoint": place,
                "fields": list(simulation.truth()),
                "actions": list(simulation.plant.safe),
            },
            f"Serving the {plant} on {place}",
        )
        run(ServedPlant(simulation, monotonic(), lockstep))
