"""A flow loop with a dead time, which the look-ahead learns in a few hundred ticks."""

import numpy as np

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
