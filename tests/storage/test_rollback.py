import shutil
import time
from pathlib import Path

import numpy as np
import pytest

from cqctl.storage.checkpoint import NEWEST, load_checkpoint, save_checkpoint
from cqctl.storage.history import MOST_ENTRIES, archive, room_to_grow, thinned
from tests.support.tables import tables, toml
from tests.support.workbench import Workbench

HOUR, DAY = 3600, 86400


def after(seconds, most_bytes):
    """The ages that are left of a run with one entry of one byte a minute."""
    kept = []
    for now in range(0, seconds + 1, 60):
        kept = thinned(dict.fromkeys([*kept, now], 1), most_bytes)
    return [seconds - time for time in reversed(kept)]


def test_it_keeps_minutes_hours_and_days():
    ages = after(10 * DAY, 1e9)
    assert ages[:10] == list(range(0, 600, 60))
    assert {hours * HOUR for hours in range(24)} | {days * DAY for days in (*range(7), 10)} <= set(ages)
    assert len(ages) <= MOST_ENTRIES


def test_a_small_history_still_spans_all_ages():
    ages = after(3 * DAY, 6)
    assert (len(ages), ages[0], ages[-1]) == (6, 0, 3 * DAY)
    assert any(age <= HOUR for age in ages[1:])
    assert any(HOUR < age < 2 * DAY for age in ages)


@pytest.fixture
def bench(tmp_path, monkeypatch):
    """Saved at 10:00, 11:00 and 12:00 UTC, with the hour as Q and as the cost."""
    bench = Workbench(tmp_path, tables()).knowing(lambda agent: 0)
    first = load_checkpoint(bench.state)
    shutil.rmtree(bench.state)
    bench.state.mkdir()
    for hour in (10, 11, 12):
        archive(bench.state, 1e9)
        with monkeypatch.context() as patch:
            patch.setattr(time, "strftime", lambda _, hour=hour: f"2020-01-01T{hour}:00:00+0000")
            arrays = first.arrays | {"q": np.full_like(first.arrays["q"], hour)}
            save_checkpoint(bench.state, first.conditions, arrays, {"recent_cost": hour, "model_error": 0.25})
    return bench


def present(bench):
    return load_checkpoint(bench.state).arrays["q"].max()


def test_the_list_has_each_ones_cost_and_fit_and_changes_nothing(bench):
    before, rows = bench.files(), bench("rollback")["checkpoints"]
    assert [(row["cost"], row["fit"]) for row in rows] == [(10, 0.75), (11, 0.75), (12, 0.75)]
    assert [row["is_present"] for row in rows] == [False, False, True]
    assert bench.files() == before


def test_going_back_loses_nothing_and_can_be_undone(bench):
    before = set(bench.files().values())
    kept = bench("rollback", "--to", "2020-01-01 10:59Z")["kept"]
    assert present(bench) == 10
    assert set(bench.files().values()) == before
    bench("rollback", "--to", kept)
    assert present(bench) == 12
    bench("rollback", "--to", bench("rollback")["checkpoints"][1]["saved"])
    assert present(bench) == 11
    bench("rollback", "--to", "2h")
    assert present(bench) == 12


@pytest.mark.parametrize(
    ("to", "words"),
    [
        ("2019-01-01", "The oldest is of"),
        ("soon", "is no time"),
        ("10ms", "is no time"),
        ("9" * 30 + "d", "is no time"),
        ("a.npz", "no readable"),
    ],
)
def test_a_time_that_names_none_is_refused(bench, to, words):
    before = bench.files()
    assert words in bench("rollback", "--to", to, status=2)["error"]
    assert bench.files() == before


def test_a_damaged_or_unsuitable_one_is_refused(bench):
    oldest = min((bench.state / "history").iterdir())
    oldest.write_bytes(oldest.read_bytes().replace(np.float64(10).tobytes(), bytes(8)))
    assert "damaged" in bench("rollback", "--to", "2020-01-01T10:00Z", status=1)["error"]
    bench.config.write_text(toml(tables(loop={"h": 0.5})))
    assert "loop.h is 0.5" in bench("rollback", "--to", "2020-01-01T11:00Z", status=2)["error"]
    assert present(bench) == 12


def test_it_rescues_a_directory_whose_checkpoints_are_both_damaged(bench):
    for path in bench.state.glob("*.npz"):
        path.write_bytes(b"torn")
    kept = bench("rollback", "--to", "1m")["kept"]
    assert (present(bench), Path(kept).read_bytes()) == (11, b"torn")


def test_the_size_is_bounded_and_other_files_are_left_alone(bench):
    size, folder = (bench.state / NEWEST).stat().st_size, bench.state / "history"
    assert room_to_grow(bench.state, 5 * size, size) == 3 * size
    (folder / "mine.npz").touch()
    archive(bench.state, 2 * size)
    names = [f"checkpoint-20200101T{hour}0000Z.npz" for hour in (10, 12)]
    assert sorted(path.name for path in folder.iterdir()) == [*names, "mine.npz"]


def test_the_released_format_goes_into_the_history_as_it_was(tmp_path):
    fixtures = Path(__file__).parent / "fixtures"
    originals = [path for path in sorted(fixtures.rglob(NEWEST)) if load_checkpoint(path.parent).format == 1]
    shutil.copy(originals[0], tmp_path)
    archive(tmp_path, 1e9)
    assert [path.read_bytes() for path in (tmp_path / "history").iterdir()] == [originals[0].read_bytes()]
