"""Learning curves of Stable-Baselines3 and MushroomRL on the shared tasks, written to results/peers/.

python -m benchmarks.peers [NAME ...] [--seeds N], with benchmarks/requirements.txt installed.
Each trains in Gymnasium itself. Time spent scoring is not counted.
"""

import argparse
import json
import time
from dataclasses import asdict, dataclass
from importlib.metadata import version
from pathlib import Path
from typing import Any

from benchmarks.peers_learners import LEARNERS, Policy
from cqctl_sim.testbed.gym_tasks import TASKS

RESULTS = Path(__file__).with_name("results") / "peers"
PASSES = 2  # a run stops once this many scores have reached the threshold


@dataclass(frozen=True)
class Peer:
    label: str
    task: str
    package: str
    algorithm: str
    budget: int  # steps; DQN's exploration schedule is a share of it
    score_every: int  # steps
    settings: dict[str, Any]


def _dqn(task: str, budget: int, score_every: int, **settings: float) -> Peer:
    network = {"policy_kwargs": {"net_arch": [256, 256]}}
    return Peer("DQN", task, "stable-baselines3", "DQN", budget, score_every, settings | network)


# The settings are the RL Baselines3 Zoo's, and those of MushroomRL's example.
# fmt: off
PEERS = {
    "sarsa-mountaincar": Peer(
        "True online SARSA(λ)", "MountainCar-v0", "mushroom-rl", "TrueOnlineSARSALambda", 100_000, 2000,
        {"tilings": 10, "tiles": 10, "alpha": 0.01, "lambda": 0.9},
    ),
    "sac-pendulum": Peer(
        "SAC", "Pendulum-v1", "stable-baselines3", "SAC", 8000, 250, {"learning_rate": 1e-3},
    ),
    "sac10-pendulum": Peer(
        "SAC, 10 gradient steps", "Pendulum-v1", "stable-baselines3", "SAC", 2000, 50,
        {"learning_rate": 1e-3, "gradient_steps": 10, "learning_starts": 100},
    ),
    "dqn-cartpole": _dqn(
        "CartPole-v1", 50_000, 1000, learning_rate=2.3e-3, batch_size=64, buffer_size=100_000, gamma=0.99,
        learning_starts=1000, target_update_interval=10, train_freq=256, gradient_steps=128,
        exploration_fraction=0.16, exploration_final_eps=0.04,
    ),
    "dqn-acrobot": _dqn(
        "Acrobot-v1", 100_000, 1000, learning_rate=6.3e-4, batch_size=128, buffer_size=50_000, gamma=0.99,
        learning_starts=0, target_update_interval=250, train_freq=4, gradient_steps=-1,
        exploration_fraction=0.12, exploration_final_eps=0.1,
    ),
    "dqn-mountaincar": _dqn(
        "MountainCar-v0", 120_000, 2000, learning_rate=4e-3, batch_size=128, buffer_size=10_000, gamma=0.98,
        learning_starts=1000, target_update_interval=600, train_freq=16, gradient_steps=8,
        exploration_fraction=0.2, exploration_final_eps=0.07,
    ),
}
# fmt: on


class Curve:
    """Scores a policy while it learns, and times the learning alone."""

    def __init__(self, peer: Peer, policy: Policy) -> None:
        self._peer, self._task, self._policy = peer, TASKS[peer.task], policy
        self.steps: list[int] = []
        self.scores: list[float] = []
        self._taken, self._wall, self._cpu = 0, 0.0, 0.0
        self._resume()

    def goes_on(self) -> bool:
        """Call after every step of the environment."""
        self._taken += 1
        if self._taken % self._peer.score_every:
            return True
        self._wall += time.perf_counter() - self._wall_since
        self._cpu += time.process_time() - self._cpu_since
        self.steps.append(self._taken)
        self.scores.append(
            round(self._task.score(lambda states: self._policy(self._task.observe(states))), 1)
        )
        self._resume()
        return self._taken < self._peer.budget and len(self._passes()) < PASSES

    def summary(self) -> dict[str, Any]:
        return {
            "steps_to_threshold": min(self._passes(), default=None),
            "wall_ms_per_step": round(1e3 * self._wall / self.steps[-1], 3),
            "cpu_ms_per_step": round(1e3 * self._cpu / self.steps[-1], 3),
            "steps": self.steps,
            "scores": self.scores,
        }

    def _passes(self) -> list[int]:
        return [n for n, score in zip(self.steps, self.scores, strict=True) if score >= self._task.threshold]

    def _resume(self) -> None:
        self._wall_since, self._cpu_since = time.perf_counter(), time.process_time()


def run(peer: Peer, seed: int) -> dict[str, Any]:
    learner = LEARNERS[peer.package](peer.algorithm, peer.task, seed, peer.settings)
    curve = Curve(peer, learner.act)
    learner.learn(peer.budget, curve.goes_on)
    return {"seed": seed, **curve.summary()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"of {', '.join(PEERS)}; default: all")
    parser.add_argument("--seeds", type=int, default=3)
    arguments = parser.parse_args()
    if unknown := set(arguments.names) - set(PEERS):
        parser.error(f"there is no peer {', '.join(unknown)}; choose from {', '.join(PEERS)}")
    RESULTS.mkdir(parents=True, exist_ok=True)
    for name in arguments.names or PEERS:
        peer, runs = PEERS[name], []
        for seed in range(arguments.seeds):
            runs.append(run(peer, seed))
            print(name, f"seed {seed}: solved after {runs[-1]['steps_to_threshold']} steps", flush=True)
            about = {"version": version(peer.package), "threshold": TASKS[peer.task].threshold}
            (RESULTS / f"{name}.json").write_text(json.dumps(asdict(peer) | about | {"runs": runs}) + "\n")


if __name__ == "__main__":
    main()
