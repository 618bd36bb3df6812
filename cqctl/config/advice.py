"""What is legal in a config but seldom meant."""

from collections.abc import Iterator

from cqctl.config.schema import Config


def warnings_for(config: Config, simulated: bool) -> Iterator[str]:
    h = config.loop.h
    if not simulated and config.limits.trip is None:
        yield "limits.trip is not set, so nothing stops the rig while it explores. Give the hard limits."
    if config.objective.rho * h * config.loop.hold > 1:
        yield "objective.rho is so high that the policy looks less than one decision ahead. It is in 1/s."
    if config.limits.blind_time is not None and config.limits.blind_time <= h:
        yield "limits.blind_time is no longer than h, so a single bad sample is a fault."
    for name, action in config.action.items():
        if action.delay > 20 * h:
            yield f"action.{name}.delay is {action.delay / h:.0f} ticks. It is in seconds."
        if len(action.values) == 1 and len(config.action) == 1:
            yield f"action.{name}.values has one value, so there is nothing to choose."
