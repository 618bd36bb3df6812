"""The commands of a plant that speaks its own dialect, and the count of answers that it owes."""

import math
from abc import abstractmethod
from time import monotonic

from cqctl.driver import Action, BadSample, Drop, Rig, Sample
from cqctl_drivers.codecs.codec import Decoder, Malformed
from cqctl_drivers.dialogues.acks import Acks, reports_error
from cqctl_drivers.dialogues.dialogue import Checking, Dialogue, Script
from cqctl_drivers.dialogues.repeats import Repeats
from cqctl_drivers.dialogues.stop_check import StopCheck
from cqctl_drivers.links.link import Interrupted, Link, excerpt

ACK_TIME = 0.05  # s that `start` and `make_safe` may wait for acknowledgements, each time


class Scripted(Dialogue):
    polls = 0  # a tick

    def __init__(self, link: Link, rig: Rig, timeout: float | None, script: Script, answered: bool) -> None:
        super().__init__(link, rig, timeout)
        self.script = script
        self.answered = answered  # each command gets one message back
        self.stop_messages = script.action(rig.safe) + script.on_stop
        self.acks = Acks(len(script.action(rig.safe)), script.is_ack)
        self.repeats = Repeats(script.resend)
        self.last_action: list[bytes] = []
        self._room = self._room_a_tick()  # commands that the gap still lets out in this tick
        self._is_crowded = False  # this tick began within the gap
        self.error = b""  # the last message, other than an acknowledgement, that reported one
        self.may_fall_silent = False  # it speaks only while enabled, and did so up to the stop
        self._speaks_only_enabled = self._is_enabled = False
        self._stop_answered_at = 0
        self.restart()

    @property
    def needs_enabling(self) -> bool:
        return bool(self.script.on_start)

    def restart(self) -> None:
        super().restart()
        self.owed = 0
        self.acks.forget()
        self.active_at = 0.0  # when the plant last spoke, or came to owe an answer
        self.greeted = False
        self.repeats.forget()
        self._enabling: list[bytes] = []  # what the gap has left over of `on_start`

    def read_paced(self, deadline: float) -> Sample | BadSample:
        self._is_crowded = self.wall and self.link.free_in() > 0
        sample = self.read(deadline)
        self._room = self._room_a_tick()
        self._enable()
        return sample

    def write(self, action: Action) -> None:
        if not (self.listening or action == self.rig.safe):
            return
        commands = self.script.action(action)
        if self._enabling or self._room < len(commands) or self._is_needless(commands):
            return
        if withdrawn := self.link.withdraw(self.last_action):  # the newest wins
            self.owed = max(0, self.owed - withdrawn * self.answered)
            self.acks.forget()
        if self.say(commands):
            self.last_action = commands
            self.repeats.note(commands)
            if self.answered:
                self.acks.expect()

    def refusal(self) -> BadSample | None:
        if words := self.acks.refusal():
            self.repeats.forget()
            return BadSample(
                Drop.REFUSED, f"{self.link.name}: the action was answered with {excerpt(words)}."
            )
        if self.last_action and self.wall and self.link.holds(self.last_action):
            why = self.link.obstacle() or "It changes faster than driver.gap allows; raise loop.h."
            return BadSample(Drop.REFUSED, f"{self.link.name}: the action has not gone out. {why}")
        return None

    def failure(self) -> BadSample:
        self.repeats.forget()
        return super().failure()

    def note_silence(self) -> None:
        """An answer to a command is given up for lost."""
        self.repeats.forget()
        if self.link.echoes:
            self.link.echoes.note_silence()

    def accepts(self, answer: bytes) -> bool | None:
        """As `Acks.judge`."""
        return self.acks.judge(answer)

    def reject_message(self, message: bytes, error: Malformed, decoder: Decoder | None = None) -> None:
        super().reject_message(message, error, decoder)
        if reports_error(message):
            self.error = message

    def check_stop(self) -> Checking:
        return StopCheck(self).run(self._stop_answered_at)

    def make_safe(self, deadline: float) -> bool:
        self._stop_answered_at = self.link.received + self.owed + len(self.stop_messages)
        self.acks.forget()
        self.repeats.forget()
        self._enabling, self.last_action = [], []
        if self._is_enabled:
            self._is_enabled, self.may_fall_silent = False, self._speaks_only_enabled and self.listening
        sent = self._say_urgently(self.script.action(self.rig.safe), deadline)
        if self.script.on_stop:
            self.pause()
            sent &= self._say_urgently(self.script.on_stop, deadline)
            self.after_commands()
        return sent

    def start(self) -> None:
        self.repeats.forget()
        self.link.release()
        if self.script.on_start:
            self._speaks_only_enabled |= not self._has_spoken
            self._is_enabled, self._enabling = True, list(self.script.on_start)
            self._enable()

    def reset(self) -> bool:
        if self.script.on_reset:
            self.repeats.forget()
        self.say(self.script.on_reset)
        return bool(self.script.on_reset)

    def say(self, commands: list[bytes], deadline: float = 0.0) -> bool:
        for command in commands:
            delay = self.link.free_in() if self.link.is_paced else 0.0
            if not self.link.send(command, deadline):
                return False
            self.expect(self.answered, delay)
        return True

    def say_unjudged(self, commands: list[bytes], deadline: float = 0.0) -> bool:
        """Commands whose answers need not be like an action's."""
        if commands:
            self.acks.excuse(len(commands))
        return self.say(commands, deadline)

    def expect(self, answers: int, delay: float = 0.0) -> None:
        if answers and (delay or not self.owed):
            self.active_at = monotonic() + delay
        self.owed += answers

    def pause(self) -> None:
        """Let a device with a small buffer catch up, where its answers show that."""
        until = monotonic() + ACK_TIME
        try:
            while self.owed and monotonic() < until:
                self.absorb(self.link.receive(until))
        except Interrupted as interruption:
            self.interruption = interruption

    def after_commands(self) -> None:
        """Commands other than the action have gone out, and nobody knows what they answer."""
        self.pause()
        self.lose_count()

    @abstractmethod
    def absorb(self, messages: list[bytes]) -> list[bytes]:
        """Take messages that came outside a read. Returns those that may answer a command."""

    @abstractmethod
    def prompt(self, deadline: float) -> None:
        """Give the plant a chance to show that it lives."""

    def lose_count(self) -> None:
        """Of the answers that are owed."""
        self.owed = 0
        self.acks.forget()

    def _room_a_tick(self) -> float:
        if not (self.link.gap and self.wall):
            return math.inf
        return max(
            1, len(self.script.action(self.rig.safe)), (self.rig.h + 1e-9) // self.link.gap - self.polls
        )

    def _enable(self) -> None:
        """As much of `on_start` as leaves the next poll on time. The action waits for the rest."""
        if count := int(min(self._room, len(self._enabling))):
            self.say_unjudged(self._enabling[:count])
            self._enabling, self._room = self._enabling[count:], self._room - count
            if self.link.gap:
                self.lose_count()
            else:
                self.after_commands()

    def _is_needless(self, commands: list[bytes]) -> bool:
        if self.repeats.period and self.acks.is_due and not self.link.holds(self.last_action):
            self.acks.forget()  # the device may not have the last one
            return False
        return (self._is_crowded and commands == self.repeats.last) or self.repeats.is_needless(commands)

    def _say_urgently(self, commands: list[bytes], deadline: float) -> bool:
        sent = [self.link.send_urgently(command, deadline) for command in commands]
        self.expect(self.answered * sum(sent))
        return all(sent)
