"""The real controller on a virtual clock, around a plant of lags that a test can break."""

import math
from collections import deque

import numpy as np

from cqctl.analysis.offline import make_agent
from cqctl.config.reader import validate
from cqctl.control.controller import Controller, NoOutputs
from cqctl.control.modes import Mode, ModeState
from tests.support.tables import merged

HEATER = {
    "loop": {"h": 2},
    "parameters": {"setpoint": 45},
    "state": {"y": {"range": [20, 70]}},
    "action": {"u": {"range": [0, 100], "safe": 0}},
    "objective": {"rho": 0.004, "cost": "abs(y - setpoint)"},
}


class Lags:
    """`lags` are in ticks, and `inf` is an integrator. `drive` bends the action, and `sense` the reading."""

    def __init__(self, lags=(10, 50), dead_time=4, gain=0.6, rest=22.0, noise=0.05, seed=0):
        self.lags, self.gain, self.rest, self.noise = lags, gain, rest, noise
        self.x, self.pipe = [0.0] * len(lags), deque([0.0] * dead_time)
        self.load, self.drive, self.sense, self.wall = 0.0, float, float, math.inf
        self._random = np.random.default_rng(seed)

    @property
    def y(self):
        return self.rest + self.x[-1]

    def sample(self):
        return {"y": self.sense(self.y) + self.noise * self._random.normal()}

    def step(self, u):
        self.pipe.append(self.drive(u) + self.load)
        inflow = self.gain * self.pipe.popleft()
        for index, lag in enumerate(self.lags):
            inflow = self.x[index] = self.x[index] + (
                inflow if lag == math.inf else (inflow - self.x[index]) / lag
            )
        if self.y > self.wall:
            self.x = [0.0] * (len(self.x) - 1) + [self.wall - self.rest]


class ClosedLoop:
    def __init__(self, plant, tables=HEATER, mode="learn", learnt=None, **changes):
        self.plant, self.tables, self.tick = plant, merged(tables, changes), 0
        config = validate(self.tables, with_driver=False)
        self.agent = make_agent(config)
        if learnt:
            self.agent.restore(learnt.agent.stored(), learnt.agent.problem)
        self.controller = Controller(config, self.agent, NoOutputs(), ModeState(Mode(mode), Mode(mode)))
        self.controller.begin()

    @property
    def fault(self):
        return self.controller.mode_state.fault

    def run(self, ticks, **parameters):
        """Returns the true values and the actions. A fault that is new ends it."""
        controller, was, trace = self.controller, self.fault, []
        controller.set_parameters(parameters)
        while len(trace) < ticks and self.fault == was:
            controller.act(self.tick, self.plant.sample())
            controller.learn()
            work = self.agent.backups
            while work > 0 and (done := controller.plan()):
                work -= done
            trace.append((self.plant.y, *controller.action))
            self.plant.step(*controller.action)
            self.tick += 1
        return np.transpose(trace)

    def tour(self, setpoints, ticks=150):
        """The summed error over these setpoints."""
        return sum(abs(self.run(ticks, setpoint=setpoint)[0] - setpoint).sum() for setpoint in setpoints)
