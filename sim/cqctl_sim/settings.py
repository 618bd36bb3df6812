"""The settings of a simulated rig, which the `sim` driver and the servers share."""

from collections.abc import Mapping
from itertools import pairwise
from typing import Annotated, Any, ClassVar

from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    NonNegativeFloat,
    PositiveFloat,
    ValidationInfo,
    field_validator,
)

from cqctl.driver import Table
from cqctl_sim.plant import Plant, require_known
from cqctl_sim.plants import PLANTS

# A single value is a range with no width.
Span = Annotated[tuple[float, float], BeforeValidator(lambda v: v if isinstance(v, list | tuple) else (v, v))]


def _pairs(steps: object) -> object:
    if not (
        isinstance(steps, list | tuple) and all(isinstance(s, list | tuple) and len(s) == 2 for s in steps)
    ):
        raise ValueError("give pairs of seconds and a value, such as [[0, 30], [60, 45]]")
    return steps


def _in_order(steps: list[tuple[float, float]]) -> list[tuple[float, float]]:
    if steps[0][0] < 0 or any(later <= time for (time, _), (later, _) in pairwise(steps)):
        raise ValueError("the times should rise, from 0 or later")
    return steps


# Each value holds from its time until the next.
Schedule = Annotated[
    list[tuple[float, float]],
    Field(min_length=1, max_length=10_000),
    BeforeValidator(_pairs),
    AfterValidator(_in_order),
]
Schedules = dict[str, Schedule]


class Imperfections(Table):
    """What real sensors, actuators and links do to a plant."""

    noise: dict[str, NonNegativeFloat] = Field(default={})
    """The standard deviation of the noise on each named field."""
    resolution: dict[str, PositiveFloat] = Field(default={})
    """The step that each named field is rounded to: 0.00153398 for an angle from a 4096-count encoder."""
    delay: NonNegativeFloat = 0.0
    """Seconds before an action takes effect."""
    dead_zone: NonNegativeFloat = 0.0
    """How much of an action's size is lost; a smaller action does nothing."""
    saturation: PositiveFloat | None = None
    """The largest action that reaches the plant."""
    dropped: Annotated[float, Field(ge=0, le=1)] = 0.0
    """The share of samples that are lost."""


class Setup(Table):
    plants: ClassVar[Mapping[str, Plant]] = PLANTS

    plant: str
    """oscillator, pendulum, cartpole, car, heater, flow, servo, furnace, tanks, hotend or linear."""
    physics: dict[str, Any] = Field(default={})
    """Physical parameters that differ from the plant's own. Those of `linear` are its transfer function."""
    start: dict[str, Span] = Field(default={})
    """Where episodes start, if not as usual: a value, or a range to draw from, for each named field."""
    loads: Schedules = Field(default={})
    """What is added to each named action, as steps of seconds and a value: `loads.valve = [[240, -10]]`."""
    changes: Schedules = Field(default={})
    """Steps of each named physical parameter: `changes.leak = [[1200, 0.2]]`."""
    fields: Schedules = Field(default={})
    """Further fields that the plant sends, as steps from 0 s on: `fields.sp = [[0, 30], [60, 45]]`."""
    imperfections: Imperfections = Imperfections()

    def make_plant(self) -> Plant:
        return self.plants[self.plant].changed(**self.physics)

    @classmethod
    def _plant_so_far(cls, info: ValidationInfo) -> Plant | None:
        """None where its name or physics were refused."""
        if {"plant", "physics"} <= info.data.keys():
            return cls.plants[info.data["plant"]].changed(**info.data["physics"])
        return None

    @field_validator("plant")
    @classmethod
    def _plant_exists(cls, name: str) -> str:
        require_known([name], cls.plants, "there is no plant")
        return name

    @field_validator("physics")
    @classmethod
    def _physics_suit_plant(cls, physics: dict[str, Any], info: ValidationInfo) -> dict[str, Any]:
        if plant := cls.plants.get(info.data.get("plant", "")):
            plant.changed(**physics)
        return physics

    @field_validator("start")
    @classmethod
    def _start_suits_plant(cls, start: dict[str, object], info: ValidationInfo) -> dict[str, object]:
        if plant := cls._plant_so_far(info):
            require_known(start, plant.starts, f"the {plant.name}'s state has no field")
        return start

    @field_validator("loads")
    @classmethod
    def _loads_suit_plant(cls, loads: Schedules, info: ValidationInfo) -> Schedules:
        if plant := cls._plant_so_far(info):
            require_known(loads, plant.safe, f"the {plant.name} has no action")
        return loads

    @field_validator("changes")
    @classmethod
    def _changes_suit_plant(cls, changes: Schedules, info: ValidationInfo) -> Schedules:
        if plant := cls._plant_so_far(info):
            free = [name for name, value in plant if name != "dead_time" and not isinstance(value, tuple)]
            require_known(changes, free, f"the {plant.name} cannot change")
            for name, steps in changes.items():
                for extreme in (min, max):
                    plant.changed(**{name: extreme(value for _, value in steps)})
        return changes

    @field_validator("fields")
    @classmethod
    def _fields_are_new(cls, fields: Schedules, info: ValidationInfo) -> Schedules:
        plant = cls._plant_so_far(info)
        for name, steps in fields.items():
            if not (name.isascii() and name.isidentifier()):
                raise ValueError(f"{name!r} is no name: use letters, digits and _")
            if plant and name in plant.fields:
                raise ValueError(f"the {plant.name} sends {name} itself. Choose another name")
            if steps[0][0]:
                raise ValueError(f"{name} needs a value from the start. Begin with [0, VALUE]")
        return fields

    @field_validator("imperfections")
    @classmethod
    def _imperfections_suit_plant(cls, flaws: Imperfections, info: ValidationInfo) -> Imperfections:
        if (plant := cls._plant_so_far(info)) and "fields" in info.data:
            sent = (*plant.fields, *info.data["fields"])
            require_known(flaws.noise | flaws.resolution, sent, f"the {plant.name} has no field")
        return flaws
