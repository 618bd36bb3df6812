"""A second controller that rehearses the urgent half of a tick, so that the real one finds its code cached.

After a sleep or planning, that half takes two to seven times as long as when ticks follow each other.
"""

from cqctl.config.names import Names
from cqctl.config.parameters import held_still, moving
from cqctl.config.schema import Config, Episode, Limits
from cqctl.control.controller import Controller, NoOutputs
from cqctl.control.modes import Mode, ModeState

FROZEN = ModeState(Mode.FROZEN, Mode.FROZEN)


class CacheWarmer:
    """It has its own signals, guard and counts, and no driver. It only reads the policy and the sample."""

    def __init__(self, config: Config, real: Controller) -> None:
        # Without what would keep it from deciding at every rehearsal.
        plain = {"loop": config.loop.model_copy(update={"hold": 1}), "episode": Episode(), "limits": Limits()}
        still = held_still(config, config.parameters)  # the learner hears of changes from the real one alone
        self._own = Controller(
            still.model_copy(update=plain), real.agent, NoOutputs(), FROZEN, real.parameters
        )
        self._real, self._index = real, 0
        self._slots = [(field, real.signals.slots[f"field.{field}"]) for field in Names(config).fields]
        self._moving = [(self._own.signals.slots[name], real.signals.slots[name]) for name in moving(config)]

    def rehearse(self) -> None:
        """With the last sample, which brings the part of Q near the state into the cache too."""
        if self._real.bad:
            return
        own, values = self._own, self._real.signals.values
        for ours, theirs in self._moving:
            own.signals.values[ours] = values[theirs]
        own.act(self._index, {field: values[slot] for field, slot in self._slots})
        self._index += 1
        if own.mode_state.fault:  # a sample that repeats may look like a stuck sensor
            own.arm()
