"""A controller on a virtual clock, with what it sends and teaches written down."""

from dataclasses import dataclass

from cqctl.config.problem import method_of, problem_of
from cqctl.config.reader import validate
from cqctl.control.controller import Controller
from cqctl.control.modes import Mode, ModeState
from cqctl.driver import BadSample, Drop
from cqctl.learning.agent import Agent
from tests.support.tables import tables

SILENCE = BadSample(Drop.SILENT)


@dataclass
class Lesson:
    state: list
    action: list
    in_q: bool
    cost: float
    successor: list
    end: int
    ticks: int


class WatchedAgent(Agent):
    """The real agent, whose choice a test may dictate."""

    def __init__(self, *arguments):
        super().__init__(*arguments)
        self.lessons, self.wish, self.choices, self.cancelled = [], None, 0, 0

    def choose(self, state, explore, planned=()):
        self.choices += 1
        own = super().choose(state, explore, planned)
        return own if self.wish is None else tuple(map(float, self.wish))

    def update(self, state, action, cost, successor, end, ticks, rate, teaches_q):
        in_q = teaches_q and action in self.problem.choices
        self.lessons.append(Lesson(state.tolist(), list(action), in_q, cost, successor.tolist(), end, ticks))
        super().update(state, action, cost, successor, end, ticks, rate, teaches_q)

    def cancel_jump(self):
        self.cancelled += 1
        super().cancel_jump()


class Bench:
    def __init__(self, mode="learn", can_reset=False, is_real=False, **changes):
        self.config = validate(tables(**changes), with_driver=False)
        self.agent = WatchedAgent(problem_of(self.config), method_of(self.config))
        self.lessons, self.sent, self.can_reset, self.index = self.agent.lessons, [], can_reset, -1
        self.controller = Controller(
            self.config, self.agent, self, ModeState(Mode(mode), Mode(mode)), is_real=is_real
        )
        self.controller.begin()
        self.sent.clear()

    def start(self):
        self.sent.append("start")

    def write(self, action):
        values = list(action.values())
        self.sent.append(values[0] if len(values) == 1 else values)

    def make_safe(self):
        self.sent.append("safe")

    def reset(self):
        if self.can_reset:
            self.sent.append("reset")
        return self.can_reset

    def tick(self, sample=None, *, wish=None, skip=0, late=False, **fields):
        """Returns the one thing that the tick sent, or None."""
        if wish is not None:
            self.agent.wish = wish if isinstance(wish, list) else [wish]
        self.index += 1 + skip
        before = len(self.sent)
        self.controller.act(self.index, sample or fields, late)
        self.controller.learn()
        assert len(self.sent) <= before + 1
        return self.sent[before] if len(self.sent) > before else None

    def ticks(self, count, sample=None, **arguments):
        return [self.tick(sample, **arguments) for _ in range(count)]

    def signal(self, name):
        return self.controller.signals.values[self.controller.signals.slots[name]]

    @property
    def mode(self):
        return self.controller.mode_state.mode

    @property
    def fault(self):
        return self.controller.mode_state.fault

    @property
    def counts(self):
        return self.controller.counters.report()
