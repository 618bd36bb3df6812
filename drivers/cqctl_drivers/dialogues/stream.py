"""A plant that sends samples unasked."""

import contextlib
from collections import deque
from time import monotonic

from cqctl.driver import Action, BadSample, Drop, Rig, Sample
from cqctl_drivers.codecs.codec import Decoder, Incomplete, Malformed
from cqctl_drivers.dialogues.dialogue import Script
from cqctl_drivers.dialogues.scripted import Scripted
from cqctl_drivers.links.link import OVERSIZED, Link

FIRST, LAST = 4, 64  # of a backlog, only the ends are parsed: a header, and the newest
FLOOD_TIME = 0.05  # s
ENDS = ("terminated", "truncated")


class Stream(Scripted):
    streams = True

    def __init__(
        self, link: Link, rig: Rig, timeout: float | None, script: Script, answered: bool, decoder: Decoder
    ) -> None:
        self._decoder = decoder
        self._samples: deque[Sample] = deque()
        self._action = rig.safe
        super().__init__(link, rig, timeout, script, answered)

    def restart(self) -> None:
        super().restart()
        self._samples.clear()

    def read(self, deadline: float) -> Sample | BadSample:
        if not self.greeted:
            self._greet(deadline)
        if self.wall:
            self._drain(deadline)
        while not self._samples:
            self._parse(self.link.receive(deadline))
            if not self._samples and monotonic() >= deadline:
                failure = self.failure()
                self.listening = failure.reason != Drop.SILENT  # in lockstep, a bad sample awaits its action
                return failure
        if not self.wall:
            return self.accept(self._samples.popleft())
        # The newest wins, but an episode's end must not be passed over.
        sample = next((s for s in self._samples if any(map(s.get, ENDS))), self._samples[-1])
        self._samples.clear()
        return self.accept(sample)

    def write(self, action: Action) -> None:
        self._action = action
        self.owed = min(self.owed, LAST)  # or acknowledgements that never came would excuse noise for ever
        super().write(action)

    def _greet(self, deadline: float) -> None:
        for message in self.link.greeting:
            with contextlib.suppress(Malformed):
                self._decoder.decode(message)  # it may be the header
        self.greeted = self.say(self.script.on_connect, deadline)

    def pause(self, until: float) -> None:
        """Acknowledgements are lost among the samples, so there is nothing to wait for."""

    def after_commands(self) -> None:
        """Their answers are no samples, and are skipped as such."""

    def _drain(self, deadline: float) -> None:
        messages = self.link.receive(0.0)
        if messages and self.link.flooded:
            # Full buffers hold the oldest input and refuse the newest, so listen on for a moment.
            until = min(deadline, monotonic() + min(FLOOD_TIME, self.rig.h / 10))
            while (more := self.link.receive(until)) and monotonic() < deadline:
                messages = self._trim(messages + more)
                if monotonic() >= until and not self.link.flooded:
                    break
        self._parse(self._trim(messages))

    def _trim(self, messages: list[bytes]) -> list[bytes]:
        if oversized := messages[FIRST:-LAST].count(OVERSIZED):
            self.discarded[Drop.OVERSIZED] += oversized
        del messages[FIRST:-LAST]
        return messages

    def _parse(self, messages: list[bytes]) -> None:
        for message in messages:
            if self.owed and self._echoes_action(message):
                self.owed -= 1
                continue
            try:
                self._samples.append(self._decoder.decode(message))
            except Malformed as error:
                if self.owed and message != OVERSIZED and not isinstance(error, Incomplete):
                    self.owed -= 1
                else:
                    self.reject_message(message, error)

    def _echoes_action(self, message: bytes) -> bool:
        """An acknowledgement that is a bare number looks like a sample of one field."""
        try:
            echo = float(message)
        except ValueError:
            return False
        return any(abs(echo - value) <= 0.005 for value in self._action.values())
