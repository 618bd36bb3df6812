"""Users' own drivers, which show the test what they were sent."""

import os
from pathlib import Path

from cqctl.driver import BadSample, Drop
from tests.support.drivers import Integrator

MARKUP = "</script><img src=x onerror=\"document.title='run'\"><b>\x1b[2J"


def driver(name):
    return {"kind": f"{__name__}:{name}"}


class Witness(Integrator):
    """Keeps its last action in the file $RIG/action, and babbles while $RIG/babble exists."""

    def open(self):
        self.folder = Path(os.environ["RIG"])
        self.file = os.open(self.folder / "action", os.O_WRONLY | os.O_CREAT)

    def read(self, deadline):
        return (
            BadSample(Drop.MALFORMED, MARKUP) if (self.folder / "babble").exists() else super().read(deadline)
        )

    def write(self, action):
        super().write(action)
        os.pwrite(self.file, f"{self.u:+.3f}".encode(), 0)
