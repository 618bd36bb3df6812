"""A controller that runs trials and scores them. Guard, limits and episodes are those of any run."""

import contextlib
import math
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cqctl.analysis.evaluate.load import Load, Unaware
from cqctl.analysis.evaluate.response import Response, result_type
from cqctl.analysis.evaluate.scenario import Test
from cqctl.analysis.evaluate.trials import Schedule, Trial
from cqctl.analysis.offline import OfflineLoop, with_keys
from cqctl.config.schema import Config
from cqctl.control.controller import Controller, Outputs
from cqctl.control.counters import Count, Counters
from cqctl.control.modes import HALTED, Mode, ModeState
from cqctl.driver import BadSample, Driver, Sample
from cqctl.errors import CqctlError
from cqctl.learning.agent import Agent
from cqctl.learning.policy.greedy import Policy
from cqctl.learning.problem import End
from cqctl.runtime.command_handler import Finished

FIRST_SEED = 1000  # after the config's, so that no start is one that learning began from


def score_type(config: Config, schedule: Schedule) -> np.dtype[Any]:
    """One trial's result."""
    return np.dtype(
        [
            ("begun", "i8"),  # ticks that the rig had run at the end of its first; 0 until then
            ("ticks", "i8"),  # 0 until the trial is over
            ("cost", "f8"),  # the mean rate
            ("lowest", "f8"),  # rate
            ("highest", "f8"),
            *((name, "i8") for name in ("end", "trips", "recoveries", "switches")),
            ("effort", "f8", (len(config.action),)),  # the mean distance from the safe value
            ("travel", "f8", (len(config.action),)),  # the sum of the changes
            ("start", "f8", (len(config.state),)),
            ("tests", result_type(config), (max(len(it.point.tests) for it in schedule.trials),)),
        ]
    )


class _Sums:
    def __init__(self, safe: tuple[float, ...]) -> None:
        self.cost = self.lowest = self.highest = 0.0
        self.costed = self.ticks = 0
        self.safe, self.effort, self.travel = safe, [0.0] * len(safe), [0.0] * len(safe)

    def add_cost(self, rate: float) -> None:
        if math.isfinite(rate):
            self.cost += rate
            self.costed += 1
            self.lowest, self.highest = min(self.lowest, rate), max(self.highest, rate)

    def mean_cost(self) -> float:
        return self.cost / self.costed if self.costed else math.nan

    def add_action(self, action: tuple[float, ...], before: tuple[float, ...]) -> None:
        self.ticks += 1
        for index, value in enumerate(action):
            self.effort[index] += abs(value - self.safe[index])
            self.travel[index] += abs(value - before[index])


class TrialRunner(Controller):
    """It stays in mode frozen, whoever drives, so nothing is learnt. `learn` raises Finished at the end.

    Each trial is an episode, so the way to the next start is the config's: the driver's reset, or the
    baseline until `episode.settled`. Where there is neither, the rig rests under its safe action.
    """

    def __init__(
        self,
        config: Config,
        agent: Agent,
        outputs: Outputs,
        schedule: Schedule,
        scores: NDArray[Any],
        counters: Counters | None = None,
        is_at_start: bool = False,
        is_real: bool = False,
    ) -> None:
        config = with_keys(config, episode={"time_limit": None})
        mode_state, first = ModeState(Mode.FROZEN, Mode.FROZEN), schedule.trials[0].point
        super().__init__(config, agent, outputs, mode_state, first.parameters, counters, is_real)
        self.in_charge = self._who_drives
        self._period, self._can_settle = config.loop.h, bool(config.episode.settled)
        self._schedule, self._scores, self._number = schedule, scores, 0
        self._sums: _Sums | None = None  # while a trial runs
        self._test, self._test_sums = 0, _Sums(self.guard.safe)  # the one in progress, if the trial has any
        self._load, self._response = Load(config), Response(config, self.signals, self.parameters)
        if agent.regulation:
            self._regulating = Unaware(config, agent.regulation, self.signals, self._load)
        self._before = self.action  # less the load
        self._tick = self._began = self._episodes_seen = self._switches = 0
        self._is_terminated = False
        # Ticks at which the next trial may begin, and at which the episode is cut short.
        self._start_at, self._end_at = (0.0, math.inf) if is_at_start else (math.inf, 0.0)
        agent.set_parameters(first.parameters)
        self._adopt(first.policy)

    def may_plan(self) -> bool:
        """Each operating point's Q was planned beforehand, but not for where a field or a profile goes."""
        is_on_trial = self._sums is not None and self._schedule.trials[self._number].is_policy
        return self.tracker.moves and is_on_trial and self.agent.acting == "grid" and super().may_plan()

    def act(self, index: int, sample: Sample | BadSample, late: bool = False) -> None:
        self._tick = index
        self._is_terminated = not isinstance(sample, BadSample) and bool(sample.get("terminated"))
        if index >= self._end_at:
            self.episodes.cut_short()
            self._load.suspend()
        if self._sums is None:
            self.tracker.rewind()
            if self.action == self.guard.safe:  # as after a stop, control begins wherever a rest leads
                self._start_from_here()
        super().act(index, sample, late)

    def _want(self, mode: Mode) -> tuple[float, ...]:
        """Only here is a load added, so never to a stop, a rest, a reset or a recovery."""
        applied, self.action = self.action, self._load.own or self.action
        try:
            return self._load.add(super()._want(mode), self._time)
        finally:
            self.action = applied

    def _fall_back(self, turn: int) -> tuple[float, ...]:
        self._load.suspend()
        return super()._fall_back(turn)

    def _who_drives(self) -> Mode:
        if self._sums is None and self._tick >= self._start_at and self.signals.complete:
            self._begin_trial()
        if self._sums is None or self._tick >= self._end_at:
            return Mode.SAFE
        return Mode.FROZEN if self._schedule.trials[self._number].is_policy else Mode.BASELINE

    def _begin_trial(self) -> None:
        self._sums, self._began = _Sums(self.guard.safe), self._tick
        self._end_at = self._tick + self._schedule.ticks
        self.hand_over()
        self._episodes_seen = self.counters.values[Count.EPISODES]
        score = self._scores[self._number]
        score["begun"], score["start"] = self.counters.values[Count.TICKS] + 1, self.signals.state
        score["switches"], score["recoveries"] = -self.guard.switches, -self.counters.values[Count.RECOVERIES]
        self._test = -1
        self._response.restart()

    def learn(self) -> None:
        super().learn()
        has_ended = self.counters.values[Count.EPISODES] > self._episodes_seen
        self._episodes_seen, is_halted = self.counters.values[Count.EPISODES], self.mode_state.mode in HALTED
        has_tripped = self.mode_state.mode is Mode.FAULT and abs(self._value("limits.trip")) > 0
        own = self._load.own or self.action
        if sums := self._sums:
            self._follow_tests(own, is_last=has_ended or has_tripped)
            if self._tick > self._began:
                sums.add_cost(self.transitions.cost_rate)
            if has_ended or has_tripped:
                self._end_trial(sums, has_tripped)
            else:
                sums.add_action(own, self._before)
                self._switches = self.guard.switches
        self._before = own
        self._load.prepare(self.guard)
        if is_halted or self._number == len(self._scores):
            raise Finished
        is_fresh = self.episodes.jumps and self._schedule.rest is None  # so there is no need to rest on
        if has_ended and (sums or is_fresh or self._start_at == math.inf):
            self._prepare_next()

    def _follow_tests(self, own: tuple[float, ...], is_last: bool) -> None:
        trial, tick = self._schedule.trials[self._number], self._tick - self._began
        if not trial.point.tests:
            return
        self._go_on_to(tick)  # the first, or one whose start was missed
        if is_last:
            return
        self._test_sums.add_cost(self.transitions.cost_rate if tick else math.nan)
        self._test_sums.add_action(own, self._before)
        if not self.bad:
            self._response.add(tick)
            if trial.trace is not None and tick < self._schedule.ticks:
                trial.trace[tick * len(trial.trace) // self._schedule.ticks] = self._response.row(self.action)
        self._go_on_to(tick + 1)  # now, so that the next action does not wait for it

    def _go_on_to(self, tick: int) -> None:
        trial, results = self._schedule.trials[self._number], self._scores[self._number]["tests"]
        tests, sums = trial.point.tests, self._test_sums
        while self._test < len(tests) and (self._test < 0 or tick >= tests[self._test].stop):
            if self._test >= 0:
                result = results[self._test]
                result["cost"], result["travel"], result["is_done"] = (
                    sums.mean_cost(),
                    sums.travel,
                    sums.ticks > 0,
                )
                self._response.finish(result)
            self._test, self._load.sizes = self._test + 1, {}
            sums = self._test_sums = _Sums(self.guard.safe)
            if self._test < len(tests):
                results[self._test]["begun"] = self.counters.values[Count.TICKS] + 1
                self._begin_test(trial, tests[self._test])

    def _begin_test(self, trial: Trial, test: Test) -> None:
        self._response.begin(test, self._schedule.bands)
        if test.kind in ("step", "step back"):  # as by `set`, so neither side sees it coming
            self.tracker.change({test.subject: trial.point.during(test)[test.subject]})
            self._adopt(trial.point.stepped[test.subject] if test.kind == "step" else trial.point.policy)
        elif test.kind == "load" and (trial.is_policy or self._config.baseline):  # the safe action stays safe
            self._load.sizes = {test.subject: test.size}

    def _end_trial(self, sums: _Sums, has_tripped: bool) -> None:
        self._load.sizes = {}
        self._load.suspend()
        score = self._scores[self._number]
        score["cost"] = sums.mean_cost()
        score["lowest"], score["highest"] = sums.lowest, sums.highest
        score["end"], score["trips"] = End.FAILURE if has_tripped else self._true_end(), has_tripped
        score["switches"] += self._switches
        score["recoveries"] += self.counters.values[Count.RECOVERIES]
        score["effort"], score["travel"] = np.divide(sums.effort, sums.ticks), sums.travel
        score["ticks"] = self._tick - self._began
        self._sums, self._number = None, self._number + 1

    def _true_end(self) -> End:
        """To the learner limits.recover is a failure. Here it is counted as what it is."""
        is_recovery = self._value("limits.recover") and not self._value("episode.failure")
        return End.NONE if is_recovery and not self._is_terminated else self.episodes.end

    def _value(self, condition: str) -> float:
        return float(self.signals.values[self.signals.slot(condition)])

    def _prepare_next(self) -> None:
        schedule, point = self._schedule, self._schedule.trials[self._number].point
        if schedule.rest is not None:
            rest = schedule.rest / self._period
        else:
            has_own_way = self.episodes.jumps or self._can_settle
            rest = 0 if has_own_way else schedule.usual_rest
        self._start_at, self._end_at = self._tick + rest, math.inf
        if point.parameters != self.parameters:
            self.tracker.change(point.parameters)
            self._adopt(point.policy)

    def _adopt(self, policy: Policy) -> None:
        if policy is not self.agent.live_policy:
            self.agent.live_policy.adopt(policy)


def simulate_trials(
    config: Config, agent: Agent, driver: Driver[Any], schedule: Schedule, scores: NDArray[Any] | None = None
) -> NDArray[Any]:
    """Each trial has a plant of its own, seeded by its pair. A trip ends the trial and latches nothing."""
    scores = np.zeros(len(schedule.trials), score_type(config, schedule)) if scores is None else scores
    for trial, score in zip(schedule.trials, scores[:, None], strict=True):
        rig = replace(driver.rig, seed=driver.rig.seed + FIRST_SEED + trial.pair)
        plant = type(driver)(driver.settings, rig)
        runner = TrialRunner(config, agent, plant, schedule._replace(trials=[trial]), score, is_at_start=True)
        borrowed = agent.regulation.borrowed() if agent.regulation else contextlib.nullcontext()
        with borrowed, OfflineLoop(runner, plant) as loop, contextlib.suppress(Finished):
            loop.run()
        if not score["ticks"][0]:
            fault = runner.mode_state.fault
            raise CqctlError(f"the simulation's trial {trial.pair + 1} ended in a fault: {fault}.")
    return scores
