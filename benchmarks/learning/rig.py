"""A config run in this process through the real controller and driver, to be scored as it learns."""

import time

import numpy as np

from cqctl.config.catalogue import preset
from cqctl.config.drivers import make_driver
from cqctl.config.problem import method_of, problem_of
from cqctl.config.reader import read_tables, validate
from cqctl.control.controller import Controller
from cqctl.control.modes import Mode
from cqctl.learning.agent import Agent
from cqctl.learning.policy.greedy import Policy
from cqctl.runtime.clock import PlantClock
from tests.support.tables import merged


def tables_of(name, **changes):
    return merged(read_tables(preset(name)), changes)


def greedy(problem, q):
    """The frozen policy, from states (N, d) to actions (N, m)."""
    policy = Policy(problem, q)
    return lambda states: policy.actions[policy.many(states)[0]]


class Rig:
    def __init__(self, tables, seed):
        config = validate(merged(tables, {"loop": {"clock": "plant", "seed": seed}}))
        self.agent, self.driver = Agent(problem_of(config), method_of(config)), make_driver(config)
        self.controller = Controller(config, self.agent, self.driver)
        self.policy = greedy(self.agent.problem, self.agent.q)
        self.ticks, self.cpu = 0, 0.0
        self._clock = PlantClock(self.agent.backups, lambda seconds: None)
        self.driver.attach()
        self.driver.open()
        self.controller.begin()

    def run(self, until):
        controller, began = self.controller, time.process_time()
        for tick in range(self.ticks, until):
            controller.act(tick, self.driver.read(np.inf))
            controller.learn()
            self._clock.plan(self.agent.plan)
            if controller.mode_state.mode is Mode.FAULT:
                raise RuntimeError(f"tick {tick}: {controller.mode_state}")
        self.ticks, self.cpu = until, self.cpu + time.process_time() - began
