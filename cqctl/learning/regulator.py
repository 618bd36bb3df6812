"""The policy that has a memory, in the tick: it estimates, looks ahead, and records the history.

`decide` only reads what it remembers, so it may be rehearsed. `follow` moves that on, whoever is in charge,
so a change of mode finds the estimate ready.
"""

import math
from enum import IntEnum
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from cqctl.jit import inlined, kernel
from cqctl.learning import scope
from cqctl.learning.algebra import assign, copy
from cqctl.learning.arrays import Allocate, Arrays, Boxed, Floats, Record
from cqctl.learning.data import history
from cqctl.learning.data.history import ACTIONS, EXCITED, FOLLOWS, HISTORY, RECENT, TEACHES
from cqctl.learning.estimator import answering
from cqctl.learning.lookahead import feedback, horizon
from cqctl.learning.lookahead.course import Course, preview
from cqctl.learning.lookahead.horizon import QUERY, TRACK
from cqctl.learning.lookahead.law import Law, empty_law
from cqctl.learning.model.likelihood import CANDIDATE
from cqctl.learning.model.response import RESPONSE, bend
from cqctl.learning.policy import probing
from cqctl.learning.policy.modulator import (
    MODULATOR,
    OWED,
    hold,
    modulate,
    neighbours,
    set_up_modulators,
    settle_debt,
)
from cqctl.learning.problem import Problem
from cqctl.learning.scope import MAX_ACTIONS
from cqctl.learning.sizing import MAX_DIMS
from cqctl.learning.slices import bound

LONGEST_GAP = 64  # missed ticks that are bridged; after more, the estimate starts anew
STIRRED = 1.5  # 1/ρ for which a change of a parameter, a jump or a start tells of the plant


class Stage(IntEnum):
    """Who acts in mode learn."""

    PROBING = 0
    LOOK_AHEAD = 1
    GRID = 2


class Turn(IntEnum):
    """Who chose a tick's action."""

    OTHER = 0
    REGULATOR = 1
    EXPLORING = 2


REGULATION = np.dtype(  # what lasts from run to run, beside the responses
    [
        ("stage", "i8"),
        ("is_trusted", "i8"),  # the law's responses are
        ("bandwidth", "f8"),  # of the estimator, in radians a step
        ("move_costs", "f8", MAX_ACTIONS),  # as in the config
        ("searched", "i8"),  # the history's size at the last search of structures
        ("first_amplitude", "f8"),  # the probing's, when a model was first taken
        ("probing", probing.PROBING),
    ]
)
STEP = np.dtype(  # the one in progress, and the buffers of a tick
    [
        ("dims", "i8"),
        ("actions", "i8"),
        ("h", "f8"),
        ("rho", "f8"),
        ("is_held", "i8"),  # an action must not change within a step
        ("span", "f8", MAX_DIMS),
        ("low", "f8", MAX_ACTIONS),
        ("high", "f8", MAX_ACTIONS),
        ("sample", "f8", MAX_DIMS),
        ("action", "f8", MAX_ACTIONS),  # the answer of `decide`, and the argument of `follow`
        ("baseline", "f8", MAX_ACTIONS),  # NaN if there is none
        ("is_fresh", "i8"),  # there has been no sample since the last restart
        ("tick", "i8"),  # within the step
        ("samples", "i8"),
        ("sums", "f8", MAX_DIMS),  # of the samples since the last step's
        ("has_looked", "i8"),  # in this tick
        ("was_in_charge", "i8"),  # throughout the step
        ("applied", "f8", MAX_ACTIONS),
        ("wanted", "f8", MAX_ACTIONS),  # before the modulator
        ("chosen", "f8", MAX_ACTIONS),  # after it
        ("asked", "f8", (2, MAX_ACTIONS)),  # both, as `decide` last had them
        ("shortfall", "f8", MAX_ACTIONS),  # of v in this step
        ("modulators", MODULATOR, MAX_ACTIONS),
        ("stirred", "f8"),  # 1/ρ that are left of it
        ("is_stirred", "i8"),  # by someone else: Q's exploration, or whoever made a log
        ("is_watched", "i8"),  # cqctl drives, so a plant that does not answer is a fault
        ("is_vigilant", "i8"),  # the law is trusted and its model holds, so it is the first to tell
        ("response_time", "f8"),  # s; NaN if the config has none
        ("latency", "f8"),  # s
        ("suspicions", answering.SUSPICION, MAX_ACTIONS),
        ("dead_action", "i8"),  # the verdict, if `follow` says that there is one: -1 stands for all,
        ("dead_steps", "i8"),  # and for so long
    ]
)


class Running(NamedTuple):
    steps: Boxed
    tracks: Boxed
    queries: Boxed
    regulations: Boxed
    histories: Boxed
    recent: Floats
    jumps: Boxed
    levels: Floats  # [action, i]: its listed values, rising
    decided_for: Floats  # the parameters at the last look ahead,
    followed_at: Floats  # and at the last step


def regulator_memory(problem: Problem, allocate: Allocate = np.zeros) -> dict[str, NDArray[Any]]:
    states = len(scope.modelled_states(problem))
    memory = {
        "regulation": allocate((1,), REGULATION),
        "history": allocate((1,), HISTORY),
        "steps": allocate((history.KEPT, history.width(problem)), np.float64),
        "recent": allocate((RECENT, history.width(problem) + 1), np.float64),
        "responses": allocate((states,), RESPONSE),
        "candidates": allocate((states,), np.dtype(CANDIDATE)),
    }
    record, has_range = memory["regulation"][0], scope.has_range(problem)
    record["stage"] = Stage.PROBING if has_range else Stage.GRID
    record["probing"]["amplitude"] = probing.FIRST_AMPLITUDE if has_range else 1.0
    for index, (name, values) in enumerate(problem.actions.items()):
        record["probing"]["rest"][index] = np.clip(problem.actuators[name].safe, min(values), max(values))
        record["probing"]["stroke"][index] = problem.rho * scope.stroke(problem, name)
    memory["history"]["step"], memory["history"]["is_broken"] = scope.step_ticks(problem), True
    return memory


@inlined
def _is_good(step: Record) -> bool:
    return not math.isnan(step.sample[0])


@kernel
def _measure(running: Running, states: Floats) -> None:
    """The step's sample: at its first tick, the mean of those since the last one."""
    step, good = running.steps[0], _is_good(running.steps[0])
    row = running.recent[running.histories[0].head % RECENT]
    for axis in range(step.dims):
        if step.tick > 0:
            states[axis] = row[ACTIONS + step.actions + axis]
        else:
            states[axis] = (step.sums[axis] + (step.sample[axis] if good else 0.0)) / (step.samples + good)


@kernel
def _set_bounds(running: Running, explore: bool) -> None:
    step, query, state = running.steps[0], running.queries[0], running.regulations[0].probing
    for action in range(step.actions):
        low, high, baseline = step.low[action], step.high[action], step.baseline[action]
        anchor = min(max(state.anchor[action] if math.isnan(baseline) else baseline, low), high)
        reach, barred = (state.amplitude if explore else 1.0) * (high - low), state.barred[action] * explore
        # The anchor may be a push that a baseline left behind, so letting go is always allowed.
        rest = state.rest[action] if math.isnan(baseline) else anchor
        query.low[action] = max(min(anchor - reach, rest), low)
        query.high[action] = min(max(anchor + reach, rest), high)
        if barred and math.isnan(baseline):  # the other side is all open, for braking
            query.low[action], query.high[action] = (low, rest) if barred > 0 else (rest, high)
        probe = anchor + reach * state.offset[action]  # a law overwrites it
        query.wanted[action] = min(max(probe, query.low[action]), query.high[action])


@kernel
def _pose(running: Running, law: Law, course: Course, later: float) -> None:
    """What a look ahead needs beside the sample and the bounds, for a step that begins so much later."""
    step, query = running.steps[0], running.queries[0]
    for action in range(step.actions):  # a listed value is only the modulator's means
        is_listed = step.modulators[action].count and not step.is_fresh
        query.applied[action] = step.wanted[action] if is_listed else step.applied[action]
    query.varies = preview(course, law, step.h * running.histories[0].step, later)


@kernel
def _decide(running: Running, law: Law, course: Course, explore: bool) -> None:
    step, query, design = running.steps[0], running.queries[0], law.designs[0]
    state, track, has_news = running.regulations[0].probing, running.tracks[0], False
    for index, value in enumerate(course.parameters):  # a profile was seen coming
        has_news |= value != running.decided_for[index] and math.isnan(course.clocks[index])
    step.has_looked = step.tick == 0 or not step.was_in_charge or (has_news and not step.is_held)
    if not step.has_looked:
        copy(step.action, step.chosen)
        return
    _set_bounds(running, explore)
    if design.states:
        _measure(running, query.states)
        if step.is_fresh:
            horizon.start(law, track, query.states, step.applied)
        if track.is_prepared and step.tick == 0 and not has_news:
            feedback.correct(law, track, query)
        else:
            _pose(running, law, course, 0.0)
            horizon.look_ahead(law, track, query)
        if explore and state.jump_left > 0:
            query.wanted[state.jumping] = state.jump
        for action in range(step.actions):
            if not math.isnan(step.suspicions[action].reversal):
                query.wanted[action] = step.suspicions[action].reversal
    for action in range(step.actions):
        wanted = chosen = query.wanted[action]
        modulator, levels = step.modulators[action], running.levels[action]
        if modulator.count and design.states:
            chosen = modulate(modulator, levels, design, action, wanted)
        elif modulator.count:
            lower, upper = neighbours(levels[: modulator.count], wanted)
            chosen = lower if wanted - lower < upper - wanted else upper
        step.asked[0, action], step.asked[1, action], step.action[action] = wanted, chosen, chosen


@kernel
def _begin_step(running: Running, law: Law) -> None:
    step, row = running.steps[0], running.recent[running.histories[0].head % RECENT]
    states = row[ACTIONS + step.actions :]
    _measure(running, states)
    if step.is_fresh and law.designs[0].states:
        horizon.start(law, running.tracks[0], states, step.applied)
    row[FOLLOWS], row[TEACHES] = not step.is_fresh, True
    assign(row[ACTIONS : ACTIONS + step.actions], 0.0)
    assign(step.sums, 0.0)
    assign(step.shortfall, 0.0)
    step.samples, step.is_fresh, step.was_in_charge = 0, False, True


@inlined
def _note_motion(running: Running, law: Law, states: Floats, decay: float) -> None:
    step, state, lead = running.steps[0], running.regulations[0].probing, 0.0
    if state.is_young or not law.designs[0].states:
        probing.note_states(state, states, step.span, decay)
        for axis in law.designs[0].slot[: len(law.responses)]:
            lead = max(lead, abs(states[axis] - state.smoothed[axis]) / step.span[axis])
    probing.note_pace(state, lead, step.applied[: step.actions], decay)


@kernel
def _explore(running: Running, law: Law, states: Floats, is_suspect: bool) -> None:
    step, query, jumps = running.steps[0], running.queries[0], running.jumps[0]
    state, seconds = running.regulations[0].probing, step.h * running.histories[0].step
    has_law, distance = law.designs[0].states > 0, 0.0
    if state.amplitude < 1 or not has_law:
        distance = horizon.distance_to_go(law, states, step.applied)
    if not math.isnan(states[0]):  # a step with no sample would stay in the running means for good
        _note_motion(running, law, states, step.rho * seconds)
    if has_law:
        probing.widen(state, step.rho * seconds, distance)
        _set_bounds(running, True)
        probing.perhaps_jump(state, jumps, seconds, step.wanted[: step.actions], query.low, query.high)
        state.jump_left *= not is_suspect
        return
    patience = (
        1 + step.rho * step.latency if math.isnan(step.response_time) else step.rho * step.response_time
    )
    if probing.has_shown_nothing(state, patience):
        step.dead_action, step.dead_steps = -1, int(state.watched / (step.rho * seconds)) * (jumps.rate > 0)
    most = 1.0 if math.isnan(step.baseline[0]) else probing.AROUND_BASELINE
    probing.probe(state, jumps, step.actions, step.rho * seconds, distance, most)


@inlined
def _watch(running: Running, law: Law, states: Floats) -> bool:
    """Returns whether an action is under suspicion."""
    step, track, is_suspect = running.steps[0], running.tracks[0], False
    is_quick = running.regulations[0].is_trusted and math.isnan(step.response_time)
    past = track.past[: step.actions * is_quick]
    for action in range(step.actions):
        suspicion = step.suspicions[action]
        if not math.isnan(step.response_time):
            suspicion.patience = suspicion.longest = step.response_time / (step.h * running.histories[0].step)
        if suspicion.state < 0 or not step.is_watched or suspicion.patience == math.inf:
            answering.clear(suspicion)
            continue
        response, estimate = law.responses[suspicion.state], track.estimates[suspicion.state]
        if answering.is_dead(
            suspicion, response, estimate, past, states[response.state], step.applied, action
        ):
            step.dead_action, step.dead_steps = action, answering.age(suspicion)
        is_suspect |= suspicion.steps > 0
    return is_suspect


@kernel
def _end_step(running: Running, law: Law, course: Course, turn: int) -> None:
    step, track, record, design = running.steps[0], running.tracks[0], running.histories[0], law.designs[0]
    row, state, is_suspect = running.recent[record.head % RECENT], running.regulations[0].probing, False
    states = row[ACTIONS + step.actions : ACTIONS + step.actions + step.dims]
    record.head, step.tick = record.head + 1, 0
    copy(law.course[0], course.parameters)
    if design.states:
        for action in range(step.actions):
            shortfall = step.shortfall[action]
            step.shortfall[action] = settle_debt(step.modulators[action], design, action, shortfall)
        horizon.step(law, track, states, row[ACTIONS:], step.shortfall)
        if not step.was_in_charge:
            horizon.hold_plan(law, track)
        if design.failure[1] > design.failure[0]:
            horizon.find_limits(law, track, step.applied)
        is_suspect = _watch(running, law, states)
    # A model that is still unsure may be what is wrong, so only a trusted one keeps rows from teaching.
    row[TEACHES] *= not (is_suspect and running.regulations[0].is_trusted)
    is_stirred = state.jump_left > 0 or (turn == Turn.EXPLORING and not design.states) or step.is_stirred
    for index, value in enumerate(course.parameters):
        is_stirred |= value != running.followed_at[index]
        running.followed_at[index] = value
    step.stirred = STIRRED if is_stirred else step.stirred - step.rho * step.h * record.step
    # Where only loads stir another's loop, a fit would find the inverse of that controller.
    row[EXCITED] = step.stirred > 0
    row[TEACHES] *= row[EXCITED] or turn == Turn.EXPLORING
    if turn == Turn.EXPLORING:
        _explore(running, law, states, is_suspect)
    else:
        state.jump_left = 0.0
    if design.states and turn != Turn.OTHER:
        _set_bounds(running, turn == Turn.EXPLORING)
        _pose(running, law, course, step.h)
        feedback.prepare(law, track, running.queries[0])
        copy(running.decided_for, course.parameters)


@kernel
def _follow(running: Running, law: Law, course: Course, turn: int, teaches: bool, ticks: int) -> bool:
    """`step.action` was applied for so many ticks. Returns whether the plant has stopped answering."""
    step, record, design = running.steps[0], running.histories[0], law.designs[0]
    state = running.regulations[0].probing
    if turn != Turn.OTHER and step.has_looked and _is_good(step):
        copy(step.wanted, step.asked[0])
        copy(step.chosen, step.asked[1])
        copy(running.decided_for, course.parameters)
        horizon.copy_plan(law, running.tracks[0].plan, running.queries[0].plan)
    if turn == Turn.OTHER:
        copy(step.wanted, step.action)
        copy(step.chosen, step.action)
    for action in range(step.actions):
        baseline = step.baseline[action]
        hold(step.modulators[action], step.chosen[action], ticks)
        if turn == Turn.OTHER or not math.isnan(baseline):
            state.anchor[action] = step.action[action] if turn == Turn.OTHER else baseline
    if step.is_fresh and not _is_good(step):
        copy(step.applied, step.action)
        return False
    step.dead_steps = 0
    for _ in range(ticks):
        if step.tick == 0:
            _begin_step(running, law)
        elif _is_good(step):
            step.samples += 1
            for axis in range(step.dims):
                step.sums[axis] += step.sample[axis]
        row = running.recent[record.head % RECENT]
        row[TEACHES] *= teaches
        step.was_in_charge &= turn != Turn.OTHER
        step.tick += 1
        for action in range(step.actions):
            row[ACTIONS + action] += (step.action[action] - row[ACTIONS + action]) / step.tick
            if design.period[action]:
                curve = design.curves[design.states + action]
                shortfall = bend(curve, step.wanted[action]) - bend(curve, step.action[action])
                step.shortfall[action] += shortfall / record.step
        copy(step.applied, step.action)
        if step.tick == record.step:
            _end_step(running, law, course, turn)
    return bool(step.dead_steps)


class Regulator:
    """The caller fills `sample` before `decide` and `follow`, and `action` before `follow`."""

    def __init__(
        self, problem: Problem, memory: Arrays, parameters: Floats, clocks: Floats, allocate: Allocate
    ) -> None:
        self.law = empty_law(problem, memory["responses"], allocate)
        self.course = Course.of(problem, parameters, clocks)
        self.safe = tuple(float(actuator.safe) for actuator in problem.actuators.values())
        steps, dims, actions = np.zeros(1, STEP), len(problem.axes), len(problem.actions)
        self.step = step = steps[0]
        step["dims"], step["actions"], step["h"], step["rho"] = dims, actions, problem.h, problem.rho
        step["is_held"] = any(it.continuous and it.dwell for it in problem.actuators.values())
        step["span"][:dims] = np.ptp(problem.ranges, axis=1)
        step["response_time"], step["latency"] = math.nan, scope.latency(problem)
        step["low"][:actions] = [min(values) for values in problem.actions.values()]
        step["high"][:actions] = [max(values) for values in problem.actions.values()]
        for name, values in (("low", step["low"]), ("high", step["high"]), ("safe", self.safe)):
            step["suspicions"][name][:actions] = values[:actions]
        self.sample, self.action = step["sample"][:dims], step["action"][:actions]
        self.baseline = step["baseline"][:actions]
        self.baseline[:] = math.nan
        self.running = Running(
            steps=steps,
            tracks=np.zeros(1, TRACK),
            queries=allocate((1,), QUERY),
            regulations=memory["regulation"],
            histories=memory["history"],
            recent=memory["recent"],
            jumps=memory["jumps"],
            levels=set_up_modulators(step["modulators"], problem),
            decided_for=parameters.copy(),
            followed_at=parameters.copy(),
        )
        self._decide = bound(_decide, (self.running, self.law, self.course), True)
        self.follow = bound(_follow, (self.running, self.law, self.course), 0, True, 1)
        self.restart(is_safe=True)

    def decide(self, explore: bool) -> tuple[float, ...]:
        self._decide(explore)
        return tuple(self.action.tolist())

    def withdraw_law(self) -> None:
        self.law.designs["states"] = self.law.designs["period"] = 0

    def restart(self, is_safe: bool = False) -> None:
        """The next sample does not follow on from the last. With `is_safe`, the safe action is in force."""
        step = self.step
        step["is_fresh"], step["tick"], step["samples"], step["sums"] = True, 0, 0, 0.0
        step["modulators"][OWED], step["stirred"] = 0.0, STIRRED
        answering.forget(step["suspicions"])
        if is_safe:
            anchor = self.running.regulations[0]["probing"]["anchor"]
            for array in (step["applied"], step["modulators"]["level"], anchor):
                array[: len(self.safe)] = self.safe
            step["modulators"]["held"] = math.inf
