"""A rig in a folder for the commands that work away from the daemon, and logs of simulated plants."""

import json

import numpy as np
from click.testing import CliRunner

from cqctl.analysis.offline import make_agent
from cqctl.cli.main import main
from cqctl.config import catalogue
from cqctl.config.problem import problem_of
from cqctl.config.reader import read_config, read_tables
from cqctl.storage.checkpoint import save_checkpoint
from cqctl.storage.conditions import conditions_of
from cqctl_sim.plants import PLANTS
from tests.support.tables import merged, toml


def preset(name, **changes):
    return merged(read_tables(catalogue.preset(name)), changes)


class Workbench:
    def __init__(self, folder, tables):
        folder.mkdir(exist_ok=True)
        self.folder, self.config, self.state = folder, folder / "rig.toml", folder / "rig.state"
        self.config.write_text(toml(tables))

    def __call__(self, command, *arguments, status=0):
        """Run a command in this process, and return its JSON."""
        words = [command, str(self.config), *map(str, arguments), "--json"]
        result = CliRunner().invoke(main, words, catch_exceptions=False)
        assert status in (None, result.exit_code), result.output
        return json.loads(result.stdout or "{}") | {"stderr": result.stderr}

    def knowing(self, make_q):
        """Store a checkpoint whose Q is `make_q(agent)`."""
        config = read_config(self.config, with_driver=False)
        agent = make_agent(config)
        agent.q[...] = make_q(agent)
        self.state.mkdir(exist_ok=True)
        save_checkpoint(self.state, conditions_of(config, problem_of(config)), agent.stored())
        return self

    def files(self):
        return {path: path.read_bytes() for path in self.state.rglob("*") if path.is_file()}


def random_log(plant, h, values, starts, ticks, patience=5, seed=0):
    """Columns by title. From each start, an episode of random actions held for about `patience` ticks."""
    plant, rng = PLANTS[plant], np.random.default_rng(seed)
    (action,), states = plant.safe, np.array(starts, float)
    history, actions = np.empty((len(states), ticks, states.shape[1] + 1)), rng.choice(values, len(states))
    for tick in range(ticks):
        is_due = rng.random(len(states)) < 1 / patience
        actions = np.where(is_due, rng.choice(values, len(states)), actions)
        history[:, tick] = np.column_stack([states, actions])
        states = plant.step(states, actions[:, None], h)[:, : states.shape[1]]
    times = h * (np.arange(ticks) + (ticks + 100) * np.arange(len(states))[:, None])
    columns = history.reshape(-1, history.shape[-1]).T
    return {"time": times.ravel(), **dict(zip([*plant.starts, action], columns, strict=True))}


def write_log(path, columns):
    table = np.column_stack(list(columns.values()))
    np.savetxt(path, table, "%.10g", ",", header=",".join(columns), comments="")
    return path


def pendulum_log(path, episodes=20, ticks=50):
    starts = np.random.default_rng(1).uniform([-np.pi, -6], [np.pi, 6], (episodes, 2))
    return write_log(path, random_log("pendulum", 0.02, [-2, -1, 0, 1, 2], starts, ticks))
