"""The limit of a real rig whose config gives no `trip`."""

from cqctl.config.goals import MARGIN
from cqctl.config.schema import Config
from cqctl.control.modes import Fault
from cqctl.control.signals import Signals


class Envelope:
    """Each state's range, stretched to where control began, and then by half of that on either side."""

    def __init__(self, config: Config, signals: Signals) -> None:
        self._values = signals.values
        self._states = {
            signals.slots[name]: (name, s.range) for name, s in config.state.items() if not s.periodic
        }
        self._bounds: list[tuple[int, float, float]] | None = None
        self._is_crossed = False

    def restart(self) -> None:
        """The rig is not where control took it, so the next sample is a start."""
        if not self.breach():
            self._bounds, self._is_crossed = None, False

    def check(self) -> None:
        """After a good sample, in a driving mode. Raises Fault."""
        values = self._values
        if self._bounds is None:
            self._bounds = []
            for slot, (_, (low, high)) in self._states.items():
                least, most = min(low, values[slot]), max(high, values[slot])
                self._bounds.append((slot, least - MARGIN * (most - least), most + MARGIN * (most - least)))
        for slot, low, high in self._bounds:
            if not low <= values[slot] <= high:
                self._is_crossed = True
                raise Fault(self.breach())

    def breach(self) -> str | None:
        """While the rig is still past the bounds that stopped it. They must not move out with each `arm`."""
        for slot, low, high in (self._is_crossed and self._bounds) or ():
            if not low <= (value := self._values[slot]) <= high:
                name, span = self._states[slot]
                return (
                    f"{name} = {value:.6g} is far outside state.{name}.range = {span}. With no limits.trip "
                    f"it must stay within [{low:.6g}, {high:.6g}]; give a trip to set the limit yourself"
                )
        return None
