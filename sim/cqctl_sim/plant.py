"""What a simulated plant is: physical parameters, and motion as a pure function of state, action and time."""

import math
from collections.abc import Callable, Collection, Iterable, Mapping
from typing import Annotated, ClassVar, Self, cast

import numpy as np
from numpy.typing import ArrayLike, NDArray
from pydantic import Field, NonNegativeFloat

from cqctl.driver import Table

Array = NDArray[np.float64]
# Moves rows of fields on by dt seconds, in place: (rows, actions, physics, dt).
Motion = Callable[[Array, Array, NDArray[np.void], float], None]
Share = Annotated[float, Field(ge=0, le=1)]
DeadTime = Annotated[float, Field(ge=0, le=1e6)]  # s


class Plant(Table):
    """An instance is one set of physical parameters. Numba is loaded only when something moves."""

    name: ClassVar[str]  # also that of its kernel in `dynamics`
    starts: ClassVar[Mapping[str, tuple[float, float]]]  # the state's fields, each with its range of starts
    outputs: ClassVar[tuple[str, ...]] = ()  # fields that follow from the state
    safe: ClassVar[Mapping[str, float]]  # the actions, each with its safe value

    process_noise: NonNegativeFloat = 0.0
    """White noise added to the action, in the action's unit times √s."""
    dead_time: DeadTime = 0.0
    """Seconds that actions and loads take to reach the equations. A `Simulation` keeps it; `step` cannot."""

    @property
    def resting(self) -> Mapping[str, float]:
        """The action before the start, which is what the dead time holds at first."""
        return self.safe

    @property
    def fields(self) -> tuple[str, ...]:
        return (*self.starts, *self.outputs)

    def changed(self, **physics: object) -> Self:
        """The same plant with other parameters. Raises ValueError."""
        require_known(physics, type(self).model_fields, f"the {self.name} has no parameter")
        return self.model_validate(self.model_dump() | physics)

    def step(
        self, states: ArrayLike, actions: ArrayLike, dt: float, rng: np.random.Generator | None = None
    ) -> Array:
        """All fields, state first, after `actions` are held for `dt` seconds; 0 gives those of `states`.

        The last axes are the state's fields and the actions; the others broadcast. Process noise needs `rng`.
        """
        states, actions = np.asarray(states), np.asarray(actions)
        shape = np.broadcast_shapes(states.shape[:-1], actions.shape[:-1])
        rows = np.empty((*shape, len(self.fields)))
        rows[..., : len(self.starts)] = states
        inputs = np.empty((*shape, len(self.safe)))
        inputs[...] = actions
        if rng is not None:
            self.disturb(inputs, dt, rng)
        self.motion()(rows.reshape(-1, rows.shape[-1]), inputs.reshape(-1, len(self.safe)), self.record(), dt)
        return rows

    def disturb(self, actions: Array, dt: float, rng: np.random.Generator) -> None:
        """Add the process noise's mean over `dt`, so that its effect does not depend on the step."""
        if self.process_noise and dt:
            actions += rng.normal(0.0, self.process_noise / math.sqrt(dt), actions.shape)

    def record(self) -> NDArray[np.void]:
        """The parameters as the kernels take them."""
        numbers = {name: value for name, value in self if not isinstance(value, tuple)}
        return np.array([tuple(numbers.values())], dtype=[(name, float) for name in numbers])

    def motion(self) -> Motion:
        """The compiled kernel. It does not check its arguments."""
        from cqctl.jit import bind
        from cqctl_sim import dynamics

        rows = np.empty((1, 1))
        return cast(Motion, bind(getattr(dynamics, self.name), rows, rows, self.record(), 0.0))


def require_known(names: Iterable[str], known: Collection[str], complaint: str) -> None:
    """Raise ValueError, with the choices, if a name is not known."""
    if unknown := [name for name in names if name not in known]:
        raise ValueError(f"{complaint} {', '.join(unknown)}; choose from {', '.join(known)}")
