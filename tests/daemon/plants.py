"""A user's own driver: x' = u, with no link at all."""

from cqctl.driver import Driver

DRIVER = {"kind": f"{__name__}:Integrator"}


class Integrator(Driver):
    x, u = 0.5, 0.0

    def read(self, deadline):
        self.x = min(max(self.x + self.u * self.rig.h, -1), 1)
        return {"x": self.x}

    def write(self, action):
        self.u = action["u"]
