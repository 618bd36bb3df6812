"""The peers of each loop, which know its plant and its test. Results go to results/loops/peers/.

python -m benchmarks.loops.peers {optimised-PID,do-mpc} [ROW ...]

Each is tuned for the least IAE on the test of seed 0, within the travel that cqctl is allowed.

That is AMIGO's travel in the batch, and 1.5 times the conventional travel elsewhere. It is scored on that
same test. On linear plants the PID's peak sensitivity is at most 2. do-mpc looks 40 to 150 ticks beyond the
dead time, with no demand for robustness, and its time a step is that of `make_step` with IPOPT. Neither runs
the relay, and on `delay` their actions are continuous.
"""

import argparse
import importlib.metadata
import itertools
import json

import numpy as np
from scipy.optimize import minimize

from benchmarks.loops.conventional import Gains, pid_law
from benchmarks.loops.mpc import Mpc
from benchmarks.loops.report import PEERS, REST, ROWS
from benchmarks.loops.runs import LOOPS

PEAK_SENSITIVITY = 2.0
TRAVEL = 1.5  # times the yardstick's; in the batch, AMIGO's


def excess(value, limit):
    """A factor on the IAE, steep enough that passing a limit does not pay."""
    return 1 + 20 * max(value / limit - 1, 0)


def search(cost, start, step, evaluations):
    simplex = np.vstack([start, start + step * np.eye(len(start))])
    return minimize(
        cost, start, method="Nelder-Mead", options={"initial_simplex": simplex, "maxfev": evaluations}
    ).x


def frequency_response(scenario):
    """Frequencies, and the plant's answers with half a tick for the hold. None if it is not linear."""
    p, h = scenario.setup.make_plant(), scenario.loop.h
    s = 1j * np.geomspace(1e-4, np.pi, 2000) / h
    match p.name:
        case "linear":
            answer = np.polyval(p.numerator, s) / np.polyval(p.denominator, s)
        case "flow":
            answer = p.gain / (p.time_constant * s + 1)
        case "heater":
            answer = p.gain / (p.time_constant * s + 1) / (p.lag * s + 1)
        case "hotend":
            answer = 1 / (p.capacity * s + p.loss) / (s / p.responsiveness + 1)
        case _:
            return None
    return s, answer * np.exp(-s * (p.dead_time + scenario.setup.imperfections.delay + h / 2))


def peak_sensitivity(gains, h, s, plant):
    difference = -np.expm1(-s * h) / h  # the PID's own form of s
    pid = (
        gains.kp
        + gains.ki * np.exp(-s * h) / difference
        + gains.kd * difference / (gains.filter * difference + 1)
    )
    return float(abs(1 / (1 + pid * plant)).max())


def optimised_pid(scenario, travel):
    """Three gains, the derivative's filter and a setpoint weight for each channel, from the last rule's."""
    loop, response = scenario.loop, frequency_response(scenario)
    first = list(loop.pids().values())[-1]

    def gains(point):
        for g, (p, i, d, lag, weight) in zip(first, point.reshape(-1, 5).tolist(), strict=True):
            kd, filtered = g.kd or g.kp * loop.h, g.filter or loop.h
            yield Gains(g.kp * 2**p, g.ki * 2**i, kd * 2**d, filtered * 2**lag, g.bias, 1 + weight / 2)

    def peak(point):
        return peak_sensitivity(next(gains(point)), loop.h, *response) if response else 0.0

    def cost(point):
        score = scenario.play(pid_law(loop, list(gains(point))))
        return score.iae * excess(score.travel, travel) * excess(peak(point), PEAK_SENSITIVITY)

    point = np.zeros(5 * len(first))
    for step in (0.7, -0.3):  # the simplex collapses on the limits, so it begins again
        point = search(cost, point, step, 30 * len(point))
    found = list(gains(point))
    about = {"gains": [g._asdict() for g in found], "peak_sensitivity": peak(point) or None}
    return scenario.play(pid_law(loop, found)), about


def do_mpc(scenario, travel):
    mpc = Mpc(scenario)

    def cost(tuning):
        score = scenario.play(mpc.law(tuning, mpc.unbounded))
        return score.iae * excess(score.travel, travel)

    start = min(itertools.product([-1.5], [-1.5, -0.5], [-0.5, 0.5]), key=cost)
    tuning = search(cost, np.array(start), 0.4, 36)
    score = scenario.play(mpc.law(tuning, mpc.do_mpc))
    about = {
        "version": importlib.metadata.version("do-mpc"),
        "horizon": mpc.horizon,
        "tuning": tuning.tolist(),
    }
    return score, about | {"step_ms": 1e3 * float(np.median(mpc.seconds))}


METHODS = {"optimised-PID": optimised_pid, "do-mpc": do_mpc}


def measure(peer, name):
    scenario = LOOPS[name].trial(0)
    scores = {
        rule: scenario.play(pid_law(scenario.loop, gains)) for rule, gains in scenario.loop.pids().items()
    }
    travel = scores["AMIGO"].travel if "AMIGO" in scores else TRAVEL * next(iter(scores.values())).travel
    score, about = METHODS[peer](scenario, travel)
    return about | {"scores": {who: each._asdict() for who, each in ({peer: score} | scores).items()}}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("peer", choices=METHODS)
    parser.add_argument(
        "rows", nargs="*", metavar="ROW", help="default: all but the relay, which suits neither"
    )
    arguments = parser.parse_args()
    path = PEERS / f"{arguments.peer}.json"
    stored = json.loads(path.read_text())["loops"] if path.exists() else {}
    PEERS.mkdir(parents=True, exist_ok=True)
    for row in arguments.rows or [row for row in ROWS if row != "relay"]:
        for name in (ROWS | REST).get(row, (row,)):
            stored[name] = result = measure(arguments.peer, name)
            path.write_text(json.dumps({"loops": stored}) + "\n")
            ours, yardstick, *_ = result["scores"].values()
            ratios = (f"{key} {ours[key] / yardstick[key]:.3g}" for key in ("iae", "travel"))
            print(f"{name}: over the yardstick's,", ", ".join(ratios), flush=True)


if __name__ == "__main__":
    main()
