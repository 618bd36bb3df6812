"""What there is to export: the policy that the daemon would run in mode frozen, under today's config."""

from pathlib import Path
from typing import NamedTuple

from cqctl.analysis.learnt import learnt, replanned, restored
from cqctl.config.problem import problem_of
from cqctl.config.schema import Config
from cqctl.errors import CqctlError
from cqctl.learning.policy.greedy import Policy
from cqctl.learning.problem import Problem
from cqctl.learning.regulation import Regulation
from cqctl.learning.regulator import Stage
from cqctl.storage.resume import policy_of


class Found(NamedTuple):
    problem: Problem
    parameters: dict[str, float]
    law: Regulation | None  # if there is one, it acts
    grid: Policy | None  # only where Q is planned

    @property
    def acting(self) -> str:
        return (Stage.LOOK_AHEAD if self.law else Stage.GRID).name.lower()


def find(config: Config, folder: Path) -> Found:
    checkpoint, parameters = learnt(config, folder)
    problem, law = problem_of(config, parameters), None
    if checkpoint.arrays.get("stage", Stage.GRID) != Stage.GRID:
        agent = restored(config, checkpoint, parameters)
        if agent.regulation and agent.regulation.stage == Stage.PROBING:
            raise CqctlError(
                f"{folder} holds no policy yet: there is no model of the plant for this config, and "
                "mode frozen would give the safe action. Let `cqctl run` learn for longer."
            )
        if agent.regulation and agent.regulation.stage == Stage.LOOK_AHEAD:
            law = agent.regulation
        if law and not law.needs_q():
            return Found(problem, parameters, law, None)
        if any(it.continuous for it in checkpoint.conditions.problem.actuators.values()):
            # Under a range Q was left unplanned, and today's config has use for it.
            if agent.converge() is None:
                raise CqctlError(
                    f"{folder} was learnt for the look-ahead, and has no Q for this config. "
                    "Change it back, or let `cqctl run` learn one first."
                )
            return Found(problem, parameters, law, agent.live_policy)
    planner = replanned(config, checkpoint, parameters)
    return Found(problem, parameters, law, planner.live_policy if planner else policy_of(checkpoint))
