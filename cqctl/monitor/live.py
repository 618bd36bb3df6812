"""What the live page shows of a running daemon."""

import contextlib
import secrets
import threading
from collections import deque
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cqctl.api import Policy
from cqctl.config.problem import method_of, problem_of
from cqctl.config.schema import Config
from cqctl.learning.memory import make_memory
from cqctl.learning.policy import greedy
from cqctl.monitor.history import History, histograms
from cqctl.monitor.layout import Layout
from cqctl.monitor.maps import Maps
from cqctl.monitor.page import page
from cqctl.monitor.responses import response_curves
from cqctl.runtime.supervisor import Supervisor

STOPS = 41  # places for a slice along an axis
SIDE = 160  # pixels
PERIOD = 0.2  # s between two additions to the history


def compile_maps(config: Config) -> None:
    """Before the fork: compiling holds the GIL for seconds."""
    problem, layout = problem_of(config), Layout(config)
    blank = Policy(greedy.Policy(problem, make_memory(problem, method_of(config))))
    Maps(layout, blank, STOPS, SIDE).slice(0, [0] * (len(problem.axes) - 2))


class Live:
    def __init__(self, supervisor: Supervisor, name: str) -> None:
        parts, self._supervisor = supervisor.parts, supervisor
        self.layout = layout = Layout(parts.config)
        self._history = History(layout)
        self._maps = Maps(layout, Policy(parts.agent.live_policy), STOPS, SIDE)
        self._run = secrets.token_hex(8)  # by which an open page notices that the daemon has restarted
        self.page = page(
            "live", {"rig": layout.description() | {"name": name, "stops": STOPS}, "run": self._run}
        )
        # The thread that watches the loop only appends here. The lock leaves it one rival for the GIL.
        self._waiting: deque[NDArray[Any]] = deque()
        self._lock = threading.Lock()
        supervisor.listeners.append(self._waiting.append)

    @contextlib.contextmanager
    def following(self) -> Iterator[None]:
        done = threading.Event()
        threading.Thread(target=self._follow, args=(done,), daemon=True).start()
        try:
            yield
        finally:
            done.set()

    def _follow(self, done: threading.Event) -> None:
        while not done.wait(PERIOD):
            with self._lock:
                if blocks := [self._waiting.popleft() for _ in range(len(self._waiting))]:
                    self._history.add(np.concatenate(blocks))

    def status(self) -> dict[str, Any]:
        return {"run": self._run, "status": self._supervisor.status()}

    def _policy(self, plane: int, held: Sequence[int]) -> dict[str, Any]:
        agent = self._supervisor.parts.agent
        if agent.acting == "grid":
            return {"maps": self._maps.slice(plane, held)}
        if agent.acting == "probing":
            return {"responses": {}}
        responses, step = agent.memory["responses"].copy(), int(agent.memory["history"]["step"][0])
        return {"responses": response_curves(agent.problem, responses, step)}

    def view(self, plane: int, held: Sequence[int], span: int) -> dict[str, Any]:
        history, spans = self._history, {span, self.layout.trail, len(self.layout.widths) - 1}
        with self._lock:
            return self.status() | {
                "series": {index: history.series(index) for index in spans},
                "visits": history.visits(plane),
                **self._policy(plane, held),
                "timing": histograms(self._supervisor.statistics),
            }
