"""`kind = "sim"`: a built-in plant inside the loop process, which moves on by h with each action."""

from functools import cached_property

from cqctl.driver import Action, BadSample, Driver, Drop, Rig, Sample
from cqctl.errors import ConfigError
from cqctl_sim.plant import require_known
from cqctl_sim.settings import Setup
from cqctl_sim.simulation import Simulation, simulate

# Not SILENT: on the plant's clock that read would be repeated, and no tick would go without its sample.
LOST = BadSample(Drop.STALE, "the simulated link lost a sample, as driver.imperfections.dropped asks")


class SimDriver(Driver[Setup]):
    Settings = Setup
    simulated = True
    _taken: Action | None = None  # the last action, until the h seconds after it are simulated

    def __init__(self, settings: Setup, rig: Rig) -> None:
        super().__init__(settings, rig)
        plant = settings.make_plant()
        try:
            require_known(rig.fields, (*plant.fields, *settings.fields), f"the {plant.name} has no field")
            require_known(rig.safe, plant.safe, f"the {plant.name} has no action")
        except ValueError as error:
            raise ConfigError(f"driver.plant: {error}.") from None
        if missing := [name for name in plant.safe if name not in rig.safe]:
            raise ConfigError(f"action.{missing[0]} is missing, and the {plant.name} must be given it.")

    @cached_property
    def _simulation(self) -> Simulation:
        return simulate(self.settings, self.rig.seed)

    @property
    def simulation(self) -> Simulation:
        """Also for callers that choose the start or change the physics. The first use loads Numba.

        Like a real plant, it takes an action at once and moves afterwards: when it is next looked at.
        """
        self._catch_up()
        return self._simulation

    def _catch_up(self) -> None:
        if self._taken is not None:
            action, self._taken = self._taken, None
            self._simulation.apply(action)
            self._simulation.advance(self.rig.h)

    def attach(self) -> None:
        self.simulation.advance(0.0)  # compiles now, so that no tick has to

    def read(self, deadline: float) -> Sample | BadSample:
        return self.simulation.sample() or LOST

    def write(self, action: Action) -> None:
        self._catch_up()
        self._taken = dict(action)

    def reset(self) -> bool:
        self.simulation.reset()
        return True
