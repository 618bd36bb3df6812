import numpy as np
import pytest

from cqctl.learning.agent import Agent
from cqctl.learning.discount import cost_weights
from cqctl.learning.problem import Axis, Method, Problem


@pytest.mark.parametrize(("rule", "error"), [("kaczmarz", 1e-3), ("kronecker", 0.1)])
def test_updates_reach_the_tent(rule, error):
    """f = a(1 - |x|), g = 3(1 - |x|), ρ = 1 has V = 1.5(1 - |x|)."""
    h = 0.2
    problem = Problem((Axis("x", -1, 1, nodes=65),), {"a": (-1, 1)}, h=h, rho=1)
    agent = Agent(problem, Method(update=rule, planning=False))
    w0, w1 = cost_weights(1, h)
    rng = np.random.default_rng(0)
    for x, index in zip(rng.uniform(-1, 1, 30_000), rng.integers(2, size=30_000), strict=True):
        a, z = agent.actions[index], x
        for _ in range(10):
            z += h / 10 * a[0] * (1 - abs(z + h / 20 * a[0] * (1 - abs(z))))
        agent.update([x], index, a, 3 * (w0 * (1 - abs(x)) + w1 * (1 - abs(z))), [z], 0, 1)
    exact = 1.5 * (1 - abs(np.linspace(-1, 1, 65)))
    assert np.abs(agent.q.min(axis=1) - exact).max() < error + 0.01
