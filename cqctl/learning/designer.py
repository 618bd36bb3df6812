"""The look-ahead's work between ticks: fit the responses to the history, and publish a law for them."""

import itertools
import math

import numpy as np

from cqctl.jit import kernel
from cqctl.learning import scope
from cqctl.learning.arrays import Arrays, Boxed, Floats, Record
from cqctl.learning.data.history import ACTIONS, BLOCK, FOLLOWS, KEPT, RECENT, History
from cqctl.learning.estimator.answering import DOUBTFUL, FROM_SAFE, forget_forecasts
from cqctl.learning.lookahead import horizon
from cqctl.learning.lookahead.design import Drafter
from cqctl.learning.lookahead.horizon import QUERY, TRACK
from cqctl.learning.lookahead.law import Law, copy_law, empty_law
from cqctl.learning.lookahead.tuning import Tuner
from cqctl.learning.model.calm import FreeRun
from cqctl.learning.model.response import summed_lags
from cqctl.learning.model.responses import Finding, Responses
from cqctl.learning.policy.modulator import OWED
from cqctl.learning.problem import Problem
from cqctl.learning.regulator import Regulator, Stage
from cqctl.learning.slices import PAUSE, Job, Work, rest

FIRST_FIT = 16  # steps
EAGER, GROWTH = 0.12, 0.25  # the share of new steps that calls for a fit: without a law, and with one
BATCH = 64  # steps that wait in the ring before they are taken
# Of the responses' uncertainty.
USABLE = 0.4
TRUSTED = 0.05  # one bad fit does not end such a law, and it may replace a Q that has its states
SUCCESSOR = 0.1  # to a trusted law: more data on the same plant cannot rightly leave much more doubt
SURE = 0.02  # jumps begin above this, and are twice as frequent as Q's from twice this
CERTAIN = 0.005  # below this even a young law may drive a state briskly
EVEN = 0.15  # the gain's spread, below which a law may replace such a Q
UNEVEN = 0.2  # and above which the model of a plant with several states does not hold
YOUNG = 0.7  # 1/ρ of history, up to which a law is neither tuned nor trusted
PATIENCE = 2.5  # 1/ρ of probing past the actuators' latency, after which Q takes over
LONE_PATIENCE = 10.0  # with a single state: any lag or dead time is then beyond Q
PUSH = 0.3  # of the summed lags
JUMP_EFFECT = (20.0, 0.02, 0.06)  # on a state: so many times its noise, but within these halves of its range


@kernel
def _catch_up(
    law: Law, tracks: Boxed, recent: Floats, no_ripple: Floats, begun: Floats, start: int, stop: int
) -> None:
    """Run the estimator over rows of the ring, by their serial numbers."""
    for serial in range(start, stop):
        row = recent[serial % len(recent)]
        actions, states = row[ACTIONS:], row[ACTIONS + law.designs[0].actions :]
        begun[0] *= row[FOLLOWS]
        if not begun[0] and not math.isnan(states[0]):
            horizon.start(law, tracks[0], states, actions)
            begun[0] = True
        horizon.step(law, tracks[0], states, actions, no_ripple)
        horizon.hold_plan(law, tracks[0])


class Designer:
    def __init__(self, problem: Problem, memory: Arrays, regulator: Regulator) -> None:
        self._problem, self._regulator, self._jumps = problem, regulator, memory["jumps"][0]
        self._record, self.history = memory["regulation"][0], History(problem, memory)
        self._responses, self._law = Responses(problem, memory, self.history), empty_law(problem)
        self._drafter, self._tracks = Drafter(problem, self._law), np.zeros(1, TRACK)
        self._tuner = Tuner(problem, self._drafter, self._law, self._tracks, np.zeros(1, QUERY))
        self._begun, no_ripple = np.zeros(1), np.zeros(scope.MAX_ACTIONS)
        fixed = (self._law, self._tracks, memory["recent"], no_ripple, self._begun)
        self._catch_up = Job(_catch_up, *fixed, ns=400 * len(self._law.responses))
        self._unstable_fits = 0  # in a row
        self._tuned_at = 0  # the history's size when tuning last had to start afresh
        self.work = self._run()

    @property
    def stage(self) -> Stage:
        return Stage(self._record["stage"])

    def reopen(self, is_tuned: bool) -> None:
        """Build the law of the stored responses at once. It is tuned anew unless `is_tuned`."""
        self.work.close()
        self.work = self._run()
        if self.stage is not Stage.LOOK_AHEAD:
            return
        self._law.responses[:], move_costs = self._regulator.law.responses, self._record["move_costs"]
        if is_tuned:
            _finish(
                self._draft(),
                self._publish(self._record["bandwidth"], move_costs[: len(self._problem.actions)]),
            )
        else:
            _finish(self._design(can_wait=False))

    def conclude(self, free_run: FreeRun | None = None) -> None:
        """Fit to the whole history now."""
        self.work.close()
        self.work = self._run()
        _finish(self.history.take(), self._review(is_thorough=True, free_run=free_run))

    def _run(self) -> Work:
        """Yields 0 while there is nothing to do."""
        history = self.history
        while True:
            yield from rest(lambda: history.waiting >= max(min(BATCH, self._missing()), 1))
            yield from history.take()
            if self._missing() <= 0:
                yield from self._review()

    def _missing(self) -> float:
        """Steps until the next fit."""
        size, news = self.history.record["size"], self.history.record["news"]
        share = EAGER if self.stage is Stage.PROBING else GROWTH
        # A block counts only once it has outlasted an older one.
        wanted = 2 * BLOCK if size > KEPT - BLOCK else min(share * (size - news), 2 * BLOCK)
        return float(max(wanted - news, FIRST_FIT - size))

    def _review(self, is_thorough: bool = False, free_run: FreeRun | None = None) -> Work:
        record, stage, size = self._record, self.stage, int(self.history.record["size"])
        if size < FIRST_FIT:
            return
        has_law, has_its_states = stage is Stage.LOOK_AHEAD, len(self._problem.axes) > 1
        probed = record["probing"]["probed"] - self._problem.rho * scope.latency(self._problem)
        has_probed_enough = probed > (PATIENCE if has_its_states else LONE_PATIENCE)
        is_trusted = has_law and record["is_trusted"]
        if has_changed := is_trusted and (yield from self._responses.forget_former_plant()):
            self._jumps["explored"], record["searched"] = 0.0, 0
        has_grown = is_thorough or size >= 1.5 * record["searched"]
        is_settled = (is_trusted or stage is Stage.GRID) and not has_grown
        finding = yield from self._responses.fit(self._law.responses, is_settled, not has_law, free_run)
        self.history.record["news"] = 0
        if finding is Finding.SAME:
            return
        record["searched"] = self.history.record["size"]
        self._unstable_fits = self._unstable_fits + 1 if finding is Finding.UNSTABLE else 0
        runs_away = has_its_states and self._unstable_fits > 2 and not self._is_young()
        if finding is Finding.ANSWERS and self._is_usable(is_trusted and not has_changed):
            yield from self._design(can_wait=not is_thorough)
        elif runs_away or finding is Finding.NO_MEMORY or (stage is Stage.PROBING and has_probed_enough):
            self._withdraw(Stage.GRID)
        elif has_law and not is_trusted:
            self._withdraw(Stage.PROBING if scope.has_range(self._problem) else Stage.GRID)

    def _is_usable(self, replaces_trusted: bool) -> bool:
        responses = self._law.responses
        if self.stage is Stage.GRID and len(self._problem.axes) > 1:
            return _uncertainty(responses) < TRUSTED and responses["gain_spread"].max() < EVEN
        if replaces_trusted:  # a history that spans a change of the plant is uneven too
            return _uncertainty(responses) < SUCCESSOR
        return _uncertainty(responses) < USABLE and self._holds()

    def _holds(self) -> bool:
        """A response is blind to the other states, so it takes what they do for a load, however sure it is.

        Feedback opposes a true load. What the model lacks often goes the action's way, and spreads the gain.
        """
        return len(self._problem.axes) == 1 or bool(self._law.responses["gain_spread"].max() < UNEVEN)

    def _withdraw(self, stage: Stage) -> None:
        if self.stage is Stage.LOOK_AHEAD:
            self._record["probing"]["amplitude"] = self._record["first_amplitude"]
        self._record["stage"] = stage
        self._regulator.withdraw_law()

    def _is_young(self) -> bool:
        """A few steps fit many models, so their own estimate of the uncertainty says little."""
        return len(self.history.rows) * self.history.decay < YOUNG

    def _draft(self) -> Work:
        return self._drafter.draft(int(self.history.record["step"]), self._regulator.course.parameters)

    def _design(self, can_wait: bool = True) -> Work:
        """Tuning takes many ticks of a fast loop, in which a young model would go stale."""
        drafter, size = self._drafter, int(self.history.record["size"])
        yield from self._draft()
        bandwidth, factor = self._tuner.cautious()
        is_young = self._is_young()
        if can_wait and (is_young or self.stage is Stage.PROBING):
            yield from self._publish(bandwidth, drafter.move_costs(factor))
        if not (can_wait and is_young):
            may_keep = size < 2 * self._tuned_at
            bandwidth, factor = yield from self._tuner.search(self._responses.load_bandwidth, may_keep)
            self._tuned_at = self._tuned_at if may_keep else size
            yield from self._publish(bandwidth, drafter.move_costs(factor))

    def _publish(self, bandwidth: float, move_costs: Floats) -> Work:
        record, drafter, actions = self._record, self._drafter, len(self._problem.actions)
        yield from drafter.tune(bandwidth, move_costs)
        sizes = []
        for action, half in enumerate(self._law.responses["action_curves"]["half"][0, :actions]):
            effect = drafter.tables.effect_of_pulse(action, self._jumps["duration"] / drafter.seconds)
            allowed = np.clip(JUMP_EFFECT[0] * self._law.responses["noise"], *JUMP_EFFECT[1:])
            sizes.append(half * (allowed / (effect + 1e-12)).min())
            yield PAUSE
        yield from self._estimate_present(bandwidth)
        # All in one slice, so that neither a tick nor a checkpoint finds half a law.
        copy_law(self._regulator.law, self._law)
        self._regulator.running.tracks[:] = self._tracks
        self._regulator.running.steps["modulators"][OWED] = 0.0
        if not self._begun[0]:
            self._regulator.restart()
        record["bandwidth"], record["move_costs"][:actions] = bandwidth, move_costs
        state, uncertainty = record["probing"], _uncertainty(self._law.responses)
        state["is_young"] = self._is_young() and uncertainty > CERTAIN
        record["is_trusted"] = uncertainty < TRUSTED and not self._is_young()
        self._set_patience(bandwidth)
        state["size"][:actions], state["eagerness"] = sizes, 2 * np.clip(uncertainty / SURE - 1, 0, 1)
        if self.stage is not Stage.LOOK_AHEAD:
            record["stage"], record["first_amplitude"] = Stage.LOOK_AHEAD, state["amplitude"]
        if uncertainty < SURE and record["is_trusted"]:
            state["amplitude"] = 1.0
        yield PAUSE

    def _set_patience(self, bandwidth: float) -> None:
        """Steps for which the plant may fail to answer: until a push and the dead time have passed."""
        responses, reach, longest = self._law.responses, self._drafter.reach, 1 / self._drafter.decay
        suspicions, states = self._regulator.step["suspicions"], reach.argmax(axis=0)
        is_trusted = self._regulator.step["is_vigilant"] = self._record["is_trusted"] and self._holds()
        # Until then, what looks like a load that cancels the action may be the work of another state.
        may_judge = is_trusted or len(self._problem.axes) == 1
        suspicions["state"][: len(states)] = np.where((reach.max(axis=0) > 0) & may_judge, states, -1)
        lags = max(min(summed_lags(responses[state]), 2 * longest) for state in states)
        latency = scope.latency(self._problem) / self._drafter.seconds
        dead_time = responses["dead_time"].max()
        least = max(PUSH * lags, dead_time + 2 / bandwidth)
        suspicions["patience"] = least if is_trusted else max(least, longest + latency)
        suspicions["longest"] = max(DOUBTFUL * least, longest + latency)
        for action, state in enumerate(states if is_trusted else ()):
            it = suspicions[action]
            # Pulling back tells it from a push, so it need only wait until the state should have gone far.
            if min(it["safe"] - it["low"], it["high"] - it["safe"]) >= FROM_SAFE * (it["high"] - it["low"]):
                crossing = self._drafter.tables.crossing(state, action, least)
                it["patience"] = min(least, dead_time + max(crossing, 2 / bandwidth))
        forget_forecasts(suspicions)

    def _estimate_present(self, bandwidth: float) -> Work:
        """It ends at the ring's head with no yield after, so the next tick follows on."""
        record, self._begun[0], self._tracks[:] = self.history.record, False, 0
        done = max(int(record["head"] - 2 * self._law.designs["memory"][0] - 30 / bandwidth), 0)
        while (head := int(record["head"])) - done > 8:
            yield from self._catch_up(head, first=max(done, head - RECENT // 2))
            done = head
        _finish(self._catch_up(head, first=done))


def _finish(*works: Work) -> None:
    for _ in itertools.chain(*works):
        pass


def _uncertainty(responses: Record) -> float:
    return float(responses["uncertainty"].max())
