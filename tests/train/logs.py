"""A log of x' = u, whose best policy is known: go to 0."""

import numpy as np

import cqctl
from tests.support.tables import merged, tables
from tests.support.workbench import Workbench

H = 0.1


def integrator(folder, **changes):
    return Workbench(folder, merged(tables(loop={"h": H}, learning={"planning": True}), changes))


def walk(rows=200, step=H, values=(-1, 0, 1), hold=1, seed=0):
    rng, x, xs, us = np.random.default_rng(seed), 0.0, [], []
    for row in range(rows):
        if row % hold == 0:
            u = -np.sign(x) * max(values) if abs(x) > 0.85 else rng.choice(values)
        xs.append(round(x, 6) + 0.0)
        us.append(float(u))
        x += step * u
    return {"time": np.round(step * np.arange(rows), 6), "x": np.array(xs), "u": np.array(us)}


def assert_knows_the_integrator(bench):
    """V = |x| - 1 + exp(-|x|) at rho = 1."""
    policy, x = cqctl.load(bench.state), np.array([-0.7, -0.3, 0.3, 0.7])
    assert policy.act({"x": x})["u"].tolist() == [1, 1, -1, -1]
    np.testing.assert_allclose(policy.value({"x": x}), abs(x) - 1 + np.exp(-abs(x)), atol=0.02)
