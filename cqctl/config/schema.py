"""The tables and keys of a rig file. The docstrings here become docs/config.md."""

import itertools
import keyword
import math
import re
from collections.abc import Mapping
from typing import Annotated, Any, Literal, Self

from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    FiniteFloat,
    PlainSerializer,
    TypeAdapter,
    model_validator,
)

from cqctl.driver import Table
from cqctl.formulas import syntax
from cqctl.learning.problem import Method
from cqctl.learning.sizing import MAX_DIMS

MAX_DRIVERS = 16
MAX_ACTIONS = 1000  # combinations of values
MAX_NAMES = 200  # signals, and parameters
MAX_POINTS = 1000  # of a profile


def _name(text: str) -> str:
    if not (text.isascii() and text.isidentifier()) or keyword.iskeyword(text):
        raise ValueError("a name is made of letters, digits and _, and is no word such as 'in' or 'not'")
    return text


def _expression(value: object) -> str:
    if not isinstance(value, str | int | float):
        raise ValueError('give one expression in quotes, such as "x < 0 or x > 1"')
    return syntax.checked(str(value))


def _interval(pair: list[float]) -> list[float]:
    if len(pair) != 2 or not 0 < pair[1] - pair[0] < math.inf:
        raise ValueError("give [low, high], with low below high")
    return pair


def _distinct(values: list[float]) -> list[float]:
    if len(set(values)) < len(values):
        raise ValueError("a value is given twice")
    return values


def _profile(points: list[list[float]]) -> list[list[float]]:
    if len(points) < 2 or any(len(point) != 2 for point in points):
        raise ValueError("give two or more [seconds, value] pairs, such as [[0, 25], [600, 200]]")
    if points[0][0] != 0:
        raise ValueError(f"it must begin at 0 s, not at {points[0][0]:g}")
    for (began, old), (time, new) in itertools.pairwise(points):
        if time < began:
            raise ValueError(f"{time:g} s comes after {began:g} s. Each time counts from the profile's start")
        if time > began and not math.isfinite((new - old) / (time - began)):
            raise ValueError(
                f"the ramp that ends at {time:g} s is too steep. For a step, give one time twice"
            )
    if points[-1][0] == 0:
        raise ValueError("it must last for some time")
    return points


def _plain_number(value: object) -> object:
    is_table = isinstance(value, dict | Parameter)
    return value if is_table else {"value": TypeAdapter(FiniteFloat).validate_python(value)}


def _limits(text: str) -> tuple[float, float]:
    sizes = {"kb": 1e3, "mb": 1e6, "gb": 1e9, "tb": 1e12}
    ages = {"h": 3600, "hour": 3600, "d": 86400, "day": 86400}
    match = re.fullmatch(r"\s*(\d+\.?\d*)\s*([a-z]+?)s?\s*", text.lower())
    if not match or match[2] not in sizes | ages or float(match[1]) == 0:
        raise ValueError('give a size or an age with its unit, such as "2 GB", "12 hours" or "30 days"')
    return float(match[1]) * sizes.get(match[2], math.inf), float(match[1]) * ages.get(match[2], math.inf)


def _amount(value: object) -> str:
    _limits(str(value))
    return str(value)


Name = Annotated[str, AfterValidator(_name)]
Expression = Annotated[str, BeforeValidator(_expression)]
Interval = Annotated[list[float], AfterValidator(_interval)]
Positive = Annotated[float, Field(gt=0)]
NotNegative = Annotated[float, Field(ge=0)]
Unbounded = Annotated[  # JSON has no number for infinity
    float,
    Field(gt=0, allow_inf_nan=True),
    BeforeValidator(lambda value: math.inf if value == "inf" else value),
    PlainSerializer(lambda value: "inf" if value == math.inf else value, when_used="json"),
]


class Loop(Table):
    """The tick."""

    h: Annotated[float, Field(ge=1e-5, le=86400)]
    """Seconds a tick."""
    clock: Literal["wall", "plant"] = "wall"
    """`plant`: one tick a sample, with no sleeping; time is ticks x h, and silence is no fault."""
    hold: Annotated[int, Field(ge=1, le=100_000)] = 1
    """The ticks for which each decision is held."""
    seed: Annotated[int, Field(ge=0, lt=2**63)] = 0
    """Seeds the random jumps and a simulated plant."""
    realtime: bool = True
    """Take SCHED_FIFO, a CPU and locked memory, where allowed."""
    cpu: Annotated[int, Field(ge=0, lt=2**16)] | None = None
    """The CPU to take. Default: the highest that no other cqctl has, but never the lowest."""
    time_field: str = "time"
    """The field that holds the plant's own timestamp, if it sends one. `""` ignores it."""
    time_scale: Positive | None = None
    """That timestamp's unit, in seconds. Default: 1, 0.001 or the like, whichever suits h."""


class Parameter(Table):
    """A named number for expressions: `NAME = 45` under `[parameters]`, or a table of these keys.

    See [setpoints](signals.md#parameters-and-setpoints).
    """

    value: float | None = None
    """The number, which `cqctl set` changes live. With `field`: what `solve` plans for."""
    range: Interval | None = None
    """`set` refuses a value outside `[low, high]`, and a field's value outside it is a bad sample."""
    field: Annotated[str, Field(min_length=1)] | None = None
    """The plant's field that gives the value with each sample."""
    profile: Annotated[list[list[float]], Field(max_length=MAX_POINTS), AfterValidator(_profile)] | None = (
        None
    )
    """`[[seconds, value], ...]` from 0 s, joined by ramps. One time twice is a step. The last holds."""
    repeat: bool = False
    """The profile begins again at its end."""
    hold_back: Expression | None = None
    """The profile's clock pauses while this is true."""

    @model_validator(mode="after")
    def _one_source(self) -> Self:
        if self.profile is None:
            if self.value is None and self.field is None:
                raise ValueError('give value = 45, field = "sp" or profile = [[0, 25], [600, 200]]')
            if self.repeat or self.hold_back:
                raise ValueError(
                    f"{'repeat' if self.repeat else 'hold_back'} is for a parameter with a profile"
                )
        elif self.field or self.value is not None:
            raise ValueError(f"give profile or {'field' if self.field else 'value'}, not both")
        for value in [self.first, *(value for _, value in self.profile or ())]:
            if not self.admits(value):
                raise ValueError(f"the value {value:.12g} is outside its range = {self.range}")
        return self

    @property
    def first(self) -> float:
        """Its value before the first tick. For a field that is a mere stand-in."""
        if self.profile:
            return self.profile[0][1]
        low, high = self.range or (0.0, 0.0)
        return low + (high - low) / 2 if self.value is None else self.value

    def admits(self, value: float) -> bool:
        return self.range is None or self.range[0] <= value <= self.range[1]


class Signal(Table):
    """A named value, made from one field, derivative or expression. A name with no table is a field."""

    field: str | None = None
    """The plant's field. Default: the signal's own name."""
    derivative_of: Name | None = None
    """The signal whose rate of change this is, per second."""
    expr: Expression | None = None
    """An expression. In it, the signal's own name means the plant's field."""
    scale: float = 1.0
    """The value is multiplied by this."""
    offset: float = 0.0
    """Added after scaling."""
    modulus: Positive | None = None
    """Unwrap a counter that overflows at this: 65536 for a 16-bit counter."""
    wrap: Interval | None = None
    """Wrap the value into `[low, high]`, as an angle. A periodic state is wrapped without this."""
    valid: Interval | None = None
    """A sample whose scaled value is outside `[low, high]` is bad. Default: only a wild reading is."""
    max_step: Positive | None = None
    """A lone reading that jumps by more than this is a bad sample. A jump that stays is real."""
    stuck_after: Positive | None = None
    """A fault if the value has not changed this many seconds after the rig was driven."""
    filter: NotNegative | None = None
    """Time constant of a derivative's low-pass filter, in seconds. Default: h."""

    @model_validator(mode="after")
    def _one_source(self) -> Self:
        given = [key for key in ("field", "derivative_of", "expr") if getattr(self, key) is not None]
        if len(given) > 1:
            raise ValueError(f"give one of field, derivative_of and expr, not {' and '.join(given)}")
        if self.filter is not None and self.derivative_of is None:
            raise ValueError("filter is for a signal with derivative_of")
        if self.modulus is not None and self.derivative_of is not None:
            raise ValueError(f"modulus belongs to the counter, signal.{self.derivative_of}")
        if self.scale == 0:
            raise ValueError("scale cannot be 0")
        return self


class State(Table):
    """A signal or field that the learner sees. There may be one to twelve."""

    range: Interval
    """The values that the grid covers, such as range = [-1, 1]."""
    periodic: bool = False
    """The two ends of the range are the same point."""
    nodes: Annotated[int, Field(ge=2)] | None = None
    """Vertices along this axis. Default: derived from the number of states."""


class Actuator(Table):
    """One output, with either `range` or `values`. Several form their product."""

    range: Interval | None = None
    """Any value from low to high, such as range = [0, 100]. `safe` may lie outside it."""
    values: Annotated[list[float], Field(min_length=1), AfterValidator(_distinct)] | None = None
    """The only values to choose among, as for a relay: values = [0, 1]."""
    safe: float
    """The value that leaves the rig harmless, such as safe = 0."""
    move_cost: NotNegative | None = None
    """The cost of a unit of change, in the cost's units x seconds. Default: enough to be quiet at rest."""
    slew: Positive | None = None
    """The fastest change, in units per second."""
    dwell: NotNegative = 0.0
    """The least time between two switches, in seconds."""
    delay: NotNegative = 0.0
    """Seconds until an action takes effect, rounded to whole ticks."""
    field: str | None = None
    """The field that reports this action in mode observe. Default: the action's own name."""

    @model_validator(mode="after")
    def _range_or_values(self) -> Self:
        if (self.range is None) == (self.values is None):
            both = ", not both" if self.range else ""
            raise ValueError(
                f"give range = [0, 100] for any value in between, or values = [0, 1] for only those{both}"
            )
        return self

    @property
    def span(self) -> tuple[float, float]:
        """The least and the most that a controller may ask for, beside the safe value."""
        ends = self.range or [self.safe, *(self.values or ())]
        return min(ends), max(ends)


class Objective(Table):
    """What to minimise: the cost rate, discounted over time."""

    rho: Positive
    """The discount rate in 1/s, such as rho = 0.5 to look about 2 s ahead."""
    cost: Expression | None = None
    """The cost rate. Default: the plant's field `cost`."""
    cost_form: Literal["rate", "interval", "cumulative"] = "rate"
    """What that field holds: the rate, the cost of the last tick, or an undiscounted total."""

    @model_validator(mode="after")
    def _form_is_of_the_field(self) -> Self:
        if self.cost is not None and self.cost_form != "rate":
            raise ValueError("cost is always a rate; cost_form describes the plant's field, so remove one")
        return self


class Episode(Table):
    """Ends, and the way back to a start."""

    success: Expression | None = None
    """Ends the episode at `success_cost`."""
    success_cost: float | None = None
    """In the cost's units x seconds; negative is a reward. Default: never worse than going on."""
    failure: Expression | None = None
    """Ends the episode at `failure_cost`."""
    failure_cost: float | None = None
    """In the same units. Default: dearer than going on, and than a success."""
    time_limit: Positive | None = None
    """Ends the episode after this many seconds; the successor's value still counts."""
    settled: Expression | None = None
    """After an end, the baseline drives until this has held for `settle_time`."""
    settle_time: NotNegative | None = None
    """Seconds. Default: the larger of 0.5 s and 5h."""
    reset_timeout: Positive | None = None
    """A reset that takes longer is a fault. Default: the larger of 60 s and 20/rho."""


class Limits(Table):
    """The guard."""

    trip: Expression | None = None
    """The safe action and a latched fault. Default on a real rig: a state far outside its range."""
    recover: Expression | None = None
    """The baseline takes over until `resume` has held for `resume_time`."""
    resume: Expression | None = None
    """Default: `recover` is false."""
    resume_time: NotNegative | None = None
    """Seconds. Default: the larger of 0.5 s and 5h."""
    recover_timeout: Positive | None = None
    """A longer recovery, or stall outside the grid, is a fault. Default: 20/rho, at least 60 s."""
    blind_time: Positive | None = None
    """Seconds without a good sample that make a fault. Default: the larger of 0.1 s and 2h."""
    response_time: Unbounded | None = None
    """Seconds for which the plant may fail to answer its actuator; `inf` turns that fault off. Default: from
    the model, and without one about 1.5/rho more than the actuators' `delay`, `dwell` and stroke."""
    start_time: Positive | None = None
    """Seconds to wait for the first sample. Default: the larger of 3 s and 2h."""
    hang_time: Positive | None = None
    """Seconds after which a silent process counts as hung. Default: 0.4 s + 5h, at most 2.4 s."""

    @model_validator(mode="after")
    def _resume_needs_recover(self) -> Self:
        if self.resume is not None and self.recover is None:
            raise ValueError("resume needs recover")
        return self


class Baseline(Table):
    """Your own controller. An action that it does not drive stays at its safe value."""

    kind: Literal["pid", "expr"]
    """The form of your controller, such as kind = "pid"."""
    expr: Expression | None = None
    """Kind expr: the value of the only action."""
    actions: dict[Name, Expression] = Field(default_factory=dict)
    """Kind expr, for several actions: `{left = "...", right = "..."}`."""
    signal: Name | None = None
    """Kind pid: the measured value."""
    setpoint: Expression = "0"
    """Kind pid: a number or an expression, such as a parameter's name."""
    kp: float = 0.0
    """The proportional gain, on the error setpoint - signal."""
    ki: float = 0.0
    """The integral gain: kp/Ti, with Ti in seconds."""
    kd: float = 0.0
    """The derivative gain: kp x Td, with Td in seconds."""
    bias: float = 0.0
    """Added to the PID's output."""
    action: Name | None = None
    """The action that the PID or `expr` drives, if there are several."""

    @model_validator(mode="after")
    def _keys_suit_kind(self) -> Self:
        foreign = {"pid": {"expr", "actions"}, "expr": {"signal", "setpoint", "kp", "ki", "kd", "bias"}}
        if wrong := sorted(self.model_fields_set & foreign[self.kind]):
            raise ValueError(f'kind = "{self.kind}" does not use {", ".join(wrong)}')
        if self.kind == "pid" and (self.signal is None or not (self.kp or self.ki or self.kd)):
            raise ValueError('a PID needs the signal that it measures and a gain: signal = "T1", kp = 5')
        if self.kind == "expr" and (self.expr is None) == (not self.actions):
            raise ValueError('give either expr = "-2*x", or actions = {left = "...", right = "..."}')
        return self


class Learning(Table):
    """The learning rule."""

    update: Literal["kaczmarz", "kronecker", "ifapp"] = "kaczmarz"
    """The online update. The first two overwrite; `ifapp` averages, for noisy plants."""
    planning: bool = True
    """Fit a model and plan on it between ticks. With `false` or `refine`, only the online update learns."""
    backups: Annotated[int, Field(ge=0)] | None = None
    """Planning work per tick on the plant's clock. Default: enough to keep up with the model."""
    refine: Literal["off", "uniform", "local"] = "off"
    """Start on a coarse grid, and refine it everywhere or where the error is. This is without planning."""
    max_vertices: Annotated[int, Field(ge=2, le=2**30)] | None = None
    """The most vertices that refinement may make. Default: those of the states' `nodes`."""
    influence_threshold: Annotated[float, Field(ge=0, lt=1)] = Method.influence_threshold
    """`ifapp`: a sample teaches and counts at a vertex only where its influence is above this."""
    rate_exponent: Annotated[float, Field(gt=0.5, le=1)] = Method.rate_exponent
    """`ifapp`: the learning rate is 1/visits to this power. The paper has 1."""
    shrink_influence: bool = False
    """`ifapp`: narrow the influence as visits grow, and divide it by the samples' density."""

    @model_validator(mode="before")
    @classmethod
    def _refining_does_not_plan(cls, keys: Any) -> Any:
        refines = isinstance(keys, dict) and keys.get("refine", "off") != "off"
        return {"planning": False, **keys} if refines else keys


class Exploration(Table):
    """Random jumps: a random action, held for a random time."""

    jump_rate: NotNegative | None = None
    """Jumps per second. Default: scaled by rho."""
    jump_duration: Positive | None = None
    """Their mean length in seconds. Default: scaled by rho."""
    jump_half_life: Positive | None = None
    """Seconds of learning in which the rate halves."""


class Checkpoints(Table):
    """Saving what was learnt."""

    interval: Annotated[float, Field(ge=0.01)] = 20.0
    """Seconds between checkpoints, on the wall clock."""
    history_mb: Annotated[float, Field(ge=0, le=1e9)] = 500.0
    """Megabytes of earlier checkpoints to keep for `rollback`. 0 adds none."""


class Recordings(Table):
    """Every tick and event, for `replay`, `report`, `train` and `export`."""

    enabled: bool = True
    """Record. A tick takes about 100 bytes."""
    keep: Annotated[str, BeforeValidator(_amount)] | None = None
    """Delete the oldest recordings beyond a size or an age: `"2 GB"`, `"30 days"`. Default: keep all."""

    def limits(self) -> tuple[float, float]:
        """The most bytes, and the greatest age in seconds."""
        return (math.inf, math.inf) if self.keep is None else _limits(self.keep)


def _one_or_several(value: object) -> object:
    tables = value if isinstance(value, list) else [value]
    if not (0 < len(tables) <= MAX_DRIVERS and all(isinstance(table, Mapping) for table in tables)):
        raise ValueError(f"expected a table headed [driver], or up to {MAX_DRIVERS} headed [[driver]]")
    return tables if len(tables) > 1 else tables[0]


class Config(Table):
    loop: Loop
    driver: Annotated[dict[str, Any] | list[dict[str, Any]], BeforeValidator(_one_or_several)]
    """The link to the plant: kind = "serial", "modbus", "zmq", "sim", "gym" or "module:Class", and that
    kind's keys. For several devices, give each a table headed `[[driver]]`."""
    parameters: Annotated[
        dict[Name, Annotated[Parameter, BeforeValidator(_plain_number)]], Field(max_length=MAX_NAMES)
    ] = Field(default_factory=dict)
    signal: Annotated[dict[Name, Signal], Field(max_length=MAX_NAMES)] = Field(default_factory=dict)
    state: Annotated[dict[Name, State], Field(min_length=1, max_length=MAX_DIMS)]
    """One to twelve tables such as [state.angle], each with a range."""
    action: Annotated[dict[Name, Actuator], Field(min_length=1, max_length=MAX_NAMES)]
    """A table such as [action.torque], with range or values, and safe."""
    objective: Objective
    episode: Episode = Field(default_factory=Episode)
    limits: Limits = Field(default_factory=Limits)
    baseline: Baseline | None = None
    learning: Learning = Field(default_factory=Learning)
    exploration: Exploration = Field(default_factory=Exploration)
    checkpoint: Checkpoints = Field(default_factory=Checkpoints)
    recording: Recordings = Field(default_factory=Recordings)
