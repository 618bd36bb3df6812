"""How long the safe action takes to reach a device, with the default limits and h = 10 ms.

python -m benchmarks.safety
"""

import math
import os
import random
import signal
import statistics
import tempfile
import time
from pathlib import Path

from cqctl.runtime.control_socket import ask
from tests.support.devices import ALWAYS_ON, POISON, SAFE, PtyDevice, PushingDevice
from tests.support.process import Rig, until

H = 0.01
REPEATS = 3


def signalling(number, target):
    return lambda rig, device: os.kill(rig.loop_pid if target == "loop" else rig.process.pid, number)


def reading(x):
    return lambda rig, device: setattr(device, "x", x)


CAUSES = {
    "trip": reading(3),
    "stop": lambda rig, device: ask(rig.state, "stop"),
    "NaN": reading(math.nan),
    "silence": reading(None),
    "exception in the driver": reading(POISON),
    **{
        f"{number.name} to the {target}": signalling(number, target)
        for number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP, signal.SIGKILL, signal.SIGSTOP)
        for target in ("supervisor", "loop")
    },
}


def delay(kind, cause):
    """In ms, from the cause (for a reading, from when the device first sent it) to the safe action."""
    with tempfile.TemporaryDirectory() as folder, kind(Path(folder)) as device, Rig(Path(folder)) as rig:
        rig.configure(ALWAYS_ON, loop={"h": H}, driver=device.driver | {"kind": device.faulty}).start(
            ticks=40
        )
        time.sleep(random.uniform(0, H))
        assert device.is_driven(), rig.status()
        before, began = device.x, time.monotonic()
        cause(rig, device)
        until(device.is_safe)
        if device.x not in (before, None):
            began = device.told[device.x]
        return 1e3 * (min(at for at, action in device.heard if at > began and action == SAFE) - began)


def main():
    os.environ["PYTHONPATH"] = str(Path(__file__).parents[1])
    print("| Cause | pty, ms: median (worst) | ZeroMQ, ms |\n| --- | --- | --- |")
    for name, cause in CAUSES.items():
        delays = [[delay(kind, cause) for _ in range(REPEATS)] for kind in (PtyDevice, PushingDevice)]
        cells = " | ".join(f"{statistics.median(each):.1f} ({max(each):.1f})" for each in delays)
        print(f"| {name} | {cells} |", flush=True)


if __name__ == "__main__":
    main()
