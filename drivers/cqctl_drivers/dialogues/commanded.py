"""A device that only takes commands, such as a supply beside a meter. Its samples are empty."""

from time import monotonic

from cqctl.driver import BadSample, Drop, Rig, Sample
from cqctl_drivers.dialogues.acks import reports_error
from cqctl_drivers.dialogues.dialogue import Script
from cqctl_drivers.dialogues.scripted import Scripted
from cqctl_drivers.links.link import Link, excerpt


class Commanded(Scripted):
    converses = False
    is_mute = True

    def __init__(self, link: Link, rig: Rig, timeout: float | None, script: Script, answered: bool) -> None:
        super().__init__(link, rig, timeout, script, answered)
        self._objection = b""

    def read(self, deadline: float) -> Sample | BadSample:
        self.absorb(self.link.receive(0.0))
        if not self.link.holds(self.last_action) and not self.link.is_held() and self.link.obstacle(deadline):
            return self.failure()
        if not self.greeted:
            self.greeted = self.say_unjudged(self.script.on_connect, deadline)
        while not self.wall and self.link.holds(self.last_action):
            if monotonic() >= deadline:
                return self.pending()
            self.absorb(self.link.receive(min(deadline, monotonic() + self.link.free_in())))
        if self.link.holds(self.last_action) or self._is_acknowledged(deadline):
            return self.accept({})
        if monotonic() >= self.active_at + self.patience:
            self.note_silence()
            self.lose_count()
        elif not self.wall:
            return self.pending()
        # It speaks only when it is sent an action, so those go on.
        self.repeats.forget()
        return BadSample(
            Drop.SILENT if self.wall else Drop.REFUSED,
            f'{self.link.name}: the action got no answer. If the device gives none, set reply = "none".',
        )

    def refusal(self) -> BadSample | None:
        words, self._objection = self._objection, b""
        if (refusal := super().refusal()) or not words:
            return refusal
        self.repeats.forget()
        return BadSample(Drop.REFUSED, f"{self.link.name}: the device said {excerpt(words)}.")

    def absorb(self, messages: list[bytes]) -> list[bytes]:
        for message in messages:
            self.acks.hear(message)
            if reports_error(message) and not self.acks.judge(message):
                self.error = self._objection = message
        if messages:
            self.owed, self.active_at = max(0, self.owed - len(messages)), max(self.active_at, monotonic())
        return messages

    def prompt(self, deadline: float) -> None:
        """There is nothing to ask it."""

    def _is_acknowledged(self, deadline: float) -> bool:
        while self.acks.is_due and not self.acks.is_refused:
            until = min(deadline, self.active_at + self.patience)
            if not self.absorb(self.link.receive(until)) or monotonic() >= deadline:
                break
        return not self.acks.is_due or self.acks.has_other_answer
