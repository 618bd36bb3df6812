"""What a config's parameters start from, and what they may be set to."""

from collections.abc import Iterable, Mapping

from cqctl.config.messages import suggestion
from cqctl.config.schema import Config, Parameter
from cqctl.errors import ConfigError
from cqctl.learning.problem import Profile

CLOCK = ".clock"  # after a profile's name in `set`


def first_values(config: Config) -> dict[str, float]:
    return {name: parameter.first for name, parameter in config.parameters.items()}


def moving(config: Config) -> list[str]:
    """The parameters that follow a field or a profile."""
    return [name for name, parameter in config.parameters.items() if parameter.field or parameter.profile]


def profiles_of(config: Config) -> dict[str, Profile]:
    return {
        name: Profile(tuple(t for t, _ in points), tuple(v for _, v in points), parameter.repeat)
        for name, parameter in config.parameters.items()
        if (points := parameter.profile)
    }


def with_parameters(config: Config, replaced: Mapping[str, Parameter]) -> Config:
    return config.model_copy(update={"parameters": config.parameters | dict(replaced)})


def held_still(config: Config, names: Iterable[str]) -> Config:
    """A copy in which these parameters are plain numbers."""
    return with_parameters(config, {name: Parameter(value=config.parameters[name].first) for name in names})


def refuse_unless_settable(config: Config, key: str, value: float) -> None:
    name = key.removesuffix(CLOCK)
    if (parameter := config.parameters.get(name)) is None:
        raise ConfigError(f"{key} is not in [parameters]. {suggestion(name, config.parameters)}")
    if parameter.field:
        raise ConfigError(
            f"{name} comes with each sample, in the field {parameter.field}, so it cannot be set. "
            "Change it at the plant."
        )
    if key == name:
        if not parameter.admits(value):
            raise ConfigError(
                f"{name} = {value:.12g} is outside parameters.{name}.range = {parameter.range}."
            )
    elif not parameter.profile:
        raise ConfigError(f"{key}: parameters.{name} has no profile, and so no clock.")
    elif not 0 <= value <= (length := parameter.profile[-1][0]):
        raise ConfigError(f"{key} = {value:.12g} is outside the profile, which runs from 0 to {length:g} s.")
