"""Simulated rigs that can break. Beside its fields, each sends the true value of one as `truth`."""

import contextlib
import io
import math
import random

from cqctl.driver import Driver
from cqctl_sim.settings import Setup
from cqctl_sim.sim_driver import SimDriver

DAY = 86_400  # s


class Breakage(Setup):
    truth: str
    begins: float = 0.0  # s into the run
    lasts: float = math.inf
    reads: dict[str, float] = {}  # noqa: RUF012  fields that show this, with their usual noise
    settles: float = 0.0  # s: the time constant with which they get there
    hum: float = 0.0  # the deviation of further noise on them
    sticks: list[str] = []  # noqa: RUF012  fields that keep their last value, likewise
    freezes: list[str] = []  # noqa: RUF012  fields that repeat their last reading, with no noise
    shifts: dict[str, float] = {}  # noqa: RUF012
    drives: dict[str, float] = {}  # noqa: RUF012  the share of each action that arrives


class Breakable(SimDriver):
    Settings = Breakage

    def __init__(self, settings, rig):
        super(SimDriver, self).__init__(settings, rig)
        self._ticks, self._last, self._last_sample = -1, {}, {}
        self._random = random.Random(rig.seed)

    @property
    def _is_broken(self):
        return 0 <= self._ticks * self.rig.h - self.settings.begins < self.settings.lasts

    def read(self, deadline):
        settings, self._ticks = self.settings, self._ticks + 1
        sample, truth = super().read(deadline), self.simulation.truth()
        self._last = self._last if self._is_broken and self._last else truth
        if self._is_broken:
            since = self._ticks * self.rig.h - settings.begins
            left = math.exp(-since / settings.settles) if settings.settles else 0.0
            for name, value in settings.reads.items():
                sample[name] += value + left * (self._last[name] - value) - truth[name]
                sample[name] += self._random.gauss(0, settings.hum)
            for name in settings.sticks:
                sample[name] += self._last[name] - truth[name]
            for name, shift in settings.shifts.items():
                sample[name] += shift
            sample |= {name: self._last_sample.get(name, sample[name]) for name in settings.freezes}
        self._last_sample = sample
        return sample | {"truth": truth[settings.truth]}

    def write(self, action):
        shares = self.settings.drives if self._is_broken else {}
        super().write({name: value * shares.get(name, 1.0) for name, value in action.items()})


class TCLabInARoom(Driver):
    """The `tclab` package's model. The room swings by 5 K each day, and by 3 K more over the week."""

    simulated = True

    def open(self):
        from tclab import TCLabModel

        random.seed(self.rig.seed)  # the model's noise
        with contextlib.redirect_stdout(io.StringIO()):
            self._lab = TCLabModel(synced=False)
        self._lab.tlast = 0.0

    def read(self, deadline):
        lab = self._lab
        days = lab.tlast / DAY
        lab.Ta = 21 + 5 * math.sin(math.tau * days) + 3 * math.sin(math.tau * days / 7)
        # The setpoint changes every three hours. One is near the heater's limit, one below the room.
        hour = int(24 * days) % 24
        return {"T1": lab.T1, "truth": lab._T1, "sp": (45, 60, 35, 69, 50, 30, 40, 20)[hour // 3]}

    def write(self, action):
        self._lab.Q1(action["heater"])
        self._lab.update(self._lab.tlast + self.rig.h)
