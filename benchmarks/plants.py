"""What the simulated plants cost: a tick of the `sim` driver, and the successors of a whole grid."""

import timeit

import numpy as np

from cqctl.config.catalogue import preset
from cqctl.config.drivers import make_driver
from cqctl.config.reader import read_config
from cqctl_sim.plants import PLANTS
from cqctl_sim.scores import TRIALS

STATES, ACTIONS, TICKS = 257**2, 5, 2000


def measure(name: str) -> str:
    config, plant = read_config(preset(name)), PLANTS[name]
    driver, h = make_driver(config), config.loop.h
    driver.attach()

    def tick() -> None:
        driver.read(0.0)
        driver.write(plant.safe)

    ranges = {**plant.starts, **{name: state.range for name, state in config.state.items()}}
    low, high = np.transpose(list(ranges.values()))
    states = np.random.default_rng(0).uniform(low, high, (STATES, 1, len(low)))
    (span,) = (action.span for action in config.action.values())
    actions = np.linspace(*span, ACTIONS)[:, None]
    one = min(timeit.repeat(tick, setup=driver.reset, number=TICKS, repeat=20)) / TICKS
    grid = min(timeit.repeat(lambda: plant.step(states, actions, h), number=1, repeat=3))
    return f"| {name} | {h:g} s | {1e6 * one:.1f} µs | {1e3 * grid:.0f} ms |"


if __name__ == "__main__":
    print(f"| Plant | h | Read and write | {STATES * ACTIONS:,} successors |\n| --- | --- | --- | --- |")
    print(*map(measure, TRIALS), sep="\n")
