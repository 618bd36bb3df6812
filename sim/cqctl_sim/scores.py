"""How well a policy does on a simulated plant, as one figure that a person can judge."""

import math
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike, NDArray

from cqctl_sim.plant import Array, Plant
from cqctl_sim.plants import CartPole

Fields = Mapping[str, Array]
# From fields to actions, for all starts at once, as `cqctl.load(...).act` is.
Policy = Callable[[Fields], Mapping[str, ArrayLike]]
StatePolicy = Callable[[Array], ArrayLike]  # the same from a row of states to a row of actions

UPRIGHT = 0.2  # rad
CAR_DISCOUNT = 0.95  # each CAR_STEP
CAR_STEP = 0.1  # s
HEATER_SETPOINT = 50.0  # °C


@dataclass(frozen=True)
class Trial:
    label: str
    higher_is_better: bool
    starts: Array
    duration: float  # s
    measure: Callable[[Fields, float], Array]  # of a rollout and its h; the score is the mean


def score(plant: Plant, policy: Policy, h: float, starts: Array | None = None) -> float:
    """The figure that `TRIALS[plant.name].label` names, for a policy that decides every `h` seconds."""
    trial = TRIALS[plant.name]
    fields = rollout(plant, policy, trial.starts if starts is None else starts, h, trial.duration)
    return float(np.mean(trial.measure(fields, h)))


def rollout(plant: Plant, policy: Policy, starts: Array, h: float, duration: float) -> Fields:
    """Each field after every step, indexed by step and start. Process noise is the same on every call."""
    rng = np.random.default_rng(0)

    def step(rows: Array) -> Array:
        action = policy(dict(zip(plant.fields, rows.T, strict=True)))
        actions = np.stack([action[name] for name in plant.safe], axis=-1)
        return plant.step(rows[:, : len(plant.starts)], actions, h, rng)

    first = plant.step(starts, list(plant.safe.values()), 0.0)
    history = closed_loop(step, first, max(round(duration / h), 1))
    return {name: history[..., column] for column, name in enumerate(plant.fields)}


def closed_loop(
    step: Callable[[Array], Array],
    rows: Array,
    steps: int,
    has_ended: Callable[[Array], NDArray[np.bool_]] | None = None,
) -> Array:
    """The rows after every step of policy and plant, indexed by step and start. NaN after a row's end."""
    history, running = np.full((steps, *rows.shape), np.nan), np.arange(len(rows))
    for after in history:
        rows = after[running] = step(rows)
        if has_ended and (ended := has_ended(rows)).any():
            rows, running = rows[~ended], running[~ended]
            if not len(rows):
                break
    return history


def by_name(policy: StatePolicy, states: Iterable[str], actions: Iterable[str]) -> Policy:
    """For a policy whose columns are these fields and these actions."""

    def act(fields: Fields) -> Mapping[str, ArrayLike]:
        chosen = policy(np.column_stack([fields[name] for name in states]))
        return dict(zip(actions, np.transpose(chosen), strict=True))

    return act


def _held_upright(fields: Fields, _h: float) -> Array:
    angle = fields["angle"]
    return np.where(np.all(np.abs(angle[-math.ceil(len(angle) / 4) :]) < UPRIGHT, axis=0), 100.0, 0.0)


def _balanced_on_track(fields: Fields, h: float) -> Array:
    return np.where(
        np.all(np.abs(fields["position"]) < CartPole().wall, axis=0), _held_upright(fields, h), 0.0
    )


def _car_return(fields: Fields, h: float) -> Array:
    lost = (fields["position"] < -1) | (np.abs(fields["speed"]) > 3)
    rewards = np.where(lost, -1.0, fields["position"] > 1)
    end = np.argmax(rewards != 0, axis=0)
    return np.asarray(rewards[end, np.arange(len(end))] * CAR_DISCOUNT ** (end * h / CAR_STEP))


def _lattice(*axes: ArrayLike) -> Array:
    return np.stack(np.meshgrid(*axes), axis=-1).reshape(-1, len(axes)).astype(float)


_HANGING = math.pi + np.linspace(-0.2, 0.2, 5)

TRIALS = {
    "oscillator": Trial(
        "mean distance from the L in a round",
        higher_is_better=False,
        starts=_lattice(np.linspace(0.2, 0.8, 4), np.linspace(0.2, 0.8, 4)),
        duration=math.tau,
        measure=lambda fields, _h: fields["distance"],
    ),
    "pendulum": Trial(
        "% of starts swung up and held",
        higher_is_better=True,
        starts=_lattice(_HANGING, [-0.2, 0.2]),
        duration=12.0,
        measure=_held_upright,
    ),
    "cartpole": Trial(
        "% of starts swung up and balanced",
        higher_is_better=True,
        starts=_lattice([-0.2, 0.2], [0.0], _HANGING, [0.0]),
        duration=10.0,
        measure=_balanced_on_track,
    ),
    "car": Trial(
        "mean return (+1 on the hill, -1 off the road)",
        higher_is_better=True,
        starts=_lattice(np.linspace(-1, 1, 17), np.linspace(-3, 3, 17)),
        duration=10.0,
        measure=_car_return,
    ),
    "heater": Trial(
        f"mean distance from {HEATER_SETPOINT:g} °C in ten minutes, in K",
        higher_is_better=False,
        starts=np.repeat(np.linspace(20, 60, 5)[:, None], 2, axis=1),
        duration=600.0,
        measure=lambda fields, _h: np.abs(fields["temperature"] - HEATER_SETPOINT),
    ),
}
