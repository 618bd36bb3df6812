"""One run of a sweep, as a worker does it. It touches no state directory."""

import math
from pathlib import Path
from typing import Any, NamedTuple

from cqctl.analysis.evaluate.summary import mean_costs
from cqctl.analysis.evaluate.trial_runner import simulate_trials
from cqctl.analysis.evaluate.trials import OperatingPoint, Schedule, Trial, trial_ticks
from cqctl.analysis.offline import OfflineLoop, make_agent, with_keys
from cqctl.config.drivers import make_driver
from cqctl.config.parameters import moving
from cqctl.config.schema import Config
from cqctl.control.controller import Controller
from cqctl.driver import Driver
from cqctl.errors import CqctlError
from cqctl.learning.agent import Agent
from cqctl.learning.problem import End


class Job(NamedTuple):
    config: Config
    folder: Path  # where a user's driver may be
    seed: int
    score_at: list[int]  # the ticks after which the policy is scored
    trials: int


class Point(NamedTuple):
    ticks: int
    seconds: float  # of plant time
    cost: float  # the frozen policy's mean rate, as `cqctl eval` measures it
    successes: int
    failures: int


class Curve(NamedTuple):
    points: list[Point]
    fault: str | None = None  # what ended the run early


def learning_curve(job: Job) -> Curve:
    # Trials keep the config's seed, so that every run is scored from the same starts.
    trial_driver, config = make_driver(job.config, job.folder), with_keys(job.config, loop={"seed": job.seed})
    agent, driver, points = make_agent(config), make_driver(config, job.folder), []
    try:
        with OfflineLoop(Controller(config, agent, driver), driver) as loop:
            for ticks in job.score_at:
                loop.run(ticks)
                score = _score(config, agent, trial_driver, job.trials)
                points.append(Point(ticks, ticks * config.loop.h, *score))
    except CqctlError as error:
        return Curve(points, str(error))
    return Curve(points)


def _score(config: Config, agent: Agent, driver: Driver[Any], trials: int) -> tuple[float, int, int]:
    point = OperatingPoint(agent.parameters, agent.live_policy)
    if moving(config):  # trials change the parameters and plan for them, which the learner must not notice
        learner, agent = agent, make_agent(config, point.parameters)
        agent.restore(learner.stored(), agent.problem)
    schedule = Schedule([Trial(pair, True, point) for pair in range(trials)], trial_ticks(config, None))
    scores = simulate_trials(config, agent, driver, schedule)
    successes, failures = (int((scores["end"] == end).sum()) for end in (End.SUCCESS, End.FAILURE))
    return float(mean_costs(scores, schedule.ticks).mean()), successes, failures


def scoring_ticks(ticks: int, count: int) -> list[int]:
    """Each is twice the one before, since learning is quickest at first."""
    return sorted({math.ceil(ticks / 2**i) for i in range(count)})
