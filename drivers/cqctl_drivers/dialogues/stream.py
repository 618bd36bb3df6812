"""A plant that sends samples unasked."""

import contextlib
import math
import re
from collections import deque
from time import monotonic

from cqctl.driver import Action, BadSample, Drop, Rig, Sample
from cqctl_drivers.codecs.codec import Decoder, Incomplete, Malformed
from cqctl_drivers.dialogues.acks import PLAIN
from cqctl_drivers.dialogues.dialogue import Script
from cqctl_drivers.dialogues.scripted import Scripted
from cqctl_drivers.links.link import OVERSIZED, Link

FIRST, LAST = 4, 64  # of a backlog, only these are parsed, unless it may hold an episode's end
FLOOD_TIME = 0.05  # s
CONNECT_TIME = 1.0  # s that samples wait for the way for actions to open; mode observe does without
ECHOES = 4  # recent actions whose acknowledgements may be on their way
ECHO_ERROR = 0.0051  # an Arduino prints two decimals
ENDS = ("terminated", "truncated")
NUMBER = re.compile(rb"-?\d+\.?\d*")


class Stream(Scripted):
    streams = True
    converses = False

    def __init__(
        self, link: Link, rig: Rig, timeout: float | None, script: Script, answered: bool, decoder: Decoder
    ) -> None:
        self._decoder = decoder
        self._samples: deque[Sample] = deque()
        self._sent: deque[Action] = deque([rig.safe], ECHOES)
        self._has_lost_action = False
        self._previous = self._last_sample = b""  # messages
        super().__init__(link, rig, timeout, script, answered)

    def restart(self) -> None:
        super().restart()
        self._samples.clear()
        self._wary_until = math.inf  # until then, the way for actions must be seen to be open

    def read(self, deadline: float) -> Sample | BadSample:
        if self._wary_until and self._is_cut_off(deadline):
            return self.failure()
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
        self._sent.append(action)
        self.owed = min(self.owed, LAST)  # or acknowledgements that never came would excuse noise for ever
        super().write(action)

    def say(self, commands: list[bytes], deadline: float = 0.0) -> bool:
        if not (sent := super().say(commands, deadline)):
            self._wary_until, self._has_lost_action = math.inf, True
        return sent

    def make_safe(self, deadline: float) -> bool:
        self._sent.append(self.rig.safe)
        return super().make_safe(deadline)

    def pause(self) -> None:
        """Acknowledgements are lost among the samples, so there is nothing to wait for."""

    def after_commands(self) -> None:
        """Their answers are no samples, and are skipped as such."""

    def absorb(self, messages: list[bytes]) -> list[bytes]:
        return self._parse(messages)

    def prompt(self, deadline: float) -> None:
        if not self.greeted:
            self._greet(deadline)
        self._parse(self.link.receive(0.0))

    def _is_cut_off(self, deadline: float) -> bool:
        """Samples may go on coming while our actions are lost, and would then teach that these do nothing."""
        if monotonic() >= self._wary_until or not self.link.obstacle(deadline):
            self._wary_until = 0.0
            return False
        if not self._samples:
            self._parse(self.link.receive(0.0))
        if self._samples and not self._has_lost_action:
            self._wary_until = min(self._wary_until, monotonic() + CONNECT_TIME)
        if self.wall:
            self._samples.clear()
        return True

    def _greet(self, deadline: float) -> None:
        for message in self.link.greeting:
            with contextlib.suppress(Malformed):
                self._decoder.decode(message)  # it may be the header
        self.greeted = self.say_unjudged(self.script.on_connect, deadline)

    def _drain(self, deadline: float) -> None:
        """Behind a full buffer, and behind what the plant queued before we came, newer input is waiting."""
        is_first = not self._has_spoken
        messages = self.link.receive(deadline if is_first else 0.0)
        if messages and (self.link.flooded or is_first):
            until = min(
                deadline, monotonic() + (FLOOD_TIME if is_first else min(FLOOD_TIME, self.rig.h / 10))
            )
            while monotonic() < (deadline if self.link.flooded else until):
                messages = self._trim(messages + self.link.receive(until))
        self._parse(self._trim(messages))

    def _trim(self, messages: list[bytes]) -> list[bytes]:
        if len(messages) <= FIRST + LAST:
            return messages
        middle = messages[FIRST:-LAST]
        names = b" ".join([*middle, *map(str.encode, self._decoder.fields)])
        if any(end.encode() in names for end in ENDS):
            self._parse(messages[:-LAST])
            return messages[-LAST:]
        if oversized := middle.count(OVERSIZED):
            self.discarded[Drop.OVERSIZED] += oversized
        return messages[:FIRST] + messages[-LAST:]

    def _parse(self, messages: list[bytes]) -> list[bytes]:
        """Returns the answers to commands."""
        answers = []
        for message in messages:
            if self._previous in self.last_action and not self.owed:
                self._look_behind_echo(message)
            self._previous = message
            if self.owed and self._is_acknowledgement(message):
                self.owed -= 1
                self.acks.hear(message)
                answers.append(message)
                continue
            try:
                self._samples.append(self._decoder.decode(message))
                self._last_sample = message
            except Malformed as error:
                may_answer = message != OVERSIZED and not isinstance(error, Incomplete)
                if may_answer:
                    self.acks.hear(message)
                    answers.append(message)
                if self.owed and may_answer:
                    self.owed -= 1
                else:
                    self.reject_message(message, error, self._decoder)
        return answers

    def _look_behind_echo(self, message: bytes) -> None:
        """The echo was taken for the acknowledgement, but that may only follow it."""
        is_confirmation = message != self._last_sample and self._echoes_action(message)
        if self.answered and self.link.echoes and (is_confirmation or PLAIN.fullmatch(message)):
            self.link.echoes.note_answer()
            self.owed = 1

    def _is_acknowledgement(self, message: bytes) -> bool:
        is_ack = self.script.is_ack
        return bool(is_ack and self.script.ack_is_worded and is_ack(message)) or self._echoes_action(message)

    def _echoes_action(self, message: bytes) -> bool:
        """An acknowledgement that is a bare number looks like a sample of one field."""
        try:
            echo = float(message)
        except ValueError:
            return False
        for action in list(self._sent)[-self.owed :]:
            shown = [float(number) for number in NUMBER.findall(b" ".join(self.script.action(action)))]
            for value in action.values():
                rounded = min(shown, key=lambda number: abs(number - value), default=value)
                if abs(echo - rounded) <= ECHO_ERROR:
                    return True
        return False
