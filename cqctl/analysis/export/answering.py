"""The C that tells whether the plant still answers its actuator."""

import math
from collections.abc import Iterator
from types import ModuleType
from typing import Any

from cqctl.analysis.export.spelling import filled, single, singles
from cqctl.config.schema import Config
from cqctl.control import efforts
from cqctl.control.answering import may_creep, patience_and_latency, sides
from cqctl.learning.estimator import answering
from cqctl.learning.regulation import Regulation


def _constants(module: ModuleType) -> dict[str, float]:
    return {
        name: value for name, value in vars(module).items() if name.isupper() and isinstance(value, float)
    }


def efforts_code(config: Config) -> str:
    patience, latency = patience_and_latency(config)
    rows = []
    for actuator in config.action.values():
        reach, back = zip(*sides(actuator), strict=True)
        rows.append(
            f"    {{{single(actuator.safe)}, {singles(reach)}, {{{', '.join(map(singles, back))}}}}},"
        )
    return filled(
        "efforts.h.in",
        **_constants(efforts),
        is_on=int(patience < math.inf),
        NORM=efforts.NORM,
        may_creep=int(may_creep(config)),
        patience=repr(float(patience) if patience < math.inf else 0.0),
        latency=repr(float(latency)),
        ends="\n".join(rows),
        spans=singles((s.range[1] - s.range[0]) * (-1 if s.periodic else 1) for s in config.state.values()),
    )


def law_parts(config: Config, regulation: Regulation) -> dict[str, object]:
    """For law/answering.h.in, but for its table."""
    is_trusted = int(regulation.regulator.step["is_vigilant"])
    sees_leaps = int(is_trusted and not config.limits.response_time)
    return {**_constants(answering), "is_trusted": is_trusted, "sees_leaps": sees_leaps}


def grounds(config: Config, regulation: Regulation) -> Iterator[tuple[Any, ...]]:
    """In the order of cqctl_grounds."""
    regulator, seconds = regulation.regulator, config.limits.response_time
    for it in regulator.step["suspicions"][: len(config.action)]:
        response = regulator.law.responses[it["state"]]
        steps = seconds and seconds / (config.loop.h * int(regulator.running.histories["step"][0]))
        times = (steps, steps) if steps else (it["patience"], it["longest"])
        state = -1 if steps == math.inf else it["state"]
        yield state, it["low"], it["high"], it["safe"], *times, response["usual_load"], response["noise"]
