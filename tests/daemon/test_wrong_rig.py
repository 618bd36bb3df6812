"""What the daemon adds to the controller's guards: knowing a real rig, refusing goals, and the history."""

import json
import math

from cqctl.config.reader import validate
from cqctl.storage.checkpoint import NEWEST
from tests.support.drivers import DRIVER, Integrator


class Runaway(Integrator):
    def read(self, deadline):
        self.x += 0.25
        return {"x": self.x}


def test_a_real_rig_with_no_trip_is_warned_of_and_stopped_and_the_run_replays(rig):
    result = rig.configure(driver={"kind": f"{__name__}:Runaway"})("run", "--steps", 12, status=3)
    assert "limits.trip is not set" in result["stderr"]
    assert "x = 2.25 is far outside" in result["fault"]
    rig("replay")


def test_a_recording_keeps_an_endless_response_time(rig):
    rig.configure(driver=DRIVER, limits={"response_time": math.inf})("run", "--steps", 10)
    (header,) = rig.state.rglob("run.json")
    stored = json.loads(header.read_text())["config"]
    assert validate(stored).limits.response_time == math.inf
    rig("replay")


def test_check_run_and_set_refuse_a_goal_outside_the_grid(rig):
    changes = {"driver": DRIVER, "objective": {"cost": "abs(x - goal)"}}
    rig.configure(parameters={"goal": 1.2}, **changes)
    errors = [rig(command, status=2)["error"] for command in ("check", "run")]
    rig.configure(parameters={"goal": 0}, **changes).start()
    errors.append(rig("set", "goal=1.2", status=None)["error"])
    assert all("goal = 1.2 asks for x = 1.2, which is outside state.x.range" in error for error in errors)
    assert rig.status()["parameters"] == {"goal": 0}


def test_what_a_run_began_from_can_be_had_back_once_it_has_ended(rig):
    first = rig.configure(driver=DRIVER, checkpoint={"interval": 0.05})("run", "--steps", 10)
    began_from = (rig.state / NEWEST).read_bytes()
    rig.start(ticks=20)
    assert "in use by another cqctl" in rig("rollback", "--to", "0s", status=1)["error"]
    rig.end()
    assert (rig.state / NEWEST).read_bytes() != began_from
    (row,) = (row for row in rig("rollback")["checkpoints"] if row["updates"] == first["updates"])
    assert row["cost"] == first["learning"]["recent_cost"]
    rig("rollback", "--to", row["file"])
    assert (rig.state / NEWEST).read_bytes() == began_from
