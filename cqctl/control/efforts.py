"""The kernels that tell, with no model, whether the plant answers. Times are in ticks.

An action has long been at an end, and the states are at rest: that is a dead rig, a wall, or a goal out of
reach. So the action goes the other way for a while, and only a dead rig stays at rest. Where the action has
little hold, a state turns round but gets nowhere in that time, so the trial goes on while it gains.

A sensor that sticks near the setpoint makes the action creep, and so does a load that drifts. So an action
that has crept under a calm reading is hurried to an end, gently at first, until the reading stirs. If it
cannot reverse it lets go first, which is the harmless way, and is all that a sound rig needs as a rule.

A plant that moves by itself, such as a pendulum, never rests. There the sketch of Q's samples tells: at both
ends of an action, the state moves as it would under the safe value.
"""

import math

import numpy as np

from cqctl.jit import inlined, kernel
from cqctl.learning.arrays import Boxed, Floats, Record
from cqctl.learning.scope import MAX_ACTIONS
from cqctl.learning.sizing import MAX_DIMS

EFFORT = 0.85  # of the way from the safe value to an end
STILL, NEAR = 0.02, 0.1  # of a state's range: a rest, and a place that was tried already
JITTER = 6.0  # standard deviations of the noise, within which a state is at rest too
UNLIKE = 10.0  # the ratio of two steps beyond which one is a leap, and says nothing of the noise
FINEST = 1e-9  # of a state's range: less is rounding
CREEP = 0.1  # of the action's range. With less, a room's daily drift would often call for a trial.
STIR = 4.0  # times the farthest that a calm state has strayed: a motion that is no noise
SLIGHT = 0.005  # of a state's range: beyond the white noise, so much is a motion however far it has strayed
# In windows, each of the patience and the latency.
NORM = 1  # of calm, in which the loop settles. The next one is the norm
LETTING_GO = 2.0  # one for the way there, and one for the answer
# Of the patience.
SMOOTHING = 0.1  # the time constant that tells a motion from noise
SLACK = 0.1  # by which an effort may fall behind that
SUSPECT = 0.15  # a rest under an effort that is not to teach yet
LONGEST_REST = 4.0  # that is waited for, however long the effort has been
BACKSTOP = 3.0  # the effort, beside a trusted law, which tells sooner unless it learnt from the broken rig
AGAIN = 16.0  # an effort after which a trial is repeated, lest noise passed it; then so many times the last
DOUBLING = 2.0  # for which a trial goes on, each time that a state which has turned round gets twice as far
GATHERING = 0.25  # the growth of the squared speed in that time: an effort that is getting somewhere
VAIN = 0.25  # of an action's expected effect: what counts as none
FEWEST = 3  # stretches in vain that are no accident
SPARSEST = 8.0  # stretches for each one in vain, beyond which the doubt lapses

NONE, FAULT, RECOVERED = range(3)  # the verdicts

WATCH = np.dtype(
    [
        ("dims", "i8"),
        ("patience", "f8"),
        ("latency", "f8"),
        ("is_backstop", "i8"),
        ("span", "f8", MAX_DIMS),
        ("middle", "f8", MAX_DIMS),
        ("is_periodic", "i8", MAX_DIMS),
        ("samples", "f8"),
        ("smoothed", "f8", MAX_DIMS),
        ("anchor", "f8", MAX_DIMS),  # where the rest began
        ("noise", "f8", MAX_DIMS),  # the farthest that a sample has lately been from the smoothed state
        ("residual", "f8", MAX_DIMS),  # the last sample less the smoothed state,
        ("step", "f8", MAX_DIMS),  # and less the sample before
        ("variance", "f8", MAX_DIMS),  # of the white noise
        ("pace", "f8"),  # the squared residuals, in ranges
        ("is_gathering", "i8"),
        ("rest", "f8"),
        ("trying", "i8"),  # the action that is going the other way, or -1
        ("heading", "f8", MAX_DIMS),  # the residual when its trial began,
        ("turn", "f8"),  # how far a state has since gone against that, in ranges, when that last doubled,
        ("turned_for", "f8"),  # and the part of the trial that this calls for
        ("length", "f8"),  # of the trial,
        ("tried", "f8"),  # the part in which the action has been there,
        ("waited", "f8"),  # and the rest
        ("may_creep", "i8"),
        ("windows", "i8"),  # of calm that have passed
        ("summed", "f8"),  # ticks of the next,
        ("total", "f8"),  # and the action's sum over them
        ("centre", "f8", MAX_DIMS),  # in the norm's window: the smoothed state at first,
        ("stray", "f8", MAX_DIMS),  # how far it went from there,
        ("usual", "f8"),  # and the mean action
        ("has_crept", "i8"),  # from that, in the last window
        ("is_hurrying", "i8"),  # the trial has not begun, and the action is on its way to an end,
        ("origin", "f8"),  # from here
        ("is_suspect", "i8"),
        ("unattended", "f8"),  # for a caller that seldom looks: the rest that may pass before it does
        ("culprit", "i8"),  # of a verdict: the action,
        ("axis", "i8"),  # the state, or -1 for all,
        ("shown", "f8"),  # for how long it has shown,
        ("age", "f8"),  # and for how long it may have been going on
    ]
)
EFFORTS = np.dtype(  # of one action. Its sides are 0 below the safe value and 1 above
    [
        ("safe", "f8"),
        ("reach", "f8", 2),  # from there to each end; 0 where that is no effort
        ("back", "f8", (2, 2)),  # a trial's value after an effort on each side: at first, and then
        ("wanted", "f8"),  # during a trial of any action
        ("side", "i8"),  # of the effort, or -1
        ("ticks", "f8"),
        ("slack", "f8"),
        ("due", "f8"),  # the ticks that call for a trial
        ("is_known", "i8", 2),  # a trial has shown life after an effort on this side,
        ("place", "f8", (2, MAX_DIMS)),  # at these states
        ("again", "f8"),  # and an effort of so many ticks calls for another
        ("was_tried", "i8"),  # near the present ones
        # The sketch, for the state that shows this action best. Its numbers are for a tick.
        ("axis", "i8"),  # -1 if none does
        ("drift", "f8", 1 + 2 * MAX_DIMS),
        ("effects", "f8", MAX_ACTIONS),
        ("extent", "f8", (2, MAX_DIMS)),
        ("stretch", "f8"),  # ticks in which the effect is clear of the scatter
        ("held", "f8"),  # the action's last value,
        ("elapsed", "f8"),  # and the ticks of the stretch; negative while the plant's lags pass
        ("start", "f8"),
        ("expected", "f8"),  # the motion in it, but for this action
        ("vain", "f8", 2),  # stretches
        ("doubted", "f8"),  # ticks since the first of those
    ]
)


@inlined
def _apart(watch: Record, axis: int, a: float, b: float) -> float:
    span = watch.span[axis]
    return float(a - b - watch.is_periodic[axis] * span * np.rint((a - b) / span))


@inlined
def _is_tried(watch: Record, effort: Record, side: int) -> bool:
    is_tried, place = effort.is_known[side] != 0, effort.place[side]
    for axis in range(watch.dims * is_tried):
        is_tried &= abs(_apart(watch, axis, watch.smoothed[axis], place[axis])) <= NEAR * watch.span[axis]
    return bool(is_tried)


@inlined
def _jitter(watch: Record, axis: int, lead: float, share: float) -> float:
    """How far white noise may take a sample. Only noise undoes each step with the next."""
    is_next = share < 1
    step = (lead - watch.residual[axis]) * is_next
    variance = watch.variance[axis] * is_next
    undone = -step * watch.step[axis]
    undone *= UNLIKE * abs(undone) > step**2 + watch.step[axis] ** 2
    watch.variance[axis] = max(variance + SMOOTHING * share * (undone - variance), 0.0)
    watch.step[axis], watch.residual[axis] = step, (1 - share) * lead
    return JITTER * math.sqrt(watch.variance[axis])


@inlined
def _has_moved(watch: Record, state: Floats, ticks: float) -> bool:
    watch.samples += 1
    before, watch.pace = watch.pace, 0.0
    share, has_moved = max(ticks / (ticks + SMOOTHING * watch.patience), 1 / watch.samples), False
    for axis in range(watch.dims):
        lead = _apart(watch, axis, state[axis], watch.smoothed[axis])
        watch.smoothed[axis] += share * lead
        still, jitter = STILL * watch.span[axis], _jitter(watch, axis, lead, share)
        watch.pace += (watch.residual[axis] / watch.span[axis]) ** 2
        drift = abs(_apart(watch, axis, watch.smoothed[axis], watch.anchor[axis]))
        has_moved |= drift > max(still, jitter * math.sqrt(share / 2))
        if watch.trying < 0:
            watch.noise[axis] = max(abs(lead) * (watch.rest > 0), (1 - share / 2) * watch.noise[axis])
        else:  # smoothing would let a quick plant run on
            away = _apart(watch, axis, state[axis], watch.anchor[axis])
            has_moved |= abs(away) > max(still + 2 * watch.noise[axis], jitter)
            has_gained = abs(away) > max(max(FINEST, 2 * watch.turn) * watch.span[axis], jitter)
            if has_gained and (watch.turn > 0 or away * watch.heading[axis] < 0):
                watch.turn = abs(away) / watch.span[axis]
                watch.turned_for = watch.tried + DOUBLING * watch.patience
    watch.is_gathering = watch.pace > before * (1 + GATHERING * ticks / watch.patience)
    watch.rest = 0.0 if has_moved else watch.rest + ticks
    for axis in range(watch.dims if has_moved else 0):
        watch.anchor[axis] = watch.smoothed[axis]
    return has_moved


@inlined
def _side(effort: Record, u: float) -> int:
    side = int(u > effort.safe)
    return side if effort.reach[side] and (u - effort.safe) / effort.reach[side] >= EFFORT else -1


@inlined
def _is_effort(watch: Record, effort: Record, u: float, ticks: float) -> bool:
    """A jump of the exploration does not end one."""
    if effort.side < 0 or effort.slack > SLACK * watch.patience:
        effort.side, effort.ticks, effort.slack = _side(effort, u), 0.0, 0.0
        effort.due = (BACKSTOP if watch.is_backstop else 1.0) * watch.patience + watch.latency
    if effort.side < 0:
        return False
    effort.ticks += ticks
    effort.slack = max(effort.slack + ticks * (EFFORT - (u - effort.safe) / effort.reach[effort.side]), 0.0)
    return bool(effort.slack == 0)


@inlined
def _has_stirred(watch: Record, has_moved: bool, ticks: float) -> bool:
    """A finer test than that of a rest, so that a sound rig is hardly disturbed."""
    share = ticks / (ticks + SMOOTHING * watch.patience)
    for axis in range(watch.dims):
        away = abs(_apart(watch, axis, watch.smoothed[axis], watch.centre[axis]))
        if watch.windows < NORM:
            watch.centre[axis], watch.stray[axis] = watch.smoothed[axis], FINEST * watch.span[axis]
        elif watch.windows == NORM:
            watch.stray[axis] = max(watch.stray[axis], away)
        else:
            has_moved |= away > STIR * watch.stray[axis]
        has_moved |= away > SLIGHT * watch.span[axis] + JITTER * math.sqrt(watch.variance[axis] * share / 2)
    if has_moved:
        watch.windows, watch.summed, watch.total = 0, 0.0, 0.0
    return has_moved


@inlined
def _has_crept(watch: Record, effort: Record, u: float, ticks: float) -> bool:
    """For two windows, since a move in the last one may still be on its way."""
    watch.summed, watch.total = watch.summed + ticks, watch.total + u * ticks
    if watch.summed < watch.patience + watch.latency:
        return False
    watch.origin, had_crept = watch.total / watch.summed, watch.has_crept
    watch.usual = watch.origin if watch.windows <= NORM else watch.usual
    watch.has_crept = abs(watch.origin - watch.usual) > CREEP * (effort.back[0, 1] - effort.back[1, 1])
    watch.windows, watch.summed, watch.total = watch.windows + 1, 0.0, 0.0
    return bool(had_crept and watch.has_crept)


@inlined
def _begin_hurry(watch: Record, effort: Record) -> None:
    """The way it was going, as through a dead zone, unless that end is no effort."""
    side = int(watch.origin > watch.usual)
    effort.side, effort.wanted = side if effort.reach[side] else 1 - side, watch.origin
    watch.trying, watch.is_hurrying, watch.usual = 0, True, watch.origin
    can_reverse = effort.reach[1 - effort.side] != 0
    effort.ticks, watch.waited = 0.0, 0.0 if can_reverse else -LETTING_GO * (watch.patience + watch.latency)


@inlined
def _hurry(watch: Record, effort: Record, u: float, ticks: float, has_stirred: bool) -> bool:
    """Returns whether the action has been at its end for long enough."""
    window, end = watch.patience + watch.latency, effort.safe + effort.reach[effort.side]
    effort.ticks += ticks * (watch.waited >= 0 and _side(effort, u) == effort.side)
    watch.waited += ticks
    share = watch.waited / window
    if share < 0:
        share, end = share + LETTING_GO, effort.back[effort.side, 1]
    effort.wanted = watch.origin + (end - watch.origin) * min(share, 1.0) ** 2
    if has_stirred or watch.waited > LONGEST_REST * window:
        effort.side = watch.trying = -1
    return bool(watch.trying >= 0 and 2 * effort.ticks >= window)


@inlined
def _begin_trial(watch: Record, efforts: Boxed, index: int, actions: Floats, least: float) -> None:
    effort = efforts[index]
    watch.trying, watch.length, watch.tried, watch.waited = index, least + watch.latency / 2, 0.0, 0.0
    for other in range(len(efforts)):  # or the others would hide what this one does
        efforts[other].wanted = actions[other]
    effort.again = AGAIN * (effort.again if _is_tried(watch, effort, effort.side) else watch.patience)
    effort.wanted, effort.is_known[effort.side] = effort.back[effort.side, 0], False
    for axis in range(watch.dims):
        effort.place[effort.side, axis] = watch.anchor[axis] = watch.smoothed[axis]
        watch.heading[axis] = watch.residual[axis]
    watch.turn, watch.turned_for, watch.is_hurrying = 0.0, 0.0, False


@inlined
def _try(watch: Record, effort: Record, u: float, ticks: float, has_moved: bool) -> bool:
    """Returns whether the trial has shown nothing. Only ticks in which it was applied count."""
    first, end = effort.back[effort.side, 0], effort.safe + effort.reach[effort.side]
    is_applied = (u - end) / (first - end) > EFFORT
    watch.tried, watch.waited = watch.tried + ticks * is_applied, watch.waited + ticks * (not is_applied)
    effort.wanted = effort.back[effort.side, int(2 * watch.tried >= watch.length)]
    if has_moved or watch.waited > watch.patience + watch.latency:
        effort.is_known[effort.side], effort.side, watch.trying = True, -1, -1
    return bool(watch.trying >= 0 and watch.tried >= max(watch.length, watch.turned_for))


@inlined
def _is_sketched(watch: Record, effort: Record, state: Floats) -> bool:
    is_inside = True
    for axis in range(watch.dims):
        is_inside &= effort.extent[0, axis] <= state[axis] <= effort.extent[1, axis]
    return is_inside


@inlined
def _drift(watch: Record, effort: Record, state: Floats) -> float:
    total = effort.drift[0]
    for axis in range(watch.dims):
        x = 2 * (state[axis] - watch.middle[axis]) / watch.span[axis]
        if watch.is_periodic[axis]:
            total += effort.drift[1 + 2 * axis] * math.cos(math.pi * x)
            total += effort.drift[2 + 2 * axis] * math.sin(math.pi * x)
        else:
            total += effort.drift[1 + 2 * axis] * x
    return float(total)


@inlined
def _weigh(watch: Record, effort: Record, effect: float, state: Floats) -> int:
    """The stretch that has just ended."""
    side, axis = _side(effort, effort.held), effort.axis
    beyond = _apart(watch, axis, state[axis], effort.start) - effort.expected
    if abs(beyond) < VAIN * abs(effect * (effort.held - effort.safe)) * effort.elapsed:
        effort.vain[side] += 1
        is_dead = min(effort.vain[0], effort.vain[1]) >= FEWEST and effort.doubted >= watch.patience
        return FAULT if is_dead else NONE
    # What answers again was an outage. What answers only the other way is a wall, and worth learning.
    verdict = RECOVERED if effort.vain[side] >= 2 * FEWEST else NONE
    effort.vain[0] = effort.vain[1] = 0.0
    return verdict


@inlined
def _forecast(watch: Record, efforts: Boxed, index: int, state: Floats, actions: Floats, ticks: float) -> int:
    effort, verdict = efforts[index], NONE
    effort.doubted = (effort.doubted + ticks) * (effort.vain[0] + effort.vain[1] > 0)
    longest = SPARSEST * (effort.vain[0] + effort.vain[1]) * effort.stretch
    if effort.doubted > min(longest, LONGEST_REST * watch.patience):
        effort.vain[0] = effort.vain[1] = 0.0
    if effort.elapsed >= effort.stretch:
        verdict = _weigh(watch, effort, effort.effects[index], state)
        effort.elapsed = 0.0
    u = actions[index]
    side = _side(effort, u)
    if side < 0 or side != _side(effort, effort.held) or not _is_sketched(watch, effort, state):
        effort.elapsed = -effort.stretch
    effort.held = u
    if effort.elapsed < 0:
        effort.elapsed = min(effort.elapsed + ticks, 0.0)
        return verdict
    if not effort.elapsed:
        effort.start, effort.expected = state[effort.axis], 0.0
    effort.elapsed += ticks
    effort.expected += ticks * _drift(watch, effort, state)
    for other in range(len(efforts)):
        effort.expected += (
            ticks * effort.effects[other] * (actions[other] - efforts[other].safe) * (other != index)
        )
    return verdict


@kernel
def follow(watches: Boxed, efforts: Boxed, state: Floats, actions: Floats, ticks: float) -> int:
    """After a good sample, from which `actions` are in force for so many ticks. Returns a verdict."""
    watch, verdict = watches[0], NONE
    has_moved, watch.is_suspect = _has_moved(watch, state, ticks), watch.trying >= 0
    has_stirred = not watch.may_creep or _has_stirred(watch, has_moved, ticks)
    if watch.trying >= 0 and watch.is_hurrying:
        if _hurry(watch, efforts[0], actions[0], ticks, has_stirred):
            _begin_trial(watch, efforts, 0, actions, watch.patience + watch.latency / 2)
        return NONE
    if watch.trying >= 0:
        effort = efforts[watch.trying]
        if not _try(watch, effort, actions[watch.trying], ticks, has_moved):
            return NONE
        watch.culprit, watch.axis = watch.trying, -1
        effort_age = effort.ticks + watch.tried + watch.waited
        watch.age = min(max(effort_age, watch.rest), LONGEST_REST * watch.patience + 2 * watch.latency)
        watch.shown = min(watch.rest, effort_age)
        return FAULT
    for index in range(len(efforts)):
        effort = efforts[index]
        if effort.axis >= 0 and not watch.is_backstop:
            doubted = effort.doubted
            found = _forecast(watch, efforts, index, state, actions, ticks)
            if found and verdict != FAULT:
                verdict, watch.culprit, watch.axis = found, index, effort.axis
                watch.shown, watch.age = doubted, doubted + FEWEST * effort.stretch
        effort.was_tried = _is_tried(watch, effort, 0) or _is_tried(watch, effort, 1)
        is_effort = _is_effort(watch, effort, actions[index], ticks)
        is_tried = effort.side >= 0 and _is_tried(watch, effort, effort.side)
        if is_tried and effort.ticks < effort.again:
            continue
        watch.is_suspect |= effort.vain[0] + effort.vain[1] > 0
        if not is_effort:
            continue
        watch.is_suspect |= min(watch.rest, effort.ticks) >= SUSPECT * watch.patience
        # A plant that has taken long to come to rest is slow, and may take as long to leave it.
        least = min(effort.ticks / 2, LONGEST_REST * watch.patience)
        if effort.ticks >= effort.due and watch.rest >= least and watch.trying < 0 and not watch.is_gathering:
            _begin_trial(watch, efforts, index, actions, least)
    if watch.may_creep and _has_crept(watch, efforts[0], actions[0], ticks) and efforts[0].side < 0:
        _begin_hurry(watch, efforts[0])
    return verdict
