"""Where a sweep's runs go: a standard executor, on this machine or on a Dask cluster."""

import contextlib
import multiprocessing
import signal
from collections.abc import Iterator
from concurrent.futures import Executor, ProcessPoolExecutor

from cqctl.errors import CqctlError

CONNECT_TIME = 10  # s


@contextlib.contextmanager
def local(workers: int) -> Iterator[Executor]:
    """Ctrl-C is left to this process, which then ends the workers in mid-run."""
    context, others = multiprocessing.get_context("spawn"), multiprocessing.active_children()
    with ProcessPoolExecutor(workers, context, signal.signal, (signal.SIGINT, signal.SIG_IGN)) as executor:
        try:
            yield executor
        except BaseException:
            for worker in set(multiprocessing.active_children()) - set(others):
                worker.terminate()
            raise


@contextlib.contextmanager
def cluster(address: str) -> Iterator[Executor]:
    try:
        from distributed import Client
    except ImportError:
        raise CqctlError("--dask needs Dask: `pip install distributed`, here and on the workers.") from None
    try:
        client = Client(address, timeout=CONNECT_TIME, set_as_default=False)
    except (OSError, ValueError) as error:
        raise CqctlError(f"--dask {address}: {error}. Is its scheduler running?") from None
    with client:
        yield client.get_executor(pure=False)
