"""What the loop process does between ticks: commands, signals, and watching the supervisor."""

import select
from dataclasses import asdict
from time import monotonic

from cqctl.control.counters import REASONS, Count
from cqctl.control.modes import Mode
from cqctl.driver import BadSample, Drop
from cqctl.errors import CqctlError
from cqctl.runtime.clock import LONGEST_REST
from cqctl.runtime.exits import ExitRequest
from cqctl.runtime.link import Link, Message
from cqctl.runtime.parts import Parts

ROUNDS = 0.02  # s between looks at the supervisor's pulse
QUIET_TIME = 60.0  # s between two reports of bad samples of one kind


class Finished(Exception):
    """A clean exit was asked for, or the supervisor has gone."""


class Attendant:
    def __init__(self, parts: Parts, link: Link) -> None:
        self._parts, self._link, self._controller = parts, link, parts.controller
        self._exit = ExitRequest()
        self._watched = [link.fileno(), self._exit.fileno()]
        self._controller.on_change = lambda standing: link.send("standing", **asdict(standing))
        self._in_lockstep = parts.config.loop.clock == "plant"
        self._next_round = 0.0
        self._quiet_until: dict[Drop, float] = {}
        self.is_paused = False  # the supervisor is copying the model

    def rest(self, timeout: float) -> None:
        """Raises Finished."""
        self._attend(timeout)
        # The plant waits too, so that a checkpoint changes nothing in a run on its clock.
        while self.is_paused and self._in_lockstep:
            self._attend(LONGEST_REST)

    def _attend(self, timeout: float) -> None:
        self._parts.loop_pulse.beat()
        if (now := monotonic()) >= self._next_round:
            self._next_round = now + ROUNDS
            self._make_round(now)
            timeout = max(0.0, timeout - (monotonic() - now))
        if ready := select.select(self._watched, (), (), timeout)[0]:
            for message in self._link.receive():
                self._obey(message)
            if self._link.is_closed or (self._exit.fileno() in ready and self._exit.take()):
                raise Finished

    def _make_round(self, now: float) -> None:
        self.report()
        hang = self._parts.timing.hang
        if self._parts.supervisor_pulse.silence(now) > hang:
            self.is_paused = False
            if self._controller.standing.mode is not Mode.FAULT:
                self._controller.fault(f"the supervisor hung for over limits.hang_time = {hang:g} s")

    def report(self) -> None:
        for reason, count in self._parts.driver.discarded.items():
            self._parts.counters.values[Count.DISCARDED + REASONS.index(reason)] = count

    def note(self, bad: BadSample) -> None:
        if (now := monotonic()) >= self._quiet_until.get(bad.reason, 0.0):
            self._quiet_until[bad.reason] = now + QUIET_TIME
            self._link.send("bad_sample", text=f"{bad}"[:1000])

    def _obey(self, message: Message) -> None:
        controller, refusal = self._controller, None
        match message["kind"]:
            case "exit":
                raise Finished
            case "stop":
                controller.stop()
            case "arm":
                try:
                    controller.arm()
                except CqctlError as error:
                    refusal = str(error)
            case "mode":
                controller.select(Mode(message["mode"]))
            case "set":
                controller.set_parameters(message["parameters"])
                self._link.send("parameters", values=controller.parameters)
            case "pause":
                self._parts.paused_counters[...] = self._parts.agent.arrays["counters"]
                self.is_paused = True
            case "resume":
                refusal = None if self.is_paused else "the pause was broken off"
                self.is_paused = False
        self._link.send("done", id=message["id"], refusal=refusal)
