"""Lemma 4.2 and Theorem 5."""

import numpy as np

from benchmarks.papers.figures import order, panels, save
from benchmarks.papers.rigs import Rig, marks
from cqctl.analysis.solve import errors
from cqctl.learning.agent import Agent
from cqctl.learning.grid.basis import Basis
from cqctl.learning.grid.regular import locate, make_grid
from cqctl.learning.online import updates
from cqctl.learning.problem import Axis

UNBOUNDED = 1e200


def _two_points(zeta, high):
    """q(1) after Kaczmarz has fitted u = √ξ at 0 and ζ by turns."""
    grid, q = make_grid([Axis("x", 0, 1)], [2])[0], np.zeros((2, 1))
    for point in [0.0, zeta] * round(8 / zeta**2):
        locate(grid, np.array([point]))
        updates.kaczmarz(grid, q, 0, point**0.5, -high, high)
    return float(q[1, 0])


def lemma():
    figure, (left, right) = panels(1, 2)
    zetas = 0.5 ** np.arange(1, 7)
    free, held = ([_two_points(zeta, high) for zeta in zetas] for high in (UNBOUNDED, 1.0))
    left.loglog(zetas, free, "o", label="as printed")
    left.loglog(zetas, held, "s", label="kept in range")
    left.loglog(zetas, zetas**-0.5, "k:", label="1/√ζ")
    left.set(xlabel="ζ", ylabel="q(1)", title="two samples of √ξ")
    yield {"order of q(1) in zeta": order(zetas, free), "q(1)": free[-1], "kept in range": held[-1]}
    at = marks(1000, 300_000)
    for h, is_free in ((0.1, True), (0.01, True), (0.001, True), (0.001, False)):
        rig = Rig("oscillator", 33, h)
        agent = Agent(rig.problem, rig.method)
        if is_free:
            span = agent.memory["value_range"]
            span["low"], span["high"] = -UNBOUNDED, UNBOUNDED
        sizes = [float(abs(learner.q).max()) for learner in rig.learn(at, agent)]
        right.loglog(
            at, sizes, "-" if is_free else "k--", label=f"h = {h}" + ", kept in range" * (not is_free)
        )
        yield {"h": h, "as printed": is_free, "max |q|": sizes[-1]}
    right.set(xlabel="steps", ylabel="max |q|", title="the oscillator")
    left.legend(fontsize="small")
    right.legend(fontsize="small")
    save(figure, "lemma")


def bounds():
    figure, (left, right) = panels(1, 2)
    powers, widths = np.arange(3, 9), []
    for power in powers.tolist():
        rig = Rig("oscillator", 2**power + 1, 0.2)
        arrays, solver = rig.solved(), rig.solver()
        basis, q = Basis.of(rig.problem.axes, arrays), arrays["q"].reshape(-1, 5)
        tables = errors.bounds(solver.bellman, basis, q.min(axis=1), 1e-9)
        lower, _, upper = (table.min(axis=1) for table in tables)
        widths.append([(upper - lower).mean(), (upper - lower).max()])
        row, learnt = {"k": f"2^-{power}", "mean width": widths[-1][0], "max width": widths[-1][1]}, {}
        for rule in ("kronecker", "kaczmarz") * (power <= 6):
            # Short episodes and many jumps: the theorem needs every vertex and action to be updated.
            learner = Rig(
                "oscillator", 2**power + 1, 0.2, exploration={"jump_rate": 100}, episode=0.2, update=rule
            )
            learnt[rule] = values = next(learner.learn([200 * q.size])).q.min(axis=-1).ravel()
            excess = np.maximum(lower - values, values - upper)
            row |= {
                f"{rule} outside": int((excess > 0).sum()),
                f"{rule} worst excess": float(excess.max()),
            }
        if power == 5:
            y2, cut = np.linspace(0, 1, 33), slice(13 * 33, 14 * 33)
            left.fill_between(y2, lower[cut], upper[cut], color="0.85", label="bounds")
            left.plot(y2, q.min(axis=1)[cut], "k:", label="reference")
            for rule, values in learnt.items():
                left.plot(y2, values[cut], ".", markersize=4, label=rule.title())
        yield row
    for label, width in zip(("mean", "greatest"), np.transpose(widths), strict=True):
        right.loglog(0.5**powers, width, "o-", label=label)
        yield {"width": label, "order in k": order(0.5**powers, width)}
    left.set(xlabel="$y_2$", ylabel="V", ylim=(0, 0.1), title="$y_1 = 0.41$, $k = 2^{-5}$")
    right.set(xlabel="k", ylabel="width of the bounds")
    left.legend(fontsize="x-small", ncols=2, loc="upper center")
    right.legend(fontsize="small")
    save(figure, "bounds")
