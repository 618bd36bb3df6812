"""The config's waiting times, with the defaults that follow from h and rho filled in."""

from dataclasses import dataclass

from cqctl.config.schema import Config


@dataclass(frozen=True)
class Timing:
    """All in seconds."""

    blind: float
    start: float
    hang: float
    resume: float
    recover_timeout: float
    settle: float
    reset_timeout: float


def timing(config: Config) -> Timing:
    h, limits, episode = config.loop.h, config.limits, config.episode
    a_while = max(0.5, 5 * h)
    too_long = max(60.0, 20 / config.objective.rho)
    # A stall of five ticks is no hang. On the plant's clock h says nothing of how long a step may take.
    hang = 0.4 + (min(5 * h, 2.0) if config.loop.clock == "wall" else 1.0)
    return Timing(
        blind=limits.blind_time or max(0.1, 2 * h),
        start=limits.start_time or max(3.0, 2 * h),
        hang=limits.hang_time or hang,
        resume=a_while if limits.resume_time is None else limits.resume_time,
        recover_timeout=limits.recover_timeout or too_long,
        settle=a_while if episode.settle_time is None else episode.settle_time,
        reset_timeout=episode.reset_timeout or too_long,
    )
