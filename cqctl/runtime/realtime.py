"""What the loop asks of the kernel. It runs without whatever it is refused."""

import contextlib
import ctypes
import gc
import os
import socket
import struct
from pathlib import Path
from typing import Any

from cqctl.config.schema import Loop
from cqctl.runtime.clock import SHORTEST_SLEEPING_H

PRIORITY = 49  # just below the interrupt threads of a PREEMPT_RT kernel, which the links depend on
MCL_CURRENT, MCL_ONFAULT = 1, 4
PR_SET_TIMERSLACK = 29
SCHED_SETATTR = {"x86_64": 314, "aarch64": 274}  # glibc has no wrapper before 2.41
SLICE = 500_000  # ns


def set_up(loop: Loop) -> dict[str, Any]:
    """Call after the driver has started its threads, or they inherit all this. Returns what was granted."""
    gc.freeze()  # a later collection then looks only at the few objects made since
    granted: dict[str, Any] = {"fifo": False, "cpu": None, "memory_locked": False}
    if loop.clock == "plant" or not loop.realtime:
        return granted
    libc = ctypes.CDLL(None)
    libc.prctl(PR_SET_TIMERSLACK, ctypes.c_ulong(1), 0, 0, 0)
    # On fault: most of what is mapped is the compiler, which a tick never touches.
    granted["memory_locked"] = libc.mlockall(MCL_CURRENT | MCL_ONFAULT) == 0
    with contextlib.suppress(OSError):
        os.setpriority(os.PRIO_PROCESS, 0, -20)
    if loop.h >= SHORTEST_SLEEPING_H:
        _shorten_slice(libc)
    # Two such loops on one CPU would starve each other, and the rest of the system needs a CPU too.
    allowed = sorted(os.sched_getaffinity(0), reverse=True)
    cpu = next(filter(_claim, allowed[:-1] if loop.cpu is None else [loop.cpu]), None)
    if cpu is None:
        return granted
    if loop.h >= SHORTEST_SLEEPING_H:
        with contextlib.suppress(OSError):
            os.sched_setscheduler(0, os.SCHED_FIFO | os.SCHED_RESET_ON_FORK, os.sched_param(PRIORITY))
            granted["fifo"] = True
    # With no priority, a pinned loop would queue behind other work while another CPU stands idle.
    if granted["fifo"] or os.getpriority(os.PRIO_PROCESS, 0) < 0 or loop.cpu is not None:
        with contextlib.suppress(OSError):
            keep_off(cpu)
            os.sched_setaffinity(0, {cpu})
            granted["cpu"] = cpu
    return granted


def _shorten_slice(libc: ctypes.CDLL) -> None:
    """Needs no rights. From Linux 6.12, a process with a shorter time slice gets a busy CPU sooner."""
    if (call := SCHED_SETATTR.get(os.uname().machine)) and os.sched_getscheduler(0) == os.SCHED_OTHER:
        nice = os.getpriority(os.PRIO_PROCESS, 0)
        libc.syscall(call, 0, struct.pack("IIQiIQQQ", 48, os.SCHED_OTHER, 0, nice, 0, SLICE, 0, 0), 0)


def keep_off(cpu: int) -> None:
    """Move this process's threads away from the loop's CPU, where they could wait for most of a tick."""
    others = os.sched_getaffinity(0) - {cpu}
    for thread in Path("/proc/self/task").iterdir():
        with contextlib.suppress(OSError):  # it has ended, or there is no other CPU
            os.sched_setaffinity(int(thread.name), others)


def _claim(cpu: int) -> bool:
    """An abstract socket name is a machine-wide lock that needs no file and ends with its process."""
    with socket.socket(socket.AF_UNIX) as claim:
        try:
            claim.bind(f"\0cqctl-cpu-{cpu}")
        except OSError:
            return False
        claim.detach()
        return True
