"""The look-ahead's times, and the tables that turn a state and a plan into a forecast at them."""

import math

import numpy as np

from cqctl.jit import kernel
from cqctl.learning.arrays import Boxed, Floats, Integers
from cqctl.learning.lookahead.law import KNOTS, PAST, POINTS, Law
from cqctl.learning.model.response import SIZE, coast
from cqctl.learning.slices import PAUSE, Job, Work, charge

LAST_KNOT, LAST_POINT = 0.6, 2.0  # 1/ρ
LONGEST = 4000  # steps to the last point, whatever ρ is


def spread_out(count: int, first: int, last: float) -> Floats:
    """Whole steps, each gap about the same factor wider than the one before."""
    times = [first]
    for left in range(count - 1, 0, -1):
        start = times[-1] + 1.5
        times.append(max(times[-1] + 1, round(start * ((last + 1.5) / start) ** (1 / left) - 1.5)))
    return np.array(times, np.float64)


@kernel
def _coast(responses: Boxed, which: Floats, x: Floats, out: Floats, start: int, stop: int) -> None:
    for step in range(start, stop):
        out[step] = x[0]
        coast(responses[int(which[0])], x)


class Tables:
    """It fills those of `law` from the responses in it. `decay` is ρ times a step."""

    def __init__(self, law: Law) -> None:
        self._law, self._design = law, law.designs[0]
        self._states, self._actions = law.from_past.shape[:2]
        self._which, self._x, self._trace = np.zeros(1), np.zeros(SIZE), np.zeros(LONGEST + 2 * PAST)
        self._coast = Job(_coast, law.responses, self._which, self._x, self._trace, ns=10)
        # The effect of a unit of each action for one step, by the steps since. It has no dead time.
        self._pulses = np.zeros((self._states, self._actions, len(self._trace)))

    def fill(self, decay: float) -> Work:
        law, design, size = self._law, self._design, len(self._law.matrix)
        first = self._place_times(decay)
        yield charge(60_000)
        ahead = design["ahead"].astype(int)
        hats = np.zeros((KNOTS, ahead[-1]))  # each knot's share in the action, step by step
        for hat, corner in zip(hats, np.eye(KNOTS), strict=True):
            hat[:] = np.interp(np.arange(len(hat)), design["knot"], corner)
            yield PAUSE
        for state, response in enumerate(law.responses):
            for k, unit in enumerate(np.eye(response["order"] + 1)):
                yield from self._free_run(state, unit, ahead[-1] + 1)
                design["from_state"][state, k] = self._trace[ahead]
            for action in range(self._actions):
                yield from self._convolve(state, action, hats, ahead)
        each = np.eye(self._actions)
        if design["signals"] > self._states:
            law.matrix[:, self._states * POINTS : -2 * size] = np.kron(each, hats[:, ahead - first - 1])
            yield charge(40_000)
        law.matrix[:, -2 * size : -size] = np.eye(size)
        law.matrix[:, -size:] = np.kron(each, np.eye(KNOTS) - np.eye(KNOTS, k=1))
        yield charge(60_000)

    def step_responses(self, steps: float = math.inf) -> Floats:
        """[state, action, step], with no dead time. They end at the last point, if not before."""
        return self._pulses[:, :, : int(min(steps, self._design["ahead"][-1]))].cumsum(axis=2)

    def effect_of_pulse(self, action: int, steps: float) -> Floats:
        """The most that a unit of it, held for so long, moves each state."""
        sums = self.step_responses()[:, action]
        steps = int(min(steps + 1, sums.shape[1] - 1))
        sums[:, steps:] -= sums[:, :-steps].copy()
        return np.asarray(abs(sums).max(axis=1))

    def crossing(self, state: int, action: int, most: float) -> float:
        """Steps in which half the action's range takes the state from rest across its own, up to `most`."""
        sums = self._pulses[state, action, : int(min(most, self._design["ahead"][-1]))].cumsum()
        return float(np.flatnonzero(abs(sums) >= 2).min(initial=math.ceil(most)))

    def _place_times(self, decay: float) -> int:
        """Returns the steps in which no action can have an effect."""
        design, dead_times = self._design, self._law.responses["dead_time"][:, : self._actions]
        acting = dead_times[abs(self._law.responses["b"][:, : self._actions]).any(axis=2)]
        first, last = int(acting.min(initial=dead_times.max())), int(dead_times.max())
        design["memory"] = last + 2
        knots = design["knot"] = spread_out(KNOTS, 0, LAST_KNOT / decay)
        design["gap"] = np.diff(knots, prepend=-1.0)
        design["knot_share"] = np.exp(-decay * (knots - design["gap"] / 2))
        points = spread_out(POINTS, 1, LAST_POINT / decay + last - first)
        edges = np.concatenate([[0.0], (points[1:] + points[:-1] - 1) / 2, [math.inf]])
        design["ahead"], design["share"] = points + first, -np.diff(np.exp(-decay * edges)) / decay
        return first

    def _free_run(self, state: int, x: Floats, steps: int) -> Work:
        self._which[0], self._x[:] = state, 0.0
        self._x[: len(x)] = x
        return self._coast(steps)

    def _convolve(self, state: int, action: int, hats: Floats, ahead: Integers) -> Work:
        """The effect at each point of this action's knots, and of what is still on its way."""
        law, response, ages = self._law, self._law.responses[state], np.arange(1, self._design["memory"] + 1)
        length, pulse = ahead[-1] + len(ages) + 1, self._pulses[state, action]
        yield from self._free_run(state, response["b"][action, : response["order"]], length)
        pulse[1 : length + 1] = self._trace[:length]
        whole, share = int(response["dead_time"][action]), response["dead_time"][action] % 1
        # The two whole dead times that it lies between: each one's share of a pulse, by the steps since.
        early, late = np.zeros((2, length + whole + 1))
        early[whole:-1], late[whole + 1 :] = (1 - share) * pulse[:length], share * pulse[:length]
        both, knots = early + late, law.matrix[action * KNOTS : (action + 1) * KNOTS, state * POINTS :]
        yield PAUSE
        for point, steps in enumerate(ahead):
            knots[:, point] = np.einsum("kt,t", hats[:, :steps], both[steps:0:-1])
            waiting = early[steps + ages] * (ages <= whole) + late[steps + ages] * (ages <= whole + 1)
            law.from_past[state, action, : len(ages), point] = waiting
            yield PAUSE
