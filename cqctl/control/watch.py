"""The controller's watch on the plant, beside the law's own: what it makes the actions do, and what waits."""

import math
from collections.abc import Iterator
from typing import Any

from cqctl.config.schema import Config
from cqctl.control.answering import Efforts, Trouble, may_creep
from cqctl.control.outlook import Outlook
from cqctl.learning.agent import Agent
from cqctl.learning.arrays import Floats
from cqctl.learning.slices import PAUSE

LOOKS = 10  # at Q's value, in the patience
MOST_LOOKS = 100  # that trouble is traced back for


class Watch:
    def __init__(self, config: Config, agent: Agent, state: Floats, action: Floats) -> None:
        self._agent, self._state, self._h = agent, state, config.loop.h
        self.efforts = efforts = Efforts(config, state, action)
        self.is_on, self.overrule = efforts.is_on, efforts.overrule
        self.cut, self.skip = efforts.cut, efforts.skip
        self._outlook = Outlook(agent.live_policy, tuple(action.safe for action in config.action.values()))
        self.look_every = self._until_look = efforts.patience / LOOKS  # ticks
        self._explores = config.learning.planning and config.exploration.jump_rate != 0
        self._plans: Any = agent.memory["plans"]["count"].data
        self._is_inert: Any = agent.memory["accuracy"]["is_inert"].data
        self._may_creep = may_creep(config)
        self._studied = 0  # the plan
        self._work: Iterator[int] = iter(())

    def begin(self) -> None:
        """With what a checkpoint has given."""
        self._studied = self._plans[0]
        for _ in self._study():
            pass

    def plan(self) -> int:
        """One time slice, as `Agent.plan`."""
        if self._plans[0] != self._studied:
            self._studied, self._work = self._plans[0], self._study()
        return next(self._work, 0)

    def _study(self) -> Iterator[int]:
        if self.is_on and self._plans[0]:
            self._outlook.survey()
            yield PAUSE
            yield from self.efforts.learn(self._agent.samples)
            yield PAUSE  # a replay repeats only the calls that count

    def holds_back(self) -> bool:
        """While the rig is under suspicion, its samples wait, and the plan that is trying it stays."""
        return self.efforts.is_suspect and self._agent.acting == "grid" and not self.knows_no_effect()

    def knows_no_effect(self) -> bool:
        return bool(self._is_inert[0] or not self._plans[0])

    def insist(self, wanted: tuple[float, ...], is_lost: bool) -> tuple[float, ...]:
        """Once the states are at rest, only an effort can show whether the plant answers.

        It is made if Q has pushed to get out of a poor place, or if one that knows of no effect `is_lost`.
        """
        if any(self._outlook.pushed):
            return self.efforts.insist(wanted, self._outlook.pushed)
        return (
            self.efforts.insist(wanted, None) if is_lost and self._explores and len(wanted) == 1 else wanted
        )

    def follow(
        self, action: tuple[float, ...], ticks: float, is_of_q: bool, must_look: bool = False
    ) -> Trouble | None:
        """After a good sample."""
        self._until_look -= math.inf if must_look else ticks
        if self._until_look <= 0:
            self._until_look = self.look_every
            self.efforts.may_creep[0] = self._may_creep and not is_of_q  # Q has no integral
            if is_of_q:
                self._outlook.look(self._state, action)
            else:
                self._outlook.forget()
        if not (verdict := self.efforts.follow(ticks)):
            return None
        cause, seconds = self.efforts.trouble(verdict)
        poor_for = min(self._outlook.poor_for, MOST_LOOKS) * math.ceil(self.look_every) * self._h
        return Trouble(cause, max(seconds, poor_for) if cause else seconds)

    def note_new_course(self) -> None:
        """A parameter has jumped, and perhaps a state with it, or another controller has taken over."""
        self._outlook.forget()
        self.cut()

    def forget(self) -> None:
        self.efforts.forget()
        self._outlook.forget()
