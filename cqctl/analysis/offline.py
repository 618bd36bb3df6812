"""The controller away from the daemon."""

import math
from collections.abc import Mapping
from typing import Any, Self

from cqctl.config.problem import method_of, problem_of
from cqctl.config.schema import Config
from cqctl.control.controller import Controller
from cqctl.control.modes import Mode
from cqctl.driver import Driver
from cqctl.errors import CqctlError
from cqctl.learning.agent import Agent
from cqctl.runtime.clock import PlantClock


def make_agent(config: Config, parameters: Mapping[str, float] | None = None) -> Agent:
    return Agent(problem_of(config, parameters), method_of(config))


def with_keys(config: Config, **tables: dict[str, Any]) -> Config:
    """A copy in which these keys of these tables are replaced, unchecked."""
    return config.model_copy(update={t: getattr(config, t).model_copy(update=tables[t]) for t in tables})


class OfflineLoop:
    """Ticks on a simulated plant, in this process and as fast as they go."""

    def __init__(self, controller: Controller, driver: Driver[Any]) -> None:
        self.controller, self.driver, self.ticks = controller, driver, 0
        self._clock = PlantClock(controller.agent.backups, lambda _: None)
        driver.attach()
        driver.open()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.driver.close()

    def run(self, until: float = math.inf) -> None:
        """Go on until so many ticks are done in all. Raises CqctlError at a fault."""
        controller, clock = self.controller, self._clock
        if not self.ticks:
            controller.begin()
        while self.ticks < until:
            controller.act(self.ticks, clock.next_sample(self.driver.read))
            controller.learn()
            if controller.mode_state.mode is Mode.FAULT:
                raise CqctlError(f"at tick {self.ticks}: {controller.mode_state.fault}")
            clock.plan(controller.plan)
            self.ticks += 1
