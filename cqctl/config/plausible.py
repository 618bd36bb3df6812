"""How far a reading can leap and still be the plant's. The daemon and the C export share these bounds."""

import math
from dataclasses import dataclass

from cqctl.config.names import Names
from cqctl.config.schema import Config

LEAP = 10.0  # no plant gets this many times farther from the middle of its range in one tick
OVERLOAD = 1e30  # instruments say "overload" with numbers beyond this, such as SCPI's 9.9E37


@dataclass(frozen=True)
class Bounds:
    """In the signal's unit, but for the factor `leap`."""

    middle: float = 0.0
    reach: float = math.inf  # from the middle: a reading within it is never wild
    first_reach: float = math.inf  # the same for one that follows on from none
    largest: float = math.inf  # magnitude, before any wrap
    max_step: float = math.inf
    leap: float = LEAP


def bounds_of(config: Config, names: Names) -> dict[str, Bounds]:
    """For the signals that have any. A signal's own `valid` says better what is plausible."""
    feeding, found = set(names.ancestry(config.state)), {}
    for name, signal in names.signals.items():
        state, step = config.state.get(name), signal.max_step or math.inf
        if signal.valid or name not in feeding:
            bounds = Bounds(max_step=step)
        elif state is None or names.wrap(name):
            bounds = Bounds(largest=OVERLOAD, max_step=step)
        else:
            width = state.range[1] - state.range[0]
            middle = state.range[0] + width / 2
            # A rig may start far from a tight range: near zero, or a whole setpoint away.
            setpoints = (abs(config.parameters[it].first) for it in names.parameters_in([name]))
            size = max(width, abs(middle), *setpoints)
            bounds = Bounds(middle, LEAP * width, LEAP**2 * size, max_step=step)
        if bounds != Bounds():
            found[name] = bounds
    return found


def kin(names: Names, state: str) -> list[str]:
    """The signals that share a source with a state, and so are in doubt when it is wild."""
    sources, found = set(names.ancestry([state])), []
    for name in names.signals:
        if name in sources or any(source in found for source in names.sources(name)):
            found.append(name)
    return found
