"""Configs and logs of a cascade of lags, which comes in any size."""

import math

import numpy as np

from cqctl_sim.testbed.simple import CASCADE_STEP as H
from cqctl_sim.testbed.simple import cascade

EPISODE, CHUNK = 100, 100_000  # rows


def tables(dims, actions, values=None, **more):
    """With about so many `values` of Q, or else the default grid."""
    nodes = {"nodes": round((values / actions) ** (1 / dims))} if values else {}
    return {
        "loop": {"h": H, "clock": "plant", "realtime": False},
        "driver": {"kind": "cqctl_sim.testbed.simple:Cascade"},
        "state": {f"x{i}": {"range": [-1.5, 1.5], **nodes} for i in range(dims)},
        "action": {"u": {"values": np.linspace(-1, 1, actions).round(3).tolist(), "safe": 0}},
        "objective": {"rho": 1, "cost": " + ".join(f"x{i}**2" for i in range(dims))},
        "episode": {"time_limit": EPISODE * H},
        **more,
    }


def write_log(path, config, rows):
    """Episodes of random actions, from starts all over the grid."""
    names, values, rng = list(config["state"]), config["action"]["u"]["values"], np.random.default_rng(0)
    with path.open("w") as file:
        print("time", *names, "u", sep=",", file=file)
        for done in range(0, rows, CHUNK):
            episodes = np.arange(done // EPISODE, math.ceil(min(rows, done + CHUNK) / EPISODE))
            states, history = rng.uniform(-1.4, 1.4, (len(names), len(episodes))), []
            for tick in range(EPISODE):
                if tick % 5 == 0:
                    push = rng.choice(values, len(episodes))
                history.append([H * (2 * EPISODE * episodes + tick), *states, push])
                states = cascade(states, push)
            np.savetxt(file, np.transpose(history, (2, 0, 1)).reshape(-1, len(names) + 2), "%.10g", ",")
    return path
