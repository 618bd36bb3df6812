"""From logs to a checkpoint. Nothing on disk changes until all of them have been read and accepted."""

import functools
import json
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from cqctl.analysis.learnt import supersede
from cqctl.analysis.model.scores import Judge
from cqctl.analysis.model.trace import STATES, TraceKeeper
from cqctl.analysis.model.validation import free_run_errors, judge_lags, judge_process
from cqctl.analysis.offline import make_agent
from cqctl.analysis.train.excitation import Excitation, fed_back
from cqctl.analysis.train.playback import Playback
from cqctl.analysis.train.reader import Reader
from cqctl.analysis.train.rows import Log
from cqctl.analysis.train.subsampling import Subsampler
from cqctl.config.problem import method_of, problem_of
from cqctl.config.schema import Config
from cqctl.driver import Drop
from cqctl.errors import ConfigError, CqctlError
from cqctl.learning import scope
from cqctl.learning.agent import Agent
from cqctl.learning.arrays import Floats
from cqctl.learning.designer import TRUSTED
from cqctl.storage.checkpoint import VALIDATION, load_checkpoint
from cqctl.storage.conditions import conditions_of
from cqctl.storage.latch import read_latch
from cqctl.storage.parameters import in_force
from cqctl.storage.resume import restore
from cqctl.storage.state_dir import owning

FEWEST = 5  # transitions for each state and action
JUDGED = 4000  # decisions on which the model of Q is judged, about
WILD = (Drop.INVALID, Drop.NOT_FINITE, Drop.MALFORMED, "not_a_number")
FEW = 20  # times the fewest: what it takes where most rows are wild
SWAMPED = 4  # rows beyond all reason for each good one, at which no number of those will do
NO_LAW = (
    "The logs show no response that is sure enough for the look-ahead, so Q acts, which knows no lag and no "
    "load. If this is a loop around a setpoint, log for longer, with steps of the setpoint."
)


class Training:
    def __init__(self, config: Config, reader: Reader) -> None:
        self._config, self._reader, self.counts = config, reader, reader.counts
        self.is_planning = False

    def run(self, paths: Sequence[Path], folder: Path, fresh: bool) -> dict[str, Any]:
        config = self._config
        with owning(folder):
            agent = make_agent(config, in_force(config, read_latch(folder)))
            checkpoint, conditions = load_checkpoint(folder), conditions_of(config, agent.problem)
            if checkpoint and not fresh:
                try:
                    restore(checkpoint, agent, conditions)
                except ConfigError as error:
                    hint = "With --fresh, only the logs count, and that checkpoint is kept."
                    raise ConfigError(f"{error}\n{hint}") from None
            report, validation = self._learn(agent, paths)
            conditions = conditions_of(config, problem_of(config, agent.parameters))  # as the logs left them
            found = {VALIDATION: np.array(json.dumps(validation))} if validation else {}
            kept = supersede(folder, checkpoint, conditions, agent.stored() | found)
        return report | {"updates": agent.updates, "kept": kept}

    def _learn(self, agent: Agent, paths: Sequence[Path]) -> tuple[dict[str, Any], dict[str, Any]]:
        """The report, and the validation."""
        counts, before, problem = self.counts, agent.updates, agent.problem
        subsampler, excitation = Subsampler(agent, method_of(self._config)), Excitation(problem)
        keeper = TraceKeeper(problem, JUDGED * problem.hold)

        def take(batch: Floats) -> None:
            subsampler.thin()
            excitation.add(batch[:, STATES:])
            keeper.add(batch)

        def play(log: Log) -> None:
            excitation.has_setpoints |= Playback(log, agent, counts).run(take)

        self._reader.play(paths, play)
        subsampler.thin()
        transitions, steps = agent.updates - before, 0
        if agent.regulation:
            steps = int(agent.regulation.designer.history.record["news"])
            agent.regulation.conclude(functools.partial(free_run_errors, agent))
        self._refuse(paths, list(self._shortcomings(transitions, excitation, agent)))
        self.is_planning = True
        subsampler.drain()
        judge = None
        if self._config.learning.planning:
            judge = (
                judge_lags(agent, steps)
                if agent.acting == "look_ahead"
                else judge_process(agent, keeper.trace())
            )
            self._refuse(paths, list(self._idle_actions(judge)))
        if agent.acting == "grid" and scope.has_range(agent.problem) and agent.regulation:
            counts.notes.append(NO_LAW)
        elif (agent.progress().get("uncertainty") or 0) > TRUSTED:
            counts.notes.append(
                "The model is rough. Log for longer, or go on in mode learn before you freeze it."
            )
        change = agent.converge() if self._config.learning.planning else None
        validation = {"acting": agent.acting, "source": "training", **judge.report()} if judge else {}
        if judge and agent.acting == "grid":  # the planner's own figure has seen few forecasts, or none
            agent.memory["accuracy"]["error"] = judge.one_step_error() or 0.0
        report = {
            "rows": counts.read,
            "used": counts.used,
            "dropped": dict(counts.dropped),
            "first_dropped": counts.examples,
            "pieces": counts.segments,
            "transitions": transitions,
            **excitation.report(),
            "acting": agent.acting,
            **agent.progress(),
            **{key: validation.get(key) for key in ("source", "samples", "rmse", "fit", "forecast")},
            "last_change": change,
            "notes": list(dict.fromkeys(counts.notes)),
        }
        return report, validation

    def _refuse(self, paths: Sequence[Path], shortcomings: list[str]) -> None:
        if shortcomings:
            source, counts = paths[0] if len(paths) == 1 else "the logs", self.counts
            lines = [
                f"{source}: {counts.read:,} rows read ({counts.used:,} usable), which cannot support "
                "a policy:",
                *(f"  {line}" for line in shortcomings),
                *(f"  dropped: {line}" for line in counts.drops()),
                *dict.fromkeys(counts.notes),
                "Nothing was changed.",
            ]
            raise CqctlError("\n".join(lines))

    def _idle_actions(self, judge: Judge) -> Iterator[str]:
        """It is enough that one of several shows, since another may do little."""
        names = list(self._config.action)
        if not judge.helps(tuple(range(len(names)))):
            yield (
                f"on rows that it was not fitted to, the model predicts no better than one without "
                f"{' and '.join(names)}. Is that the right column, and in step with the others? "
                "If so, log larger or longer moves of it."
            )
        elif len(names) > 1:
            idle = [name for index, name in enumerate(names) if not judge.helps((index,))]
            self.counts.notes += [
                f"The model predicts as well without {it}. Is that the right column?" for it in idle
            ]

    def _shortcomings(self, transitions: int, excitation: Excitation, agent: Agent) -> Iterator[str]:
        config = self._config
        fewest = FEWEST * (len(config.state) + len(config.action))
        if transitions < fewest:
            yield (
                f"only {transitions} steps of {config.loop.h * config.loop.hold:g} s lead from one good row "
                f"to another, and {fewest} is the least. Log for longer."
            )
            return
        wild, used = sum(self.counts.dropped[reason] for reason in WILD), self.counts.used
        if wild > used and (transitions < FEW * fewest or self.counts.dropped[Drop.INVALID] > SWAMPED * used):
            yield (
                f"{wild:,} rows are wild or unreadable, so the {transitions:,} steps among them may be "
                "chance. Are the columns and their units the right ones?"
            )
        has_law = agent.acting == "look_ahead"
        found = list(excitation.shortcomings(has_law))
        needs_law = has_law or scope.has_range(agent.problem)
        if agent.regulation and needs_law and not found and not excitation.has_setpoints:
            found += fed_back(agent.problem, agent.regulation.designer.history.rows)
        yield from found
        if not config.learning.planning and excitation.ticks_on_values < fewest:
            yield "with learning.planning = false only the config's own action values teach. Too few are."
