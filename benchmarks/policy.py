"""The Python calls, beside Stable-Baselines3's `predict` if that is installed.

Each time is the least of several runs, at random states. `predict` is DQN's default network on one thread.
"""

import importlib.util
import tempfile
import timeit

import numpy as np

import cqctl
from benchmarks import cascade

SIZES = [(1, 2), (2, 5), (2, 25), (4, 9), (6, 2), (2, 5, 10**7), (6, 10, 10**7)]  # states, actions, values
FEW, MANY = 2000, 1_000_000  # random states


def least(function, repeats=5):
    return min(timeit.repeat(function, number=1, repeat=repeats))


def each(function, arguments):
    """Microseconds a call."""
    return 1e6 * least(lambda: [function(argument) for argument in arguments]) / len(arguments)


def peer(states, actions):
    """Microseconds a call of DQN's `predict`, with its default network, on one thread."""
    import gymnasium
    import torch
    from stable_baselines3 import DQN

    class Spaces(gymnasium.Env):
        observation_space = gymnasium.spaces.Box(-2, 2, states.shape[1:])
        action_space = gymnasium.spaces.Discrete(actions)

    torch.set_num_threads(1)
    model = DQN("MlpPolicy", Spaces(), buffer_size=1, device="cpu")
    return each(lambda state: model.predict(state, deterministic=True), list(states.astype(np.float32)))


def measure(folder, dims, actions, *values):
    limits = {"response_time": np.inf}  # random states answer no action
    tables, rng = cascade.tables(dims, actions, *values, limits=limits), np.random.default_rng(0)
    learner = cqctl.Learner(tables, folder)
    learner.q[...] = rng.random(learner.q.shape)  # so that no branch is predicted
    learner.save()
    policy, names, states = cqctl.load(folder), list(tables["state"]), rng.uniform(-1.5, 1.5, (MANY, dims))
    few = [dict(zip(names, row, strict=True)) for row in states[:FEW].tolist()]
    singles = [dict(zip(names, row, strict=True)) for row in states[:FEW].astype(np.float32)]
    many = dict(zip(names, states.T.copy(), strict=True))
    row = {
        "States, actions, values": f"{dims}, {actions}, {learner.q.size:,}",
        "act, µs": (act := each(policy.act, few)),
        "of float32": each(policy.act, singles),
        "value, µs": each(policy.value, few),
        "1e6 act, ms": 1e3 * least(lambda: policy.act(many), 3),
        "1e6 value, ms": 1e3 * least(lambda: policy.value(many), 3),
        "load, ms": 1e3 * least(lambda: cqctl.load(folder), 2),
        "Learner, ms": 1e3 * least(lambda: cqctl.Learner(tables, folder), 2),
        "step, µs": each(lambda state: learner.step(state, 0.1), states[:FEW].tolist()),
    }
    assert not learner.fault, learner.fault
    if importlib.util.find_spec("stable_baselines3"):
        row |= {"predict, µs": (predict := peer(states[:FEW], actions)), "Ratio": predict / act}
    return row


if __name__ == "__main__":
    for size in SIZES:
        with tempfile.TemporaryDirectory() as folder:
            row = measure(folder, *size)
        if size == SIZES[0]:
            print("|", " | ".join(row), "|\n|" + " --- |" * len(row))
        print(
            "|", " | ".join(f"{n:.3g}" if isinstance(n, float) else n for n in row.values()), "|", flush=True
        )
