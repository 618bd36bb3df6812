"""The served plant's end of a ZeroMQ socket or a pseudo-terminal."""

import contextlib
import os
import tty
from collections.abc import Callable, Iterator
from pathlib import Path
from select import EPOLLET, EPOLLIN, epoll, select
from time import monotonic
from typing import NoReturn

import zmq

from cqctl.errors import CqctlError
from cqctl_drivers.codecs.codec import Malformed
from cqctl_drivers.codecs.native import seal, unseal
from cqctl_drivers.links.framing import Lines
from cqctl_drivers.links.zmq_socket import listen_or_dial, receive, send
from cqctl_drivers.settings import End
from cqctl_sim.serve import ServedPlant

IDLE = 0.02  # s between the steps of a plant that nobody asks
WAITS = (*[80e-6] * 24, IDLE)  # s
LONGEST_LINE = 4096  # bytes
PRIORITY = 10  # well below the loop's

Server = tuple[str, Callable[[ServedPlant], NoReturn]]  # where it listens, and the loop that serves


def take_a_processor() -> None:
    """As a real rig has, if we may. No loop takes the first CPU. Threads started later inherit this."""
    with contextlib.suppress(OSError):
        os.sched_setscheduler(0, os.SCHED_FIFO, os.sched_param(PRIORITY))
        os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})


@contextlib.contextmanager
def zmq_server(endpoint: str) -> Iterator[Server]:
    def serve(plant: ServedPlant) -> NoReturn:
        while True:
            try:
                envelope, frame = receive(router, 0)
            except zmq.Again:
                plant.catch_up(monotonic())
                continue
            if answer := plant.answer(frame.bytes.decode(errors="replace"), monotonic()):
                send(router, envelope, answer.encode())

    with zmq.Context() as context, context.socket(zmq.ROUTER) as router:
        router.linger, router.rcvtimeo, router.maxmsgsize = 0, round(IDLE * 1000), LONGEST_LINE
        listen_or_dial(router, End(endpoint, bind=True))
        yield router.getsockopt_string(zmq.LAST_ENDPOINT), serve


@contextlib.contextmanager
def pty_server(link: Path | None) -> Iterator[Server]:
    def serve(plant: ServedPlant) -> NoReturn:
        lines = Lines(b"\n", LONGEST_LINE)
        while True:
            if not _wait_for_bytes(arrivals):
                plant.catch_up(monotonic())
                continue
            for line in lines.feed(os.read(master, LONGEST_LINE)):
                with contextlib.suppress(Malformed, BlockingIOError):
                    if answer := plant.answer(unseal(line).decode(errors="replace"), monotonic()):
                        os.write(master, seal(answer.encode()) + b"\n")

    with contextlib.ExitStack() as stack:
        master, slave = os.openpty()  # we keep both, so that the terminal outlives each daemon
        stack.callback(os.close, master)
        stack.callback(os.close, slave)
        tty.setraw(slave)
        os.set_blocking(master, False)
        arrivals = stack.enter_context(epoll())
        arrivals.register(master, EPOLLIN | EPOLLET)  # one read empties a terminal's buffer
        if link:
            _point(link, os.ttyname(slave))
            stack.callback(link.unlink, missing_ok=True)
        yield str(link.absolute()) if link else os.ttyname(slave), serve


def _wait_for_bytes(arrivals: epoll) -> bool:
    """They come through a kernel worker, which can wait milliseconds behind another program on our CPU.

    Each of our wake-ups lets the scheduler choose again, so we nap while a fast loop's next line is due.
    A select on the terminal itself would wait for that worker, whatever its timeout.
    """
    return any(select((arrivals,), (), (), wait)[0] and arrivals.poll(0) for wait in WAITS)


def _point(link: Path, terminal: str) -> None:
    try:
        # A killed server leaves a link to a terminal that has gone, or that is now ours.
        if link.is_symlink() and (not link.exists() or link.samefile(terminal)):
            link.unlink()
        link.symlink_to(terminal)
    except OSError as error:
        raise CqctlError(
            f"{link}: cannot make the link ({error.strerror}). Choose another --link."
        ) from error
