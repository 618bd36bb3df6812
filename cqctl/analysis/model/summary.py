"""All that `cqctl model` and the report say of the model, as plain data."""

import json
import math
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from cqctl.analysis.learnt import learnt, restored
from cqctl.analysis.model.linear import Channel
from cqctl.analysis.model.pid import Tuner
from cqctl.analysis.model.plant import Plant
from cqctl.analysis.model.process import Process
from cqctl.analysis.model.scores import Judge
from cqctl.analysis.model.trace import Trace, TraceKeeper
from cqctl.analysis.model.validation import history_of, judge_lags, plant_of
from cqctl.analysis.model.working_point import WorkingPoint, working_point
from cqctl.analysis.train.playback import Playback
from cqctl.analysis.train.reader import Reader
from cqctl.analysis.train.recorded_log import read_recording
from cqctl.config.messages import suggestion
from cqctl.config.names import baseline_action
from cqctl.config.problem import problem_of
from cqctl.config.schema import Config
from cqctl.errors import ConfigError, CqctlError
from cqctl.learning import scope
from cqctl.learning.agent import Agent
from cqctl.learning.arrays import Floats
from cqctl.learning.model.calm import PARTS
from cqctl.learning.problem import Problem
from cqctl.learning.sizing import FINE_DIMS
from cqctl.storage.checkpoint import VALIDATION, Checkpoint
from cqctl.storage.recording import recordings

MOST_TICKS = 200_000  # of the logs
RECORDED = 8000  # decisions at the recording's end, of which a part is forecast
FEWEST = 8  # of those, for a figure
STEP = 0.1  # of an action's range, in a step response
POINTS = 120  # of a step response
COARSE = 3  # nodes
NO_SAMPLES: dict[str, Any] = {"source": None, "samples": 0, "rmse": {}, "fit": {}, "curves": None}


def summarise(
    config: Config,
    folder: Path,
    logs: Sequence[Path] = (),
    reader: Reader | None = None,
    at: Mapping[str, float] | None = None,
) -> dict[str, Any]:
    """Changes nothing on disk. Raises CqctlError if there is no model."""
    for name, value in (at or {}).items():
        if name not in config.state:
            raise ConfigError(f"--at {name}: there is no such state. {suggestion(name, list(config.state))}")
        if not config.state[name].range[0] <= value <= config.state[name].range[1]:
            raise ConfigError(f"--at {name}={value:g} is outside state.{name}.range.")
    checkpoint, parameters = learnt(config, folder)
    if not config.learning.planning:
        raise CqctlError("With learning.planning = false, Q is learnt with no model of the plant.")
    # Q is not needed, and a fine grid would take most of the time and memory.
    nodes = COARSE if len(config.state) <= FINE_DIMS else 2
    coarse = {name: state.model_copy(update={"nodes": nodes}) for name, state in config.state.items()}
    agent = restored(config.model_copy(update={"state": coarse}), checkpoint, parameters)
    reader = reader or Reader(config)
    if (plant := plant_of(agent)) is None:
        raise CqctlError(f"{folder} holds no model of the plant yet. Let `cqctl run` learn for longer.")
    acting, uncertainty = agent.acting, agent.progress().get("uncertainty")
    description = _describe(config, problem_of(config, parameters), plant, _visited(agent), at or {})
    scores = _on_logs(agent, plant, reader, logs) if logs else _on_unused(config, checkpoint, agent, folder)
    notes = [*description.pop("notes"), *dict.fromkeys(reader.counts.notes)]
    return {"acting": acting, "uncertainty": uncertainty, **scores, **description, "notes": notes}


def _visited(agent: Agent) -> Floats:
    """The states and actions of the model's samples."""
    if agent.acting == "look_ahead":
        trace = history_of(agent.problem, agent.memory)
        return np.column_stack([trace.states, trace.actions])[np.isfinite(trace.states[:, 0])]
    width = len(agent.problem.axes) + len(agent.problem.actions)
    return agent.memory["samples"][: agent.memory["dataset"]["size"][0], :width].copy()


def _on_logs(agent: Agent, plant: Plant, reader: Reader, logs: Sequence[Path]) -> dict[str, Any]:
    keeper = TraceKeeper(agent.problem, MOST_TICKS)
    reader.play(logs, lambda log: Playback(log, agent, reader.counts).run(keeper.add))
    trace = plant.steps_of(keeper.trace())
    if not (trace.size and (scores := Judge(agent.problem, plant, trace).report())["samples"]):
        lines = [
            f"{logs[0]}: {reader.counts.read:,} rows read, but none follows on from good rows before it."
        ]
        raise CqctlError("\n".join([*lines, *(f"  dropped: {line}" for line in reader.counts.drops())]))
    return {"source": "logs", **scores, "dropped": dict(reader.counts.dropped)}


def _on_unused(config: Config, checkpoint: Checkpoint, agent: Agent, folder: Path) -> dict[str, Any]:
    if (
        VALIDATION in checkpoint.arrays
        and (stored := json.loads(str(checkpoint.arrays[VALIDATION])))["acting"] == agent.acting
    ):
        return dict(stored)
    if agent.acting == "look_ahead":
        return {"source": "history", **judge_lags(agent).report()}
    return _on_recording(config, agent, folder)


def _on_recording(config: Config, agent: Agent, folder: Path) -> dict[str, Any]:
    """Q's samples have no order. So the newest are left out, and the ticks that made them are forecast."""
    made, keeper, reader = agent.queue.written, TraceKeeper(agent.problem, MOST_TICKS), Reader(config)
    runs, wanted = [], RECORDED * agent.problem.hold
    for run in reversed(recordings(folder)):
        if wanted > 0 and run.is_readable():
            runs.append((run, records := run.last_ticks(wanted)))
            wanted -= len(records)

    def count_samples(batch: Floats) -> None:
        agent.queue.replace(agent.queue.waiting()[:0])
        keeper.add(batch)

    try:
        for run, records in reversed(runs):
            log = read_recording(run, reader.wanted, reader.counts, [records] if len(records) else [])
            Playback(log, agent, reader.counts).run(count_samples)
    except CqctlError:  # they were recorded under a config with other signals
        return NO_SAMPLES
    ticks: Trace = keeper.trace()
    newest = min(agent.queue.written - made, made) // PARTS
    trace = ticks.since(int(np.searchsorted(ticks.serials, agent.queue.written - newest)))
    trace = trace.in_steps(agent.problem.hold, averages=False)
    # A restart or a missed tick may have cut the samples elsewhere on the rig, hence the margin.
    process = Process(agent, (made - math.ceil(1.1 * newest) - 2, made + 1))
    if trace.size < FEWEST or not process.is_fitted:
        return NO_SAMPLES
    return {"source": "recording", **Judge(agent.problem, process, trace).report()}


def _describe(
    config: Config, problem: Problem, plant: Plant, visited: Floats, at: Mapping[str, float]
) -> dict[str, Any]:
    point = working_point(problem, plant, np.median(visited, axis=0), at)
    linear, states = plant.linearise(point.state, point.action), [problem.axes[i].name for i in plant.states]
    channels = {
        (action, state): Channel(linear, output, column, problem.rho)
        for column, action in enumerate(problem.actions)
        for output, state in enumerate(states)
    }
    responses: dict[str, dict[str, Any]] = {action: {} for action in problem.actions}
    for (action, state), channel in channels.items():
        size, (times, outputs) = STEP * np.ptp(problem.actions[action]), channel.step_response(POINTS)
        step = {"size": float(size), "time": times.round(9).tolist(), "change": (size * outputs).tolist()}
        responses[action][state] = channel.figures() | {"step": step}
    values = dict(zip(states, point.state[plant.states].tolist(), strict=True))
    notes = (
        [] if point.is_at_rest else ["No action holds the plant at rest at the working point, by this model."]
    )
    for state, column in zip(states, visited.T[plant.states], strict=True):
        if not column.min() - 0.1 * np.ptp(column) <= values[state] <= column.max() + 0.1 * np.ptp(column):
            notes.append(
                f"The samples have {state} from {column.min():.4g} to {column.max():.4g} only, "
                f"so the figures at {values[state]:.4g} are an extrapolation."
            )
    return {
        "working_point": values | dict(zip(problem.actions, point.action.tolist(), strict=True)),
        "responses": responses,
        "inputs": list(problem.actions),
        "outputs": states,
        **linear.state_space(),
        "pid": _pid(config, problem, plant, point, channels),
        "notes": notes,
    }


def _pid(
    config: Config,
    problem: Problem,
    plant: Plant,
    point: WorkingPoint,
    channels: Mapping[tuple[str, str], Channel],
) -> dict[str, Any] | None:
    """For the pair in [baseline], or else the first costed state and the action that moves it most."""
    names, costed = [axis.name for axis in problem.axes], scope.names_in(problem.cost)
    spans = {name: float(np.ptp(values)) for name, values in problem.actions.items()}
    effects = {pair: spans[pair[0]] * abs(it.step_response(POINTS)[1]).max() for pair, it in channels.items()}
    pairs = sorted(channels, key=lambda pair: (names.index(pair[1]), -effects[pair]))
    own = config.baseline if config.baseline and config.baseline.kind == "pid" else None
    pairs = [pair for pair in pairs if own and pair == (baseline_action(config), own.signal)] or [
        pair for pair in pairs if pair[1] in costed
    ]
    if not pairs or not effects[pairs[0]]:
        return None
    (action, state), channel = pairs[0], channels[pairs[0]]
    if channel.hides_a_drift:
        return None
    axis = names.index(state)
    span, value = float(np.ptp(problem.ranges[axis])), float(point.state[axis])
    tuner = Tuner(channel, problem.h, problem.rho, spans[action] / span, plant.noise[axis] / span)
    if (gains := tuner.tune()) is None:
        return None
    read = (name for name in problem.parameters if name in costed)
    setpoint = next(
        (name for name in read if abs(problem.parameters[name] - value) < 1e-4 * span), f"{value:g}"
    )
    # From a cold start, the working point's action would heat a furnace that was asked for nothing.
    rest = np.clip(problem.actuators[action].safe, min(problem.actions[action]), max(problem.actions[action]))
    bias = point.action[list(spans).index(action)] if channel.figures()["gain"] is None else rest
    bias = round(bias, 2 - math.floor(math.log10(spans[action]))) + 0.0
    return {
        "baseline": {"kind": "pid", "signal": state}
        | {"setpoint": own.setpoint if own and own.signal == state else setpoint}
        | {name: float(f"{gain:.3g}") for name, gain in zip(("kp", "ki", "kd"), gains, strict=False)}
        | {"bias": float(bias)}
        | ({"action": action} if len(spans) > 1 else {}),
        "sensitivity_peak": gains.peak,
    }
