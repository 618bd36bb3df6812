"""The learnt heater policy beside a PID whose gains were searched for on the same cost, by `cqctl eval`."""

import argparse
import tempfile
from pathlib import Path

from scipy.optimize import differential_evolution

from cqctl.analysis.evaluate.trial_runner import simulate_trials
from cqctl.analysis.evaluate.trials import OperatingPoint, Schedule, Trial, trial_ticks
from cqctl.analysis.offline import make_agent
from cqctl.config.drivers import make_driver
from cqctl.config.reader import validate
from tests.support.process import Rig
from tests.support.tables import merged, toml
from tests.support.workbench import preset

SENSOR = {"noise": {"temperature": 0.1}, "resolution": {"temperature": 0.32}}
SCENARIOS = {
    "ideal sensor, 50 °C": ({}, [50]),
    "noisy sensor, 50 °C": (SENSOR, [50]),
    "ideal sensor, 30 to 60 °C": ({}, [30, 45, 60]),
}
TUNING_SEED, TUNING_TRIALS = 777, 6  # other starts and noise than those of the comparison


def gains(point):
    kp, ki, kd = (float(f"{10**power:.3g}") for power in point[:3])
    pid = {"kp": kp, "ki": ki, "kd": kd, "bias": round(float(point[3]), 1)}
    return {"kind": "pid", "signal": "temperature", "setpoint": "setpoint", **pid}


def tune(tables, setpoints):
    """A global search over five decades of each gain, and the bias."""
    tables = merged(tables, {"loop": {"seed": TUNING_SEED}, "learning": {"planning": False}})
    first = validate(tables)
    agent, driver = make_agent(first), make_driver(first)
    points = [OperatingPoint({"setpoint": setpoint}, agent.live_policy) for setpoint in setpoints]
    trials = [Trial(pair, False, points[pair % len(points)]) for pair in range(TUNING_TRIALS)]

    def cost(point):
        config = validate(tables | {"baseline": gains(point)}, with_driver=False)
        schedule = Schedule(trials, trial_ticks(config, None))
        return simulate_trials(config, agent, driver, schedule)["cost"].mean()

    bounds = [(-1, 4), (-4, 1), (-1, 4), (0, 100)]
    return gains(
        differential_evolution(cost, bounds, popsize=6, maxiter=25, tol=1e-3, polish=False, seed=0).x
    )


def compare(tables, setpoints, steps, seed):
    with tempfile.TemporaryDirectory() as folder:
        rig = Rig(Path(folder))
        rig.config.write_text(toml(merged(tables, {"loop": {"seed": seed}})))
        rig("run", "--steps", steps)
        return rig("eval", "--set", f"setpoint={','.join(map(str, setpoints))}")


def figures(side):
    cost = side["cost"]
    return (
        f"{cost['mean']:.3f} ± {cost['sd']:.3f} K, effort {side['effort']['power']:.1f}, "
        f"travel {side['travel']['power']:.0f}, {side['switches']:.0f} switches, {side['trips']} trips"
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", type=int, default=900, help="ticks of learning")
    parser.add_argument("--seeds", type=int, default=3)
    arguments = parser.parse_args()
    patient = {"loop": {"clock": "plant", "realtime": False}, "limits": {"hang_time": 600}}
    for name, (imperfections, setpoints) in SCENARIOS.items():
        tables = preset("heater", driver={"imperfections": imperfections}, **patient)
        tables["baseline"] = tune(tables, setpoints)
        print(f"{name}: {tables['baseline']}", flush=True)
        for seed in range(arguments.seeds):
            result = compare(tables, setpoints, arguments.steps, seed)
            print(f"  seed {seed}: policy {figures(result['policy'])}; PID {figures(result['baseline'])}")
            print(
                f"    difference {result['difference']['mean']:+.3f} K; better: {result['better']}",
                flush=True,
            )


if __name__ == "__main__":
    main()
