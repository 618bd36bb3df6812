"""What is legal in a config but seldom meant."""

import difflib
import string
from collections.abc import Iterator

from cqctl.config.names import Names, expressions
from cqctl.config.problem import method_of, problem_of
from cqctl.config.schema import Config
from cqctl.formulas import syntax
from cqctl.learning import scope

ALIKE = 0.8  # difflib's ratio, from which a name looks like a slip for another
NO_TRIP = (
    "limits.trip is not set, so the rig is stopped only when a state is far outside its range: by half its "
    "width, or more after a start outside it. Give the hard limits."
)


def warnings_for(config: Config, simulated: bool) -> Iterator[str]:
    h = config.loop.h
    if not simulated and config.limits.trip is None:
        yield NO_TRIP
    if config.objective.rho * h * config.loop.hold > 1:
        yield "objective.rho is so high that the policy looks less than one decision ahead. It is in 1/s."
    if config.limits.blind_time is not None and config.limits.blind_time <= h:
        yield "limits.blind_time is no longer than h, so a single bad sample is a fault."
    looks_ahead = scope.may_look_ahead(problem_of(config), method_of(config))
    for name, action in config.action.items():
        if action.delay > (1 / config.objective.rho if looks_ahead else 20 * h):
            yield f"action.{name}.delay is {action.delay / h:.0f} ticks. It is in seconds."
        if action.values and len(action.values) == 1 and len(config.action) == 1:
            yield f"action.{name}.values has one value, so there is nothing to choose."
    yield from misspellings(config)


def misspellings(config: Config) -> Iterator[str]:
    """Any unknown name is legal, as a field. A [signal] table says that it is meant."""
    names, declared = Names(config), [*config.state, *config.signal, *config.parameters, *config.action]
    texts = expressions(config) | {
        f"signal.{name}": text
        for name, signal in config.signal.items()
        if (text := signal.expr or signal.derivative_of)
    }
    unknown = {name: key for key, text in reversed(texts.items()) for name in names.signals_in(text)}
    unknown.pop("cost", None)  # the plant's own, however like a signal `cos` it looks
    for key, text in texts.items():
        if "e" in syntax.names(text) and "e" not in declared:
            yield f"{key} reads e as 2.718. If it is the plant's field, add [signal.e]; otherwise use exp()."
    for name, key in unknown.items():
        close = difflib.get_close_matches(name, declared, n=1, cutoff=ALIKE)
        # angle2 beside angle1, or beside angle, is another sensor.
        if close and close[0].rstrip(string.digits) != name.rstrip(string.digits):
            yield f"{key} reads {name}, which is taken for a field of the plant. Did you mean {close[0]}?"
