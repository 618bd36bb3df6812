"""A plant that the config gives as a transfer function with a dead time."""

import functools
from collections.abc import Mapping
from typing import Annotated, Any, Self

import numpy as np
from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from cqctl_sim.plant import Array, DeadTime, Motion, Plant

MAX_ORDER = 12
FASTEST_POLE = 1e9  # rad/s
COEFFICIENTS = (1e-100, 1e100)  # the sizes whose ratios and powers stay finite


def _trimmed(coefficients: tuple[float, ...]) -> tuple[float, ...]:
    if not any(coefficients):
        raise ValueError("give coefficients that are not all 0, highest power first: [2, 1] is 2s + 1")
    if not all(COEFFICIENTS[0] <= abs(value) <= COEFFICIENTS[1] for value in coefficients if value):
        raise ValueError("give coefficients that are 0, or from {:g} to {:g} in size".format(*COEFFICIENTS))
    return tuple(np.trim_zeros(coefficients, "f"))


Polynomial = Annotated[
    tuple[float, ...],
    BeforeValidator(lambda value: value if isinstance(value, list | tuple) else (value,)),
    Field(max_length=MAX_ORDER + 1),
    AfterValidator(_trimmed),
]


class Linear(Plant):
    """y = y0 + gain × numerator(s) / denominator(s) × (u - u0), from rest at u0 and y0."""

    name = "linear"
    outputs = ("y",)
    safe = {"u": 0.0}

    numerator: Polynomial = (1.0,)
    """Coefficients, from the highest power of s down."""
    denominator: Polynomial = (1.0, 1.0)
    """The same."""
    gain: float = 1.0
    """A further factor, which can change in mid-run."""
    u0: float = 0.0
    """The action at the operating point."""
    y0: float = 0.0
    """The output at the operating point."""
    dead_time: DeadTime = 0.0

    @model_validator(mode="after")
    def _can_be_simulated(self) -> Self:
        zeros, poles = len(self.numerator) - 1, len(self.denominator) - 1
        if zeros > poles:
            raise ValueError(
                f"the transfer function is improper: the numerator has degree {zeros} and the denominator "
                f"{poles}. Add a fast lag to the denominator"
            )
        if (fastest := self._fastest_pole()) > FASTEST_POLE:
            raise ValueError(
                f"the denominator has a pole at {fastest:.3g} rad/s, beyond {FASTEST_POLE:g}. "
                "Leave that lag out, and give times in seconds"
            )
        return self

    @property
    def starts(self) -> Mapping[str, tuple[float, float]]:  # type: ignore[override]
        return {f"x{index}": (0.0, 0.0) for index in range(1, len(self.denominator))}

    @property
    def resting(self) -> Mapping[str, float]:
        return {"u": self.u0}

    def matrices(self) -> tuple[Array, Array]:
        """[A B; 0 0] and [C D] of the controllable form, which is scaled to suit any unit of time."""
        order, rate = len(self.denominator) - 1, max(self._fastest_pole(), 1 / FASTEST_POLE)
        scale = self.denominator[0] * rate ** np.arange(order + 1)
        a = self.denominator / scale
        b = np.pad(self.numerator, (order + 1 - len(self.numerator), 0)) / scale
        slopes = np.eye(order + 1, k=-1)
        slopes[0] = [*-a[1:], 1.0]
        slopes[order] = 0.0
        return rate * slopes, np.append(b[1:] - b[0] * a[1:], b[0])

    def motion(self) -> Motion:
        from scipy.linalg import expm

        from cqctl.jit import bind
        from cqctl_sim.dynamics import linear

        slopes, output = self.matrices()
        scratch = np.empty_like(output)
        step = bind(linear, slopes, slopes, self.record(), slopes, output, scratch)

        @functools.lru_cache(maxsize=8)
        def transition(dt: float) -> Array:
            with np.errstate(all="ignore"):  # an unstable plant may overflow, which its sample then shows
                return np.ascontiguousarray(expm(slopes * dt))

        def move(rows: Array, actions: Array, physics: Any, dt: float) -> None:
            step(rows, actions, physics, transition(round(dt, 12)), output, scratch)

        return move

    def _fastest_pole(self) -> float:
        return float(np.abs(np.roots(self.denominator)).max(initial=0.0))
