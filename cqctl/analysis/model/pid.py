"""Gains for [baseline], for those who must keep their PID.

They make the squared errors after a step of the setpoint and of the load least, within a robustness.
"""

import itertools
import math
from typing import NamedTuple

import numpy as np

from cqctl.analysis.model.linear import Channel, Complexes
from cqctl.control.baseline import DERIVATIVE_GAIN
from cqctl.learning.arrays import Floats

PEAKS = 1.6, 1.25  # of the sensitivity, and of its complement
STRICT = 16  # the power of any excess over those that multiplies the cost: only need will pay for it
FRAILEST = 3.5  # a sensitivity's peak
FREQUENCIES = 300
NOISIEST = 0.02  # of the action's range: what the sensor's noise may move it
TYPICAL_STEP = 0.1  # of the state's range: an error that may ask for
HARDEST = 2.0  # so many times the action's range
CALM = 1.5  # the least Ti / Td: below it the PID rings, and a saturated action may lose the loop
CHUNK = 200  # tries at a time, for the memory's sake
WORTH = 0.6  # a derivative must bring the squared error down to this
SLOWEST = 1e-3  # times ρ: the lowest frequency


class Gains(NamedTuple):
    kp: float
    ki: float
    kd: float
    peak: float  # of the sensitivity


class Tuner:
    """`reach` is the action's range over the state's, and `noise` the sensor's over the state's range."""

    def __init__(self, channel: Channel, h: float, rho: float, reach: float, noise: float) -> None:
        self._omega = omega = np.geomspace(SLOWEST * rho, math.pi / channel.seconds, FREQUENCIES)
        z = np.exp(1j * omega * channel.seconds)
        self._plant = channel.frequency_response(z)
        self._difference = (1 - np.exp(-1j * omega * h)) / h
        self._open = np.prod(1 - channel.poles / z[:, None], axis=1) * (1 - 1 / z)
        self._highest_kp, self._loudest = reach * HARDEST / TYPICAL_STEP, reach * NOISIEST / max(noise, 1e-12)
        self._is_turning = omega * channel.delay * channel.seconds > 4 * math.pi  # too fast to follow

    def tune(self) -> Gains | None:
        """None if no PID holds this plant with any margin."""
        (pi_cost, pi), (pid_cost, pid) = self._search(False), self._search(True)
        best = pid if pid_cost < WORTH * pi_cost else pi
        return best if math.isfinite(min(pi_cost, pid_cost)) and best.peak < FRAILEST else None

    def _search(self, has_derivative: bool) -> tuple[float, Gains]:
        """Over the frequency at which the loop's gain is 1, and the PID's times as multiples of that."""
        axes = [
            np.log(self._omega[[0, -1]]),
            np.log([0.1, 40]),
            np.log([0.05, 3] if has_derivative else [1, 1]),
        ]
        counts = (36, 9, 6 if has_derivative else 1)
        tries = np.array(list(itertools.product(*map(np.linspace, *np.transpose(axes), counts))))
        widths = np.ptp(axes, axis=1) / np.maximum(np.subtract(counts, 1), 1)
        around = np.unique(
            np.array(list(itertools.product(np.linspace(-1, 1, 7), repeat=3))) * widths, axis=0
        )
        chunks = np.array_split(tries, math.ceil(len(tries) / CHUNK))
        found = {
            sign: np.concatenate([self._costs(chunk, sign, has_derivative)[0] for chunk in chunks])
            for sign in (1, -1)
        }
        sign = min(found, key=lambda sign: found[sign].min())
        middle = tries[found[sign].argmin()]
        for shrink in (1.0, 0.5, 0.25, 0.1):
            tries = middle + shrink * around
            costs, gains = self._costs(tries, sign, has_derivative)
            middle = tries[costs.argmin()]
        return costs.min(), Gains(*gains[costs.argmin()].tolist())

    def _costs(self, tries: Floats, sign: int, has_derivative: bool) -> tuple[Floats, Floats]:
        """Infinite where the loop is unstable, too hard or too loud. With each one's gains and peak."""
        omega, (crossing, integral, derivative) = self._omega, np.exp(tries).T
        ti, td = (integral / crossing)[:, None], (has_derivative * derivative / crossing)[:, None]
        on_error = 1 + 1 / (ti * self._difference)
        shape = on_error + td * self._difference / (1 + td / DERIVATIVE_GAIN * self._difference)
        at_crossing = abs(1 + 1 / (1j * integral) + 1j * has_derivative * derivative)
        kp = sign / (np.interp(crossing, omega, abs(self._plant)) * at_crossing + 1e-300)
        loop: Complexes = kp[:, None] * shape * self._plant
        sensitivity = 1 / (1 + loop)
        peak = abs(sensitivity).max(axis=1)
        # By the argument principle, the closed loop's polynomial is positive at rest and does not wind
        # round 0 if its roots are all stable.
        polynomial = (1 + loop) * self._open
        start = np.angle(polynomial[:, 0])
        end = start + np.angle(polynomial[:, 1:] / polynomial[:, :-1]).sum(axis=1)
        is_good = (abs(start) < math.pi / 2) & (abs(end) < math.pi / 2)
        is_good &= (abs(loop[:, self._is_turning]) < 1 - 1 / PEAKS[0]).all(axis=1)
        excess = np.maximum(peak / PEAKS[0], abs(1 - sensitivity).max(axis=1) / PEAKS[1]).clip(1, 1e3)
        is_good &= (abs(kp) < self._highest_kp) & (abs(kp * shape[:, -1]) < self._loudest)
        is_good &= ti[:, 0] >= CALM * td[:, 0]
        weights = np.gradient(omega) / omega**2
        after_load = abs(self._plant * sensitivity) ** 2 @ weights
        after_step = abs(1 - kp[:, None] * on_error * self._plant * sensitivity) ** 2 @ weights
        costs = np.where(is_good, np.sqrt(after_load * after_step) * excess**STRICT, np.inf)
        return costs, np.column_stack([kp, kp / ti[:, 0], kp * td[:, 0] + 0.0, peak])
