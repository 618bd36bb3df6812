import math

import numpy as np
import pytest

import cqctl
from cqctl.analysis.solve.diagonals import recut
from cqctl.analysis.solve.iteration import apply
from cqctl.config.reader import read_config
from cqctl.learning.grid.basis import Basis
from cqctl.learning.grid.regular import make_grid
from cqctl.learning.plan.transitions import Transitions
from cqctl.learning.problem import Axis
from cqctl.storage.checkpoint import load_checkpoint
from cqctl.storage.state_dir import owning
from cqctl_sim import scores
from cqctl_sim.plants import PLANTS
from tests.support.tables import merged
from tests.support.workbench import Workbench, preset, write_log
from tests.train.logs import integrator, walk

POINTS = {"position": np.linspace(-0.9, 0.9, 19)[:, None], "speed": np.linspace(-2.5, 2.5, 21)}


def rig(folder, name="car", nodes=17, **changes):
    tables = preset(name, learning={"planning": False})
    sized = merged(tables, {"state": {state: {"nodes": nodes} for state in tables["state"]}})
    return Workbench(folder, merged(sized, changes))


def plain_numpy_car(nodes, hold=1):
    """Value iteration on the car's Kuhn grid, from first principles."""
    rho, axes = 0.513, (np.linspace(-1, 1, nodes), np.linspace(-3, 3, nodes))
    states, forces = np.stack(np.meshgrid(*axes, indexing="ij"), -1)[:, :, None], np.array([[-4.0], [4.0]])
    ticks, final = 0, np.full((nodes, nodes, 2), np.nan)
    for _ in range(hold):
        states, ticks = PLANTS["car"].step(states, forces, 0.1), ticks + np.isnan(final)
        failed = (states[..., 0] < -1) | (abs(states[..., 1]) > 3)
        final = np.where(
            np.isnan(final), np.select([failed, states[..., 0] > 1], [2 / rho, 0], np.nan), final
        )
    x = ((states - [-1, -3]) / [2, 6] * (nodes - 1)).clip(0, nodes - 1 - 1e-12)
    (i, j), (f, g) = np.moveaxis(x.astype(int), -1, 0), np.moveaxis(x % 1, -1, 0)
    gamma, q = np.exp(-rho * 0.1 * ticks), np.zeros((nodes, nodes, 2))
    for _ in range(600):
        v = q.min(axis=-1)
        middle = np.where(f > g, v[i + 1, j], v[i, j + 1])
        onward = (1 - np.maximum(f, g)) * v[i, j] + abs(f - g) * middle + np.minimum(f, g) * v[i + 1, j + 1]
        q = (1 - gamma) / rho + gamma * np.where(np.isnan(final), onward, final)
    return q


@pytest.mark.parametrize("method", ["gauss-seidel", "jacobi"])
@pytest.mark.parametrize(("tolerance", "hold"), [(1e-2, 1), (1e-9, 1), (1e-9, 3)])
def test_the_solution_is_within_its_stated_error(tmp_path, method, tolerance, hold):
    bench = rig(tmp_path, loop={"hold": hold})
    error = bench("solve", "--method", method, "--tolerance", tolerance)["error"]
    assert abs(cqctl.load(bench.state).q - plain_numpy_car(17, hold)).max() <= error + 1e-10
    assert error <= tolerance * 2 / 0.513


def test_trajectories_solve_their_starts_and_leave_the_rest_below(tmp_path):
    bench = rig(tmp_path, nodes=33, driver={"start": {"position": -0.5, "speed": 0}})
    result, exact = bench("solve", "--method", "trajectories"), plain_numpy_car(33)
    q = cqctl.load(bench.state).q
    assert result["reached"] < 0.7 * result["vertices"]
    assert q[8, 16].min() == pytest.approx(exact[8, 16].min(), abs=result["error"] + 1e-10)
    assert (q <= exact + 1e-9).all()


def test_sampled_successors_give_the_mean_cost_of_noise(tmp_path):
    """With one action, V(x) = E ∫ e^(-ρt) g dt, which rollouts estimate too."""
    changes = {"driver": {"physics": {"process_noise": 0.5}}, "action": {"u": {"values": [0]}}}
    bench = rig(
        tmp_path, "oscillator", 65, objective={"cost": "(y1 - 0.375)**2 + (y2 - 0.375)**2"}, **changes
    )
    assert bench("solve", "--samples", 100)["samples"] == 100
    # The radius is a geometric Brownian motion, so its square's mean grows at the rate 2σ².
    assert cqctl.load(bench.state).value({"y1": 0.575, "y2": 0.375}) == pytest.approx(0.04 / 4.5, rel=0.04)


def test_scaled_and_reordered_states_give_the_same_values(tmp_path):
    tables = preset(
        "car", state=None, episode={"success": "cm > 150", "failure": "cm < -50 or abs(speed) > 3"}
    )
    tables["state"] = {"speed": {"range": [-3, 3], "nodes": 17}, "cm": {"range": [-50, 150], "nodes": 17}}
    bench = Workbench(
        tmp_path,
        tables
        | {
            "learning": {"planning": False},
            "signal": {"cm": {"field": "position", "scale": 100, "offset": 50}},
        },
    )
    bench("solve")
    assert cqctl.load(bench.state).q.swapaxes(0, 1) == pytest.approx(plain_numpy_car(17), abs=1e-5)


def test_kronecker_learns_between_the_bounds_and_they_close_in(tmp_path):
    widths = []
    for nodes in (33, 9):
        bench = rig(
            tmp_path / str(nodes), "oscillator", nodes, loop={"h": 0.2}, learning={"update": "kronecker"}
        )
        result = bench("solve", "--bounds")["bounds"]
        bounds = np.load(result["file"])
        assert (bounds["lower"] <= bounds["q"]).all()
        assert (bounds["q"] <= bounds["upper"]).all()
        widths.append(result["mean_width"])
    assert widths[0] < widths[1] / 2
    learner, rng, plant = cqctl.Learner(bench.config), np.random.default_rng(0), PLANTS["oscillator"]
    states, indices = rng.random((20_000, 2)), rng.integers(5, size=20_000)
    after, gamma = plant.step(states, learner.actions[indices], 0.2), math.exp(-1)
    costs = 0.2 * (gamma * plant.step(states, [0], 0)[:, 3] + (1 - 2 * gamma) * after[:, 3])
    for state, index, cost, successor in zip(states, indices, costs, after[:, :2], strict=True):
        learner.update(state, learner.actions[index], cost, successor, 0, 1)
    assert np.mean((bounds["lower"] <= learner.q) & (learner.q <= bounds["upper"])) > 0.99


def test_a_local_grid_is_as_good_as_a_regular_one_with_a_quarter_of_the_vertices(tmp_path):
    values = {}
    for nodes, learning in ((513, {}), (129, {}), (128, {"refine": "local", "max_vertices": 4096})):
        bench = rig(tmp_path / str(nodes), nodes=nodes, learning=learning)
        assert bench("solve")["vertices"] == learning.get("max_vertices", nodes**2)
        values[nodes] = cqctl.load(bench.state).value(POINTS)
    assert abs(values[128] - values[513]).mean() < abs(values[129] - values[513]).mean()


@pytest.mark.parametrize("cost", ["abs(x)", None])
def test_the_learnt_model_is_solved_and_kept(tmp_path, cost):
    bench, log = (
        integrator(tmp_path, state={"x": {"nodes": 201}}, objective={"cost": cost}),
        walk(600, hold=3),
    )
    bench("train", write_log(tmp_path / "log.csv", log | {"cost": abs(log["x"])}))
    before = load_checkpoint(bench.state).arrays
    assert bench("solve", "--bounds")["source"] == "model"
    x = np.linspace(-0.8, 0.8, 17)
    assert cqctl.load(bench.state).value({"x": x}) == pytest.approx(abs(x) + np.expm1(-abs(x)), abs=0.01)
    assert load_checkpoint(bench.state).arrays["samples"].tobytes() == before["samples"].tobytes()


@pytest.mark.parametrize("mass", [1.0, 1.15])
def test_the_planner_goes_on_from_a_solution_and_does_not_spoil_it(tmp_path, mass):
    bench = Workbench(tmp_path, preset("pendulum", loop={"h": 0.05}))
    bench("solve")
    learner, plant, state = (
        cqctl.Learner(bench.config, bench.state),
        PLANTS["pendulum"].changed(mass=mass),
        np.array([3.0, 0]),
    )
    index = learner.begin(state)
    for step in range(60):
        state = plant.step(state, learner.actions[index], 0.05)
        index = learner.step(state, 0.05 * (state[0] ** 2 + 0.1 * state[1] ** 2))
        learner.think()
        assert step % 10 or scores.score(plant, learner.policy().act, 0.05) == 100


def test_other_diagonals_leave_each_successor_where_it_was():
    axes, rng = (
        (Axis("x", -1, 2), Axis("angle", 0, 6, periodic=True), Axis("y", 0, 1)),
        np.random.default_rng(0),
    )
    basis = Basis(make_grid(axes, (5, 6, 4)))
    corners, weights = basis.simplices(rng.uniform(-2, 7, (basis.size, 2, 3, 3)) * [0.3, 1, 0.2])
    weights *= rng.choice([0, 0.3], (basis.size, 2, 3, 1))
    transitions = Transitions(
        corners.reshape(-1, 2, 12), weights.reshape(-1, 2, 12), np.zeros((basis.size, 2, 1))
    )
    x, angle, y = basis.vertices().T
    separable = 1 + x**2 + np.sin(angle) + 5 * y  # so every diagonal interpolates it alike
    before = corners.copy(), apply(transitions, separable)
    recut(basis.grid, transitions, rng.random(basis.size))
    assert (corners != before[0]).mean() > 0.3
    assert apply(transitions, separable) == pytest.approx(before[1])


def test_a_solved_cart_pole_is_balanced_as_a_planned_one_is(tmp_path):
    """On the papers' own diagonals it swings up, and falls again."""
    bench = Workbench(tmp_path, preset("cartpole"))
    bench("solve")
    assert bench("eval", "--trials", 3, "--duration", 15)["policy"]["cost"]["mean"] < 0.08


def test_ifapp_does_not_overwrite_a_solution_with_its_first_sample(tmp_path):
    bench = rig(tmp_path, learning={"update": "ifapp"})
    bench("solve")
    learner = cqctl.Learner(bench.config, bench.state)
    before = learner.q[8, 8, 0]
    learner.update([0.0, 0.0], learner.actions[0], 0.0, [0.0, 0.0], 1, 1)
    assert 0.9 * before < learner.q[8, 8, 0] < before


def test_what_a_rig_has_learnt_is_kept_as_a_copy(tmp_path):
    bench = rig(tmp_path).knowing(lambda agent: 7.0)
    learnt = (bench.state / "checkpoint.npz").read_bytes()
    Workbench(
        tmp_path, merged(read_config(bench.config).model_dump(exclude_unset=True), {"loop": {"h": 0.2}})
    )
    kept = bench("solve")["kept"]
    bench("solve")
    assert bench.files()[bench.state / kept] == learnt


@pytest.mark.parametrize(
    ("changes", "arguments", "status", "words"),
    [
        ({"signal": {"speed": {"derivative_of": "position"}}}, [], 2, "signal.speed"),
        ({"state": {"speed": None}}, [], 2, "position, speed"),
        ({"driver": {"kind": "zmq"}}, ["--source", "plant"], 2, "driver.kind"),
        ({"learning": {"refine": "local"}}, ["--bounds"], 2, "learning.refine"),
        ({}, ["--source", "model"], 1, "too few samples"),
        (
            {"state": {"speed": {"nodes": 500_000}}, "driver": {"physics": {"process_noise": 1}}},
            ["--samples", 10_000],
            1,
            "MiB",
        ),
    ],
)
def test_what_cannot_be_solved_is_explained_and_changes_nothing(tmp_path, changes, arguments, status, words):
    before = rig(tmp_path).knowing(lambda agent: 7.0).files()
    bench = rig(tmp_path, **changes)
    assert words in bench("solve", *arguments, status=status)["error"]
    assert bench.files() == before


def test_a_running_daemons_state_is_left_alone(tmp_path):
    bench = rig(tmp_path)
    with owning(bench.state):
        assert "in use" in bench("solve", status=1)["error"]
