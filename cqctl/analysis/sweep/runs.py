"""One run of a sweep, as a worker does it. It touches no state directory."""

import contextlib
import math
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from cqctl.analysis.evaluate.places import simulate
from cqctl.analysis.evaluate.summary import charged
from cqctl.analysis.evaluate.trial_runner import score_type
from cqctl.analysis.evaluate.trials import Case, Schedule, Trial, trial_ticks
from cqctl.config.drivers import make_driver
from cqctl.config.problem import method_of, problem_of
from cqctl.config.schema import Config
from cqctl.control.controller import Controller
from cqctl.control.modes import Mode
from cqctl.driver import Driver
from cqctl.errors import CqctlError
from cqctl.learning.agent import Agent
from cqctl.learning.problem import End
from cqctl.runtime.clock import PlantClock


class Job(NamedTuple):
    config: Config
    folder: Path  # where a user's driver may be
    seed: int
    marks: list[int]  # the ticks after which the policy is scored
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
    examined = make_driver(job.config, job.folder)
    loop = job.config.loop.model_copy(update={"seed": job.seed})
    config = job.config.model_copy(update={"loop": loop})
    agent, driver = Agent(problem_of(config), method_of(config)), make_driver(config, job.folder)
    controller, clock = Controller(config, agent, driver), PlantClock(agent.backups, lambda _: None)
    points: list[Point] = []
    try:
        driver.attach()
        driver.open()
        with contextlib.closing(driver):
            controller.begin()
            for first, mark in zip([0, *job.marks], job.marks, strict=False):
                for index in range(first, mark):
                    controller.act(index, clock.next_sample(driver.read))
                    controller.learn()
                    if controller.mode_state.mode is Mode.FAULT:
                        return Curve(points, f"at tick {index}: {controller.mode_state.fault}")
                    clock.plan(agent.plan)
                points.append(Point(mark, mark * loop.h, *_score(config, agent, examined, job.trials)))
    except CqctlError as error:
        return Curve(points, str(error))
    return Curve(points)


def _score(config: Config, agent: Agent, driver: Driver[Any], trials: int) -> tuple[float, int, int]:
    case, scores = Case(config.parameters, agent.q), np.zeros(trials, score_type(config))
    schedule = Schedule([Trial(pair, True, case) for pair in range(trials)], trial_ticks(config, None))
    counters = agent.arrays["counters"].copy()
    simulate(config, agent, driver, schedule, scores)
    agent.arrays["counters"][:] = counters  # a trial's end cancels the jump that learning was in
    successes, failures = (int((scores["end"] == end).sum()) for end in (End.SUCCESS, End.FAILURE))
    return float(charged(scores, schedule.ticks).mean()), successes, failures


def marks(ticks: int, count: int) -> list[int]:
    """Each is twice the one before, since learning is quickest at first."""
    return sorted({math.ceil(ticks / 2**i) for i in range(count)})
