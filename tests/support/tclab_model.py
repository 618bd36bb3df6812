"""The `tclab` package's model behind the stock firmware's commands, for the TCLab preset to learn."""

import contextlib
import io
import random

from tclab import TCLabModel

from cqctl.config.catalogue import preset
from cqctl.config.reader import read_tables
from tests.support.process import TOLERANT
from tests.support.standins import SerialDevice
from tests.support.tables import merged, toml

HOUR = 3600  # s


def errors_after(rig, hours, seed=0, setpoint=45):
    """Learn from nothing; then the true temperature less the setpoint, at each tick of the next half hour."""
    tables = read_tables(preset("tclab"))
    h, temperatures = tables["loop"]["h"], []
    random.seed(seed)  # the model's noise
    with contextlib.redirect_stdout(io.StringIO()):
        lab = TCLabModel(synced=False)
    lab.tlast = 0.0

    def answer(command):
        match command.split():
            case [b"T1"]:
                return b"%.3f\r\n" % lab.T1
            case [b"Q1", power]:  # one tick of the plant's time passes with each
                lab.Q1(float(power))
                lab.update(lab.tlast + h)
                temperatures.append(lab._T1)
                return b"%.3f\r\n" % lab.Q1()
        return b"Stop\r\n"

    learning, judged = round(hours * HOUR / h), round(HOUR / 2 / h)
    with SerialDevice(rig.config.with_name("tty"), answer) as device:
        changes = {"loop": {"clock": "plant", "seed": seed}, "driver": {"port": device.port}}
        changes["parameters"] = {"setpoint": setpoint}
        rig.config.write_text(toml(merged(tables, merged(TOLERANT, changes))))
        rig("run", "--steps", learning + judged)
    return [temperature - setpoint for temperature in temperatures[learning : learning + judged]]
