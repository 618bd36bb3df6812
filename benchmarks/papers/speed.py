"""What `solve` and the online methods cost.

QuantEcon's `DiscreteDP` gets the same sparse problem and tolerance, 1e-6, with the best of value iteration,
policy iteration and nine depths of modified policy iteration. Times are the least CPU time of several,
without building the problem.
"""

import time
import timeit

import numpy as np
import scipy.sparse

from benchmarks.papers.rigs import Rig
from cqctl.analysis.solve import iteration
from cqctl.analysis.solve.solver import anywhere
from cqctl.learning.grid.basis import Basis
from cqctl.learning.grid.regular import make_grid
from cqctl.learning.value_range import hull

TOLERANCE = 1e-6  # of V, for both solvers


def _least_time(function, repeats=5):
    return min(timeit.repeat(function, timer=time.process_time, number=1, repeat=repeats))


def _as_discrete_dp(transitions, gamma):
    """The same problem, with an absorbing state for the ends."""
    from quantecon.markov import DiscreteDP

    vertices, actions, width = transitions.corners.shape
    pairs = vertices * actions
    chances = scipy.sparse.csr_matrix(
        (
            transitions.weights.ravel() / gamma,
            transitions.corners.ravel().astype(np.int32),
            width * np.arange(pairs + 1),
        ),
        (pairs, vertices),
    )
    ending = scipy.sparse.csr_matrix((1 - chances.sum(axis=1)).round(12))
    chances = scipy.sparse.bmat([[chances, ending], [None, [[1.0]]]], format="csr")
    chances.eliminate_zeros()
    states, choices = np.divmod(np.arange(pairs + 1), actions)
    return DiscreteDP(np.append(-transitions.costs.ravel(), 0.0), chances, gamma, states, choices)


def solve():
    for name, nodes, h in (
        ("oscillator", 257, 0.05),
        ("oscillator", 257, 0.0125),
        ("car", 257, 0.1),
        ("pendulum", 97, 0.05),
    ):
        yield from _against_quantecon(Rig(name, nodes, h), nodes)


def _against_quantecon(rig, nodes):
    bellman, basis = rig.solver().bellman, Basis(make_grid(rig.problem.axes, (nodes, nodes)))
    transitions = bellman.transitions(basis, basis.vertices())
    start, peer = (
        np.full(basis.size, hull(bellman.value_range)[1]),
        _as_discrete_dp(transitions, bellman.gamma),
    )
    exact = iteration.gauss_seidel(transitions, bellman.gamma, start, 1e-11).q.min(axis=1)
    settings = [{"method": "mpi", "k": k} for k in (2, 3, 5, 7, 10, 20, 40, 80, 160)] + [{"method": "vi"}]
    times = {}
    for options in settings:

        def run(options=options):  # QuantEcon's V is within epsilon/2
            return peer.solve(epsilon=2 * TOLERANCE, max_iter=100_000, **options)

        began, error = time.process_time(), abs(run().v[:-1] + exact).max()
        first = time.process_time() - began
        assert error <= TOLERANCE
        times[" ".join(map(str, options.values()))] = (
            _least_time(run, 7) if first < 2 * min(times.values(), default=first) else first
        )
    # Exact policy iteration takes minutes. Its first step alone is a floor under its time.
    times["pi, one step"] = _least_time(lambda: peer.solve(method="pi", max_iter=1), 1)
    ours, jacobi = (
        _least_time(lambda sweep=sweep: sweep(transitions, bellman.gamma, start, TOLERANCE), repeats)
        for sweep, repeats in ((iteration.gauss_seidel, 7), (iteration.jacobi, 1))
    )
    best, whole = min(times, key=times.get), _least_time(lambda: rig.solver().solve(basis), 3)
    row = {
        "plant": rig.plant.name,
        "nodes": nodes,
        "h": rig.problem.h,
        "with linking s": whole,
        "Jacobi s": jacobi,
    }
    yield row | {
        "Gauss-Seidel s": ours,
        "QuantEcon": best,
        "QuantEcon s": times[best],
        "ratio": times[best] / ours,
    }


def trajectories():
    """Real-time dynamic programming from one start, against sweeps of the whole grid."""
    for name, start in (("oscillator", (0.25, 0.25)), ("car", (-0.5, 0.0))):
        rig, start = Rig(name, 257), np.array([start])
        basis, solver = Basis(make_grid(rig.problem.axes, (257, 257))), rig.solver()
        whole, (part, reached) = solver.solve(basis), solver.solve_from(basis, start)
        gap = abs(basis.interpolate(whole.q.min(axis=1) - part.q.min(axis=1), reached)).max()
        row = {"plant": name, "share reached": len(reached) / basis.size, "gap": gap, "stated": part.error}
        yield row | {
            "backups": part.backups,
            "Gauss-Seidel": whole.backups,
            "Jacobi": rig.solver(method="jacobi").solve(basis).backups,
        }


def step():
    """An update and a choice from Python, at states spread over the grid, and the pieces of refinement."""
    variants = [{}, {"update": "ifapp"}, {"update": "ifapp", "shrink_influence": True}]
    for keys in [*variants, {"refine": "uniform"}, {"refine": "local"}]:
        rig, pieces = Rig("oscillator", 129, **keys), []
        agent = next(rig.learn([0]))
        plan = agent.plan

        def timed_plan(plan=plan, pieces=pieces):
            began, done = time.perf_counter(), plan()
            pieces += [time.perf_counter() - began] * (done > 0)
            return done

        agent.plan = timed_plan
        next(rig.learn([2_000_000], agent))
        states = list(anywhere(rig.problem, 20_000, np.random.default_rng(0)))
        seconds = _least_time(
            lambda agent=agent, states=states: [agent.step(state, 0.01) for state in states]
        )
        row = {**keys, "vertices": agent.progress().get("vertices"), "step us": 1e6 * seconds / len(states)}
        yield row | {f"piece p{p} us": 1e6 * np.percentile(pieces, p) for p in (50, 99) if pieces}
