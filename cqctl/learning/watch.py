"""Judges the model by its forecast of each new sample: is it accurate, out of date, or has the plant changed?

A change shows as a run of bad forecasts, which a CUSUM finds. So do a wall or a sharp cost, so an output that
has often been surprising needs a longer run, and a run that stays in one place counts for less.
"""

import numpy as np

from cqctl.jit import inlined, kernel
from cqctl.learning.grid import Boxed, Floats, Record
from cqctl.learning.regression import NOISE, TAIL, predict
from cqctl.learning.samples import COST, COUNT, SERIAL
from cqctl.learning.sizing import FEATURES, MAX_DIMS

SMALL = 0.01  # of an output's spread: errors below this do not matter
UNKNOWN = 0.2  # of an output's spread: a sample where the model is this unsure is news, whatever its error
SURE = 0.015  # of an output's spread: only a forecast about this sure is a full witness of a change
SURPRISE = 9.0  # squared error, in variances
DRIFT = 2.0  # the CUSUM adds each squared error less this, and less what the output's usual surprises add
GLARING = 25.0  # no squared error counts for more
MOST_EVIDENCE = 9.0  # from one sample, so that a glitch or a tap raises no alarm
ALARM = 30.0
COST_ALARM = 120.0  # costs have more kinks than dynamics, and seldom change unannounced
ROUGHNESS = 15.0  # times the share of surprises: what that adds to ALARM, as a factor
MEMORY = 500  # samples over which that share is taken
ELSEWHERE = 0.1  # distance in features from the last sample at which a sample counts in full
RECENT = 50  # samples in the reported error

OUTPUTS = MAX_DIMS + 1
WATCH = np.dtype(
    [
        ("point", "f8", FEATURES),  # of the sample in hand
        ("arrival", "f8", FEATURES),  # the same with its successor
        ("last", "f8", FEATURES),
        ("news", "i8"),  # whether the sample in hand calls for a new fit
        ("since", "f8"),  # after an alarm, the serial of the first sample of its run; else -1
        ("settled", "i8"),  # whether to look for outliers and changes
        ("weight", "f8"),
        ("judged", "f8"),
        ("outlying", "f8", OUTPUTS),
        ("squared", "f8", OUTPUTS),  # recent errors, as a share of the spread
        ("rough", "f8", OUTPUTS),
        ("suspicion", "f8", OUTPUTS),
        ("threshold", "f8", OUTPUTS),
        ("first", "f8", OUTPUTS),
    ]
)


@inlined
def misfit(fit: Record, point: Floats, observed: float, count: float) -> tuple[float, float, float]:
    """For unit size: a forecast's squared error, its variance, and that of the noise."""
    mean, weights, left = predict(fit, point)
    squared = ((observed - fit.mean) / fit.unit - mean) ** 2
    return squared, weights + left + SMALL**2, fit.variance[NOISE] / count


@inlined
def outlying(squared: float, doubt: float, noise: float) -> float:
    """The factor on a sample's noise that makes its error believable."""
    return max(1.0, (squared / TAIL - doubt) / noise)


@inlined
def _begin(watch: Record, state_features: int) -> None:
    moved = 0.0
    for i in range(state_features):
        moved += (watch.point[i] - watch.last[i]) ** 2
        watch.last[i] = watch.point[i]
    watch.weight = min(0.2 + np.sqrt(moved) / ELSEWHERE, 1.0)
    watch.news, watch.since = 0, -1.0
    watch.judged += 1


@inlined
def _suspect(watch: Record, output: int, score: float, serial: float, alarm: float) -> None:
    if watch.suspicion[output] == 0:
        watch.first[output], watch.threshold[output] = serial, alarm * (1 + ROUGHNESS * watch.rough[output])
    usual = DRIFT + GLARING * watch.rough[output]
    evidence = min(watch.weight * (min(score, GLARING) - usual), MOST_EVIDENCE)
    watch.suspicion[output] = max(0.0, watch.suspicion[output] + evidence)
    if watch.suspicion[output] > watch.threshold[output]:
        watch.since = watch.first[output]


@kernel
def judge(watches: Boxed, fits: Boxed, row: Floats, state_features: int, start: int, stop: int) -> None:
    """Judge a range of the outputs of the sample whose features are in `point`."""
    watch = watches[0]
    if start == 0:
        _begin(watch, state_features)
    for output in range(start, stop):
        fit, observed = fits[output], row[COST - len(fits) + 3 + output]
        watch.outlying[output] = 1.0
        if fit.unit == 0 or np.isnan(observed):
            watch.news |= abs(observed - fit.mean) > 1e-6 * abs(fit.mean)
            continue
        is_cost = output == len(fits) - 3
        squared, doubt, noise = misfit(fit, watch.arrival if is_cost else watch.point, observed, row[COUNT])
        surprise = squared > SURPRISE * (doubt + noise)
        watch.news |= surprise or doubt > UNKNOWN**2 + noise
        watch.squared[output] += (min(squared, 1.0) - watch.squared[output]) / min(watch.judged, RECENT)
        if watch.settled:
            watch.outlying[output] = outlying(squared, doubt, noise)
            # Standing still against the forecast is what a wall or stiction does.
            blocked = (observed / fit.unit) ** 2 < 4 * noise + 0.01 * squared
            score = 0.0 if blocked else squared / (doubt + noise)
            # Far from its samples the model errs by more than it admits, which shows no change.
            score = min(score, DRIFT + GLARING * min((SURE**2 + noise) / (doubt + noise), 1.0) ** 2)
            _suspect(watch, output, score, row[SERIAL], COST_ALARM if is_cost else ALARM)
            fading = watch.weight * watch.rough[output]
            watch.rough[output] += (surprise - fading) / min(watch.judged + RECENT, MEMORY)
