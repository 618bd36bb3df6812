"""From logs to a checkpoint. Nothing on disk changes until all of them have been read and accepted."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from cqctl.analysis.converge import converge
from cqctl.analysis.learnt import supersede
from cqctl.analysis.train.columns import Needs
from cqctl.analysis.train.csv_log import read_csv
from cqctl.analysis.train.intake import Intake
from cqctl.analysis.train.observer import Observer
from cqctl.analysis.train.recorded_log import read_recording
from cqctl.analysis.train.rows import Log, Tally
from cqctl.analysis.train.survey import Survey
from cqctl.config.problem import method_of, problem_of
from cqctl.config.schema import Config
from cqctl.errors import ConfigError, CqctlError
from cqctl.learning.agent import Agent
from cqctl.storage.checkpoint import Checkpoint, load_checkpoint
from cqctl.storage.conditions import Conditions, conditions_of
from cqctl.storage.latch import read_latch
from cqctl.storage.recording import require_recordings
from cqctl.storage.resume import restore
from cqctl.storage.state_dir import owning

FEWEST = 5  # transitions for each state and action


def _go_on_from(checkpoint: Checkpoint, agent: Agent, conditions: Conditions) -> None:
    try:
        restore(checkpoint, agent, conditions)
    except ConfigError as error:
        raise ConfigError(
            f"{error}\nWith --fresh, only the logs count, and that checkpoint is kept."
        ) from None


class Training:
    def __init__(self, config: Config, mapping: Mapping[str, str], decimal: str | None = None) -> None:
        self._config, self._needs, self._decimal = config, Needs(config, mapping), decimal
        self.tally = Tally()
        self.is_planning = False

    def run(self, paths: Sequence[Path], folder: Path, fresh: bool = False) -> dict[str, Any]:
        config = self._config
        with owning(folder):
            problem = problem_of(config, read_latch(folder).parameters(config.parameters))
            agent, conditions = Agent(problem, method_of(config)), conditions_of(config, problem)
            checkpoint = load_checkpoint(folder)
            if checkpoint and not fresh:
                _go_on_from(checkpoint, agent, conditions)
            report = self._learn(agent, paths)
            kept = supersede(folder, checkpoint, conditions, agent.arrays)
        return report | {"updates": agent.updates, "kept": kept}

    def _learn(self, agent: Agent, paths: Sequence[Path]) -> dict[str, Any]:
        tally, before = self.tally, agent.updates
        intake, survey = Intake(agent, method_of(self._config)), Survey(agent.problem)
        for path in paths:
            try:
                for log in self._logs(path):
                    Observer(log, agent, agent.problem.parameters, tally).watch(intake, survey)
            except OSError as error:
                raise CqctlError(f"{path}: {error.strerror}.") from None
        transitions = agent.updates - before
        if objections := list(self._objections(transitions, survey)):
            source = paths[0] if len(paths) == 1 else "the logs"
            lines = [
                f"{source}: {tally.read:,} rows read ({tally.used:,} usable), which cannot support a policy:",
                *(f"  {line}" for line in objections),
                *(f"  dropped: {line}" for line in tally.drops()),
                "Nothing was changed.",
            ]
            raise CqctlError("\n".join(lines))
        self.is_planning = True
        intake.drain()
        change = converge(agent) if self._config.learning.planning else None
        return {
            "rows": tally.read,
            "used": tally.used,
            "dropped": dict(tally.dropped),
            "first_dropped": tally.examples,
            "pieces": tally.pieces,
            "transitions": transitions,
            **survey.report(),
            **agent.progress(),
            "last_change": change,
            "notes": list(dict.fromkeys(tally.notes)),
        }

    def _logs(self, path: Path) -> Iterator[Log]:
        if path.is_dir():
            yield from (read_recording(run, self._needs, self.tally) for run in require_recordings(path))
            return
        # What is not UTF-8, such as a degree sign from Windows, is in no number.
        with path.open(encoding="utf-8-sig", errors="replace") as file:
            yield read_csv(str(path), file, self._needs, self._decimal, self.tally)

    def _objections(self, transitions: int, survey: Survey) -> Iterator[str]:
        config = self._config
        fewest = FEWEST * (len(config.state) + len(config.action))
        if transitions < fewest:
            yield (
                f"only {transitions} steps of {config.loop.h * config.loop.hold:g} s lead from one good row "
                f"to another, and {fewest} is the least. Log for longer."
            )
            return
        yield from survey.objections()
        if not config.learning.planning and survey.ticks_on_values < fewest:
            yield "with learning.planning = false only the config's own action values teach. Too few are."
