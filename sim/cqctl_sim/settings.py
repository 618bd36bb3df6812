"""The settings of a simulated rig, which the `sim` driver and the servers share."""

from typing import Annotated

from pydantic import BeforeValidator, Field, NonNegativeFloat, PositiveFloat, ValidationInfo, field_validator

from cqctl.driver import Table
from cqctl_sim.plant import require_known
from cqctl_sim.plants import PLANTS

# A single value is a range with no width.
Span = Annotated[tuple[float, float], BeforeValidator(lambda v: v if isinstance(v, list | tuple) else (v, v))]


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
    plant: str
    """oscillator, pendulum, cartpole, car or heater."""
    physics: dict[str, float] = Field(default={})
    """Physical parameters that differ from the plant's own."""
    start: dict[str, Span] = Field(default={})
    """Where episodes start, if not as usual: a value, or a range to draw from, for each named field."""
    imperfections: Imperfections = Imperfections()

    @field_validator("plant")
    @classmethod
    def _plant_exists(cls, name: str) -> str:
        require_known([name], PLANTS, "there is no plant")
        return name

    @field_validator("physics")
    @classmethod
    def _physics_suit_plant(cls, physics: dict[str, float], info: ValidationInfo) -> dict[str, float]:
        if plant := PLANTS.get(info.data.get("plant", "")):
            plant.changed(**physics)
        return physics

    @field_validator("start")
    @classmethod
    def _start_suits_plant(cls, start: dict[str, object], info: ValidationInfo) -> dict[str, object]:
        if plant := PLANTS.get(info.data.get("plant", "")):
            require_known(start, plant.starts, f"the {plant.name}'s state has no field")
        return start

    @field_validator("imperfections")
    @classmethod
    def _imperfections_suit_plant(cls, flaws: Imperfections, info: ValidationInfo) -> Imperfections:
        if plant := PLANTS.get(info.data.get("plant", "")):
            require_known(flaws.noise | flaws.resolution, plant.fields, f"the {plant.name} has no field")
        return flaws
