"""A flow loop with a dead time, which the look-ahead learns in a few hundred ticks."""

import numpy as np

from cqctl.driver import Driver
from cqctl_sim.settings import Setup
from cqctl_sim.simulation import simulate
from tests.support.process import TOLERANT
from tests.support.tables import merged

FLOW = {
    "loop": {"h": 0.25, "clock": "plant"},
    "driver": {
        "kind": "sim",
        "plant": "flow",
        "imperfections": {"noise": {"flow": 0.15}},
        "fields": {"sp": [[0, 30], [30, 50], [60, 25], [90, 40]]},
    },
    "parameters": {"setpoint": {"field": "sp"}},
    "state": {"flow": {"range": [0, 80]}},
    "action": {"valve": {"range": [0, 100], "safe": 0}},
    "objective": {"rho": 0.05, "cost": "abs(flow - setpoint)"},
}
PI = {"kind": "pid", "signal": "flow", "setpoint": "setpoint", "kp": 1.54, "ki": 0.385}
LISTED = {"valve": {"range": None, "values": [0, 25, 50, 75, 100]}}


def flow(setpoint=None, **changes):
    tables = FLOW if setpoint is None else FLOW | {"parameters": {"setpoint": setpoint}}
    return merged(merged(tables, TOLERANT), changes)


def closed_loop(act, ticks, seed=0):
    """The true flows under `act(tick, measured flow)`."""
    plant = simulate(Setup(plant="flow", imperfections={"noise": {"flow": 0.15}}), seed)
    flows = []
    for tick in range(ticks):
        plant.apply({"valve": act(tick, plant.sample()["flow"])})
        plant.advance(0.25)
        flows.append(plant.truth()["flow"])
    return np.array(flows)


class FlowRig(Driver):
    """It counts as a real rig. Until it is sent an action, a PI of its own steps it between setpoints."""

    def open(self):
        self.plant = simulate(Setup(plant="flow", imperfections={"noise": {"flow": 0.15}}))
        self.ticks, self.integral, self.valve = 0, 0.0, None

    def read(self, deadline):
        if self.valve is not None:
            self.plant.apply({"valve": self.valve})
        self.plant.advance(self.rig.h)
        self.ticks, measured = self.ticks + 1, self.plant.sample()["flow"]
        error = (30, 45, 22)[self.ticks // 150 % 3] - measured
        self.integral += 0.05 * error
        self.plant.apply(own := {"valve": 0.8 * error + self.integral})
        return {"flow": measured, **own}

    def write(self, action):
        self.valve = action["valve"]
