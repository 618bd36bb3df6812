"""`cqctl probe`."""

import contextlib
import signal
import threading
from collections.abc import Iterator
from dataclasses import asdict
from pathlib import Path
from typing import Any, NoReturn

import click

from cqctl.analysis.probe.guardian import Guardian
from cqctl.analysis.probe.listening import Exchange, Findings, Spread, Traffic, listen
from cqctl.analysis.probe.pulses import Pulses, send_pulses, values_to_try
from cqctl.analysis.probe.response import Response
from cqctl.cli.logs import printable
from cqctl.cli.options import FAULT_EXIT, NumberRange, rig_options, show, table
from cqctl.config.drivers import make_driver
from cqctl.config.parameters import moving, with_parameters
from cqctl.config.reader import read_config
from cqctl.config.schema import Config, Parameter
from cqctl.driver import BadSample
from cqctl.errors import CqctlError, describe
from cqctl.runtime.claims import claiming
from cqctl.runtime.control_socket import ControlServer, Ending
from cqctl.runtime.exits import exit_signals
from cqctl.runtime.statistics import finite
from cqctl.runtime.suspend import staying_awake
from cqctl.storage.latch import read_latch
from cqctl.storage.parameters import in_force
from cqctl.storage.state_dir import owning

DIRECTIONS = {1: "raises {}", -1: "lowers {}", 0: "moves {} either way, depending on the state"}
STOPS = {True: "the stop works", False: "THE STOP DOES NOT WORK", None: "the stop is unproven"}


@click.command()
@rig_options
@click.option("--pulse", is_flag=True, help="Also move the rig with each action, within its limits.")
@click.option("--yes", "-y", is_flag=True, help="Consent to that without being asked.")
@click.option(
    "--pulse-time",
    type=NumberRange(0, 3600, min_open=True),
    help="Seconds a pulse. Default: the larger of 0.2 s and 10h.",
)
def probe(path: Path, state_dir: Path, pulse: bool, yes: bool, pulse_time: float | None) -> None:
    """Show what the rig sends, its noise, and the shortest h that the link allows. No action is sent."""
    config = _as_set(read_config(path), state_dir)
    driver = make_driver(config, path.resolve().parent)
    seconds = pulse_time or max(0.2, 10 * config.loop.h)
    if pulse and not yes:
        click.confirm(_warning(config, seconds), abort=True, err=True)
    pulses, guardian, is_stopped = Pulses(), Guardian(driver, state_dir), True
    with _explained(), contextlib.ExitStack() as stack:
        if state_dir.is_dir():
            stack.enter_context(owning(state_dir, patience=0.0))
        claims = stack.enter_context(claiming(driver, path, patience=0.0))
        driver.attach()
        if pulse:
            stack.enter_context(guardian.watching())
            stack.enter_context(staying_awake(lambda: not driver.simulated, _interrupt))
        for number in exit_signals():
            signal.signal(number, signal.default_int_handler)
        ControlServer(None, claims).serve_in_background(_obey)
        stack.callback(driver.close)
        driver.open()
        findings = listen(config, driver)
        if not driver.passive:
            findings.notes.append("This rig answers only actions, so it was sent the safe one.")
        if pulse and findings.problems:
            findings.notes.append("No pulse was sent: mend the problems first.")
        elif pulse:
            pulses = send_pulses(config, driver, seconds, guardian.expect_within)
            is_stopped = guardian.attempt(driver.await_stop)
            guardian.dismiss()
    findings.problems += pulses.problems + ["The last stop may not have arrived: check the rig."] * (
        not is_stopped
    )
    show(_as_json(findings, pulses.responses), _as_text(config, findings, pulses.responses))
    click.get_current_context().exit(int(bool(findings.problems)) if is_stopped else FAULT_EXIT)


def _as_set(config: Config, state_dir: Path) -> Config:
    """A limit may read a parameter that `cqctl set` has changed."""
    values = in_force(config, read_latch(state_dir))
    still = values.keys() - moving(config)
    return with_parameters(config, {name: Parameter(value=values[name]) for name in still})


def _warning(config: Config, seconds: float) -> str:
    actions = "; ".join(
        f"{name} = {', '.join(f'{value:g}' for value in values_to_try(config, name))}"
        for name in config.action
    )
    limit = (
        f"It stops if {config.limits.trip}." if config.limits.trip else "There is no limits.trip to stop it."
    )
    return f"The rig will move, for {seconds:g} s with each of {actions}. {limit} Is it clear to move?"


@contextlib.contextmanager
def _explained() -> Iterator[None]:
    try:
        yield
    except Exception as error:  # a user's own driver may raise anything
        raise (error if isinstance(error, CqctlError) else CqctlError(describe(error))) from None


def _interrupt() -> None:
    signal.pthread_kill(threading.main_thread().ident or 0, signal.SIGINT)


def _obey(request: dict[str, Any]) -> NoReturn:
    """`cqctl stop` ends a probe, and sends its own stop once the rig is free."""
    if request["command"] != "stop":
        raise CqctlError("a probe has the rig.")
    _interrupt()
    raise Ending("the probe is ending.")


def _finite(values: dict[str, Any]) -> dict[str, Any]:
    return {name: finite(value) for name, value in values.items()}


def _traffic_json(*traffic: Traffic) -> dict[str, Any]:
    sent, received = b"".join(each.sent for each in traffic), b"".join(each.received for each in traffic)
    return {"sent": sent.decode("latin-1"), "received": received.decode("latin-1")}


def _as_json(findings: Findings, responses: dict[str, Response]) -> dict[str, Any]:
    return {
        "ok": not findings.problems,
        "exchanges": [
            _traffic_json(*exchange.traffic)
            | {"devices": {each.device: _traffic_json(each) for each in exchange.traffic}}
            | (
                {"bad": str(exchange.parsed)}
                if isinstance(exchange.parsed, BadSample)
                else {"parsed": _finite(dict(exchange.parsed))}
            )
            for exchange in findings.exchanges
        ],
        "fields": {name: _finite(asdict(spread)) for name, spread in findings.fields.items()},
        "signals": {name: _finite(asdict(spread)) for name, spread in findings.signals.items()},
        "dropped": findings.dropped,
        "interval_s" if findings.streams else "round_trip_s": findings.seconds,
        "shortest_h": findings.shortest_h,
        "actions": {name: asdict(response) for name, response in responses.items()},
        "notes": findings.notes,
        "problems": findings.problems,
    }


def _as_text(config: Config, findings: Findings, responses: dict[str, Response]) -> str:
    times = ", ".join(f"{name} {1000 * seconds:.3g} ms" for name, seconds in findings.seconds.items())
    rows = {f"field {name}": _spread_text(spread) for name, spread in findings.fields.items()}
    rows |= {
        f"signal {name}": _spread_text(spread)
        for name, spread in findings.signals.items()
        if name not in findings.fields or spread.last != findings.fields[name].last
    }
    rows["interval" if findings.streams else "round trip"] = times
    rows["shortest h"] = f"{findings.shortest_h:g} s (loop.h = {config.loop.h:g})"
    rows |= {f"action {name}": _response_text(config, name, each) for name, each in responses.items()}
    verdict = [f"Problem: {problem}" for problem in findings.problems] or ["No problem found."]
    lines = [
        *(line for exchange in findings.exchanges for line in _exchange_lines(exchange)),
        "",
        *table(rows).split("\n"),
        "",
        *findings.notes,
        *verdict,
    ]
    return "\n".join(map(printable, lines))


def _exchange_lines(exchange: Exchange) -> list[str]:
    parsed = exchange.parsed
    meaning = (
        str(parsed) if isinstance(parsed, BadSample) else " ".join(f"{n}={v:g}" for n, v in parsed.items())
    )
    lines = [
        f"{each.device}: " * (len(exchange.traffic) > 1) + _traffic_text(each)
        for each in exchange.traffic
        if each.sent or each.received
    ]
    return [*lines[:-1], f"{lines[-1]}  ->  {meaning}"] if lines else [meaning]


def _traffic_text(traffic: Traffic) -> str:
    parts = {"sent": traffic.sent, "got": traffic.received[-120:]}
    return "  ".join(
        f"{verb} {data.hex(' ') if traffic.is_binary else repr(data)}" for verb, data in parts.items() if data
    )


def _spread_text(spread: Spread) -> str:
    change = (
        "never changed" if spread.step is None else f"noise {spread.noise:.2g}, least step {spread.step:.3g}"
    )
    return f"{spread.last:<12g}{change}"


def _response_text(config: Config, name: str, response: Response) -> str:
    if response.delay is None:
        return "no response"
    parts = [DIRECTIONS[sign].format(state) for state, sign in response.directions.items()]
    if response.dead_zone is not None:
        dead = ", ".join(f"{value:g}" for value in response.dead_zone)
        parts.append(f"dead zone: {dead} did nothing" if dead else "no dead zone")
    lags = any(each.derivative_of for each in config.signal.values())  # a derived speed may add a tick
    differs = abs(response.delay - config.action[name].delay) > (0.5 + lags) * config.loop.h
    parts.append(f"delay {response.delay:g} s" + differs * f" (action.{name}.delay differs)")
    parts.append(STOPS[response.stops])
    return "; ".join(parts)
