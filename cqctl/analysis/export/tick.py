"""The C tick: what control/controller.py does in mode frozen, on a rig that cannot reset itself."""

import math
from collections.abc import Iterator, Mapping

from cqctl.analysis.export.answering import efforts_code
from cqctl.analysis.export.profiles import profile_parts
from cqctl.analysis.export.spelling import filled, single
from cqctl.config.names import Names, baseline_action
from cqctl.config.schema import Baseline, Config
from cqctl.config.timing import timing
from cqctl.control import baseline, episodes, health

MOST_TICKS = 2**31 - 200  # C counts in 32 bits
PID_MEMORY = """
    struct {
        double integral, slope, measured;
        float wanted;
        uint32_t ran_at;
        int has_run;
    } pid;"""


def tick(config: Config, places: Mapping[str, int], want: str) -> str:
    """`places` says where each signal and expression is in the C frame. `want` is the policy's C."""
    h, times = config.loop.h, timing(config)
    settles, is_pid = "episode.settled" in places, "baseline.signal" in places
    law = _pid(config, config.baseline, places) if config.baseline and is_pid else _laws(config, places)
    stuck = [(name, signal.stuck_after) for name, signal in config.signal.items() if signal.stuck_after]
    return filled(
        "tick.h.in",
        want=want,
        efforts=efforts_code(config),
        actuators="\n".join(_actuators(config)),
        pid_memory=PID_MEMORY if is_pid else "",
        baseline=law,
        has_baseline=int(bool(law)),
        trip=_value(places, "limits.trip"),
        start=_at_least(times.start, h, 1),
        blind=_at_least(times.blind, h, 1),
        tolerated=round(100 * health.TOLERATED),
        most_debt=f"{int(min(100 * health.most_debt(config) + 1e-6, MOST_TICKS))}L",
        sensor_count=len(stuck),
        stuck="".join(
            f"    if (cqctl_stuck(rig, now, {index}, {places[name]}, {_at_least(patience, h)})) "
            "return CQCTL_FAULT_STUCK;\n"
            for index, (name, patience) in enumerate(stuck)
        ),
        recover=_value(places, "limits.recover"),
        resume=_value(places, "limits.resume"),
        resume_time=_at_least(times.resume, h),
        recover_timeout=_at_most(times.recover_timeout, h),
        failure=_value(places, "episode.failure"),
        settled=f"{_value(places, 'episode.settled')} != 0" if settles else "!failure",
        settle_time=_at_least(times.settle if settles else 0.0, h),
        settle_timeout=_at_most(episodes.settling_timeout(config), h),
        after_settling="\n        if (rig->fresh) rig->signals.age = 0;" if settles else "",
        most_instant_ends=episodes.MOST_INSTANT_ENDS,
        **profile_parts(config, places),
    )


def _value(places: Mapping[str, int], key: str) -> str:
    return f"now->value[{places[key]}]" if key in places else "0.0"


def _at_least(seconds: float, h: float, fewest: int = 0) -> str:
    """The fewest ticks that last so long."""
    return f"{max(fewest, math.ceil(min(seconds / h - 1e-6, MOST_TICKS)))}UL"


def _at_most(seconds: float, h: float) -> str:
    return f"{math.floor(min(seconds / h + 1e-6, MOST_TICKS))}UL"


def _actuators(config: Config) -> Iterator[str]:
    for action in config.action.values():
        span = (*action.span, action.safe)
        step = action.slew * config.loop.h if action.slew else math.inf
        spelt = repr(step) if step < max(span) - min(span) else "DBL_MAX"
        yield f"    {{{', '.join(map(single, span))}, {spelt}, {_at_least(action.dwell, config.loop.h)}}},"


def _laws(config: Config, places: Mapping[str, int]) -> str:
    keys = {name: f"baseline.actions.{name}" for name in config.action}
    return "".join(
        f"    wanted[CQCTL_ACTION_{name}] = cqctl_single({_value(places, key)});\n"
        for name, key in keys.items()
        if key in places
    )


def _pid(config: Config, gains: Baseline, places: Mapping[str, int]) -> str:
    low, high = Names(config).wrap(str(gains.signal)) or (0.0, 0.0)
    return filled(
        "pid.h.in",
        measured=_value(places, "baseline.signal"),
        setpoint=_value(places, "baseline.setpoint"),
        period=high - low,
        patience=_at_most(baseline.patience(config.loop.h), config.loop.h),
        tau=baseline.filter_time(gains, config.loop.h),
        action=f"CQCTL_ACTION_{baseline_action(config)}",
        **gains.model_dump(include={"kp", "ki", "kd", "bias"}),
    )
