"""A Learner's steps where Q alone acts: one compiled call, until the watch on the plant needs more."""

import logging

import numpy as np

from cqctl.config.schema import Config
from cqctl.control import efforts
from cqctl.control.watch import Watch
from cqctl.jit import kernel
from cqctl.learning import tick
from cqctl.learning.agent import Agent
from cqctl.learning.arrays import Boxed, Floats
from cqctl.learning.slices import bound
from cqctl.stepping import FAULT_WARNING

log = logging.getLogger(__name__)

ATTEND = tick.REFUSED - 1  # less the row that was chosen


@kernel
def _step(
    acting: tick.Acting,
    learning: tick.Learning,
    explorer: Floats,
    actions: Floats,
    watches: Boxed,
    each: Boxed,
    cost: float,
    end: int,
) -> int:
    """No verdict comes without a suspicion first."""
    index, watch = tick.step(acting, learning, explorer, actions, cost, end), watches[0]
    if index == tick.REFUSED or end:
        return index
    ticks = float(acting.records[0].online.hold)
    watch.unattended -= ticks * (watch.rest > efforts.SUSPECT * watch.patience)
    if watch.is_suspect or watch.unattended < 0:
        return ATTEND - index
    efforts.follow(watches, each, acting.state, actions[index], ticks)
    return index


class QuickRun:
    def __init__(self, config: Config, agent: Agent) -> None:
        self._agent, self._action = agent, np.zeros(len(config.action))
        listed = {  # an answer is a row, so a trial too must keep to Q's values
            name: action.model_copy(update={"range": None, "values": list(agent.problem.actions[name])})
            for name, action in config.action.items()
        }
        config = config.model_copy(update={"action": listed})
        self.watch = Watch(config, agent, agent.step_arrays[0].state, self._action)
        self.step = bound(_step, (*agent.step_arrays, *self.watch.efforts.arrays), 0.0, 0)
        self._choices, self._record = agent.problem.choices, self.watch.efforts.arrays[0][0]
        self.fault: str | None = None
        self.watch.begin()

    def attend(self, answer: int) -> int:
        """After a negative answer of `step`: the row to apply, unless there is now a fault."""
        watch, agent, chosen = self.watch, self._agent, self._choices[ATTEND - answer]
        insisted = watch.insist(chosen, watch.knows_no_effect())
        self._action[:] = action = watch.overrule(insisted)
        agent.replace_choice(index := self._choices.index(action))
        is_due = self._record["unattended"] < 0 and insisted is chosen
        trouble = watch.follow(action, float(agent.problem.hold), is_of_q=True, must_look=is_due)
        self._record["unattended"] = watch.look_every if insisted is chosen else -1.0
        if trouble and trouble.cause:
            self.fault = trouble.cause
            log.warning(FAULT_WARNING, self.fault)
            watch.forget()
            agent.retract(trouble.seconds)
        elif trouble:
            agent.retract_samples(trouble.seconds)
        return index
