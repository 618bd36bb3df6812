"""A driver made of a link and a dialogue."""

from time import monotonic
from typing import TypeVar

from cqctl.driver import Action, BadSample, Driver, Drop, Rig, Sample
from cqctl.errors import DriverError
from cqctl_drivers.dialogues.dialogue import Dialogue
from cqctl_drivers.links.link import Interrupted
from cqctl_drivers.settings import LinkSettings

SettingsT = TypeVar("SettingsT", bound=LinkSettings)

# The last chance to stop the plant may have to wait for it to connect. libzmq retries every 0.1 to 0.2 s.
RESCUE_TIME = 0.3  # s


class LinkDriver(Driver[SettingsT]):
    def __init__(self, settings: SettingsT, rig: Rig, dialogue: Dialogue) -> None:
        super().__init__(settings, rig)
        self.dialogue = dialogue
        self.link = dialogue.link
        self.discarded = dialogue.discarded
        self.passive = dialogue.passive
        self._has_read = False
        self._started = self._stopped = False
        self._stop_owed = False  # the plant may not have heard the stop, so it is repeated when it is back
        self._stop_unsent = False

    def attach(self) -> None:
        self.link.attach()

    def open(self) -> None:
        self.link.open()
        self.dialogue.restart()

    def start(self) -> None:
        self._started, self._stopped, self._stop_owed = True, False, False
        self.dialogue.start()

    def read(self, deadline: float) -> Sample | BadSample:
        if not self._has_read:
            self._has_read = True
            self.link.share_priority()
        try:
            return self.dialogue.read(deadline)
        except Interrupted as interruption:
            self.dialogue.restart()
            self._stop_owed, bad = self._stopped, interruption.sample
            if bad.reason is Drop.RESTARTED and self._started and self.dialogue.needs_enabling:
                return BadSample(Drop.DISCONNECTED, f"{bad.detail} It needs driver.on_start again.")
            return bad

    def write(self, action: Action) -> None:
        if self._stop_owed and self.dialogue.listening:
            self.make_safe()
        else:
            self.dialogue.write(action)

    def make_safe(self) -> None:
        if self._has_read:
            listening = self.dialogue.listening
            self._started, self._stopped = False, True
            self._stop_unsent = not self.dialogue.make_safe(0.0)
            self._stop_owed = self._stop_unsent or not listening
        elif not self.dialogue.make_safe(monotonic() + RESCUE_TIME):
            raise DriverError(f"{self.link.name}: the safe action could not be delivered. {self.link.hint()}")

    def reset(self) -> bool:
        return self.dialogue.reset()

    def close(self) -> None:
        if self._stopped and self._stop_unsent:
            self.dialogue.make_safe(monotonic() + RESCUE_TIME)
        if self._has_read:
            self.dialogue.finish()
        self.link.close()
