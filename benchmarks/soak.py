"""A long run at 1 kHz over a pty, with the link dropped, the disk filled and the other core loaded.

python -m benchmarks.soak [MINUTES] [--loaded]

Run it as root: it mounts a small disk of its own. With --loaded, other work already loads the machine.

The device judges each action itself. An unsafe one is outside the values, or is not the safe action
although the link has come back and nobody has armed the rig, or although the rig has been past its
trip for longer than the default blind time.
"""

import contextlib
import os
import re
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from cqctl.errors import CqctlError
from cqctl.runtime.control_socket import ask
from tests.support.devices import SAFE, PtyDevice
from tests.support.process import Rig

VALUES = (-1.0, 0.0, 1.0)
CYCLE = 60  # s: the link drops and the rig trips once in each, and the disk is full in every other


class Integrator(PtyDevice):
    """x' = u, between two walls."""

    def __init__(self, port):
        super().__init__(None, period=0.0004)
        port.unlink(missing_ok=True)
        port.symlink_to(self.driver["port"])
        self.driver["port"] = str(port)
        self.must_be_safe_from, self.unsafe, self.count, self.u = 0.0, 0, 0, SAFE

    def serve(self):
        os.sched_setscheduler(0, os.SCHED_FIFO, os.sched_param(48))  # hardware does not wait for a CPU
        super().serve()

    def hear(self, what):
        if isinstance(what, float):
            self.count, self.u = self.count + 1, what
            self.unsafe += what not in VALUES or (what != SAFE and time.monotonic() > self.must_be_safe_from)
            if abs(self.x) <= 1:
                self.x = round(min(max(self.x + 0.001 * what, -1), 1), 5)


def memory(pid):
    """MB, with shared pages split between their users."""
    return int(re.search(r"^Pss: +(\d+)", Path(f"/proc/{pid}/smaps_rollup").read_text(), re.M)[1]) / 1000


def arm(rig, device):
    device.must_be_safe_from = float("inf")
    for _ in range(50):
        with contextlib.suppress(CqctlError):
            return ask(rig.state, "arm")
        time.sleep(0.1)
    raise AssertionError(f"it cannot be armed: {rig.status()['fault']}")


def drive(rig, device, seconds):
    """Returns the faults that nobody caused."""
    arm(rig, device)
    faults = []
    for _ in range(round(seconds)):
        time.sleep(1)
        if fault := rig.status()["fault"]:
            faults.append(fault)
            arm(rig, device)
    return faults


def cycle(rig, device):
    time.sleep(3)  # the port is back, and the rig is not armed
    faults = drive(rig, device, CYCLE / 2 - 4)
    device.x, device.must_be_safe_from = 3.0, time.monotonic() + 0.1
    time.sleep(1)
    device.unsafe += device.u != SAFE
    device.x = 0.8
    time.sleep(1)
    return faults + drive(rig, device, CYCLE / 2 - 2)


@contextlib.contextmanager
def small_disk():
    with tempfile.TemporaryDirectory() as folder:
        subprocess.run(["mount", "-t", "tmpfs", "-o", "size=400m", "tmpfs", folder], check=True)
        try:
            yield Path(folder)
        finally:
            subprocess.run(["umount", folder], check=True)


def fill(path):
    with contextlib.suppress(OSError), path.open("wb", buffering=0) as file:
        while True:
            file.write(bytes(1 << 20))


def main(minutes, is_loaded):
    unsafe, count, faults = 0, 0, []
    with small_disk() as disk, tempfile.TemporaryDirectory() as folder, Rig(Path(folder)) as rig:
        rig.state, port = disk / "state", Path(folder) / "port"
        hog = ["taskset", "-c", "0", "timeout", f"{minutes + 2}m", "sha256sum", "/dev/zero"]
        load = subprocess.Popen(["true"] if is_loaded else hog)
        for minute in range(minutes):
            with Integrator(port) as device:
                if minute == 0:
                    changes = {
                        "loop": {"h": 0.001},
                        "limits": {"trip": "x > 2"},
                        "learning": {"planning": True},
                    }
                    rig.configure(changes, driver=device.driver).start(
                        "--state-dir", rig.state, "--mode", "safe"
                    )
                fill(disk / "filler") if minute % 2 else (disk / "filler").unlink(missing_ok=True)
                faults += cycle(rig, device)
                status = rig.status()
            unsafe, count = unsafe + device.unsafe, count + device.count
            print(
                f"minute {minute + 1}: supervisor {memory(status['pid']):.1f} MB, "
                f"loop {memory(status['loop_pid']):.1f} MB, {status['ticks']:,} ticks, "
                f"{status['missed']:,} missed, "
                f"{status['updates']:,} updates, disk {'full' if status['storage_error'] else 'fine'}",
                flush=True,
            )
            time.sleep(1)
        load.terminate()
        (disk / "filler").unlink(missing_ok=True)
        rig.end()
        print(f"{unsafe} unsafe of {count:,} actions; {len(rig.log.read_text().splitlines())} log lines")
        print(f"{len(faults)} faults that the soak did not cause", *set(faults), sep="\n  ")


if __name__ == "__main__":
    main(next((int(word) for word in sys.argv if word.isdecimal()), 20), "--loaded" in sys.argv)
