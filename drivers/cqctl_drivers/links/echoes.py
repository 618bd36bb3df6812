"""Passing over a terminal's echo of our commands, and its prompt.

Some devices acknowledge a setting by repeating it, and others repeat it before they answer. Which kind this
is shows from what follows the echo.
"""

import re
from collections import deque

PROMPT = rb"(?:(?!\d)[\w@:~/.\[\]()-]{0,24}[>$#]{1,3}|[:*])"
BEFORE_ECHO = re.compile(rb"(?:\s*%b)*\s*" % PROMPT)
LEADING_PROMPT = re.compile(rb"(?:\s*%b(?:\s+|$))+|>+(?=[-+\d])" % PROMPT)
LETTER = re.compile(rb"[A-Za-z?]")
RECENT = 8  # commands whose echo may be on its way
SURE = 3  # answers behind an echo, after which an echo alone is no acknowledgement
LONGEST_PROMPT = 40  # bytes


class Echoes:
    def __init__(self, is_known: bool, may_acknowledge: bool, streams: bool) -> None:
        self.are_seen = self._is_known = is_known
        self.early = 0  # of the last lines sifted, so many came before the echo of the poll
        self._may_acknowledge, self._streams = may_acknowledge, streams
        self._acknowledges = may_acknowledge and not is_known  # a setting's echo is passed on as its answer
        self._sent: deque[tuple[bytes, bool]] = deque(maxlen=RECENT)
        self._awaits_poll = False
        self._follows_setting = False  # its echo was the last line
        self._answers = 0

    def note(self, command: bytes, is_poll: bool) -> None:
        """It is about to be sent."""
        if is_poll:
            self.are_seen &= self._is_known or not self._awaits_poll  # the echo may have been switched off
            self._awaits_poll, self._follows_setting = True, False
        # A number that comes back may be a reading.
        if (command := command.strip()) and (self.are_seen or LETTER.search(command)):
            self._sent.append((command, is_poll))
        elif is_poll:
            self._awaits_poll = False

    def sift(self, lines: list[bytes]) -> list[bytes]:
        kept: list[bytes] = []
        sent, self.early = list(self._sent), 0
        commands = tuple([command for command, _ in sent])
        for line in lines:
            if line.rstrip().endswith(commands) and (echo := self._match(line.rstrip())):
                if self._pass_over(echo[1]):
                    self.early = len(kept) if echo[1] else self.early
                    continue
                line = echo[0]
            elif self.are_seen or self._follows_setting:
                if not (line := line[prompt.end() :] if (prompt := LEADING_PROMPT.match(line)) else line):
                    continue
                if self._follows_setting and not (self._streams or self._awaits_poll):
                    self.note_answer()
                self._follows_setting = False
            kept.append(line)
        if self._awaits_poll and self.are_seen:
            self.early = len(kept)
        return kept

    def note_answer(self) -> None:
        """One has come behind the echo of a setting."""
        self._answers += 1
        self.are_seen, self._acknowledges = True, False

    def note_silence(self) -> None:
        """A setting has had no answer."""
        if self._follows_setting and self._may_acknowledge and self._answers < SURE:
            self._acknowledges = True

    def _match(self, line: bytes) -> tuple[bytes, bool] | None:
        for at, (command, is_poll) in enumerate(list(self._sent)):
            before = line.removesuffix(command)
            if before != line and len(before) <= LONGEST_PROMPT and BEFORE_ECHO.fullmatch(before):
                for _ in range(at + 1):
                    self._sent.popleft()
                return command, is_poll
        return None

    def _pass_over(self, is_poll: bool) -> bool:
        self._follows_setting = not is_poll
        if is_poll:
            self._acknowledges &= self.are_seen
            self.are_seen, self._awaits_poll = True, False
        elif not self._may_acknowledge:
            self.are_seen |= self._streams
        return is_poll or not self._acknowledges
