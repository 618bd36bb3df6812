"""A user's own driver: x' = u, with no link at all."""

import math
import os
import random
import time
from pathlib import Path

from cqctl.driver import BadSample, Driver, Drop

DRIVER = {"kind": f"{__name__}:Integrator"}


class Integrator(Driver):
    x, u = 0.5, 0.0

    def read(self, deadline):
        self.x = min(max(self.x + self.u * self.rig.h, -1), 1)
        return {"x": self.x}

    def write(self, action):
        self.u = action["u"]


class Booting(Integrator):
    """It holds the start up until a file appears."""

    def attach(self):
        while not Path("booted").exists():
            time.sleep(0.01)

    def start(self):
        Path("enabled").touch()


class SlowToOpen(Integrator):
    def open(self):
        time.sleep(2.5)
        os.sched_setscheduler(0, os.SCHED_IDLE, os.sched_param(0))  # so that the supervisor runs first


class Unruly(Integrator):
    """Now and then, everything that a driver can do."""

    def open(self):
        self._random, self._time = random.Random(), 0.0

    def read(self, deadline):
        self._time += self.rig.h
        sample = super().read(deadline) | {"time": self._time, "u": self._random.choice([-1, 0.3, 1])}
        oddities = [
            {"x": math.nan},
            {"x": 99},
            {"x": "high"},
            {"terminated": 1},
            {"truncated": 1},
            {"time": 0},
        ]
        oddities += [{"u": math.nan}, {"u": None}, {"x": None, "truncated": 1}]
        luck = self._random.random()
        if luck < 0.02:
            return BadSample(self._random.choice([Drop.STALE, Drop.RESTARTED]))
        return sample | self._random.choice(oddities) if luck < 0.08 else sample

    def reset(self):
        if can := self._random.random() < 0.5:
            self.x = self._random.uniform(-1, 1)
        return can
