import csv
from pathlib import Path

import pytest
from distributed import LocalCluster

from tests.support.workbench import Workbench, preset

VARIED = ("--vary", "state.*.nodes=9,17", "--vary", "learning.update=kaczmarz,kronecker")
SHORT = ("--seeds", 2, "--steps", 4000, "--points", 9, "--trials", 2)


@pytest.fixture
def bench(tmp_path):
    return Workbench(tmp_path, preset("oscillator", loop={"h": 0.2}, learning={"planning": False}))


def rows(result):
    return list(csv.DictReader(Path(result["table"]).read_text().splitlines()))


def test_processes_and_a_dask_cluster_give_the_same_curves(bench):
    result = bench("sweep", *VARIED, *SHORT, "--jobs", 2)
    table = rows(result)
    assert len(table) == 4 * 2 * 9
    assert len({row["cost"] for row in table if row["ticks"] == "4000"}) == 8
    first, last = (sum(float(row["cost"]) for row in table if row["ticks"] == n) for n in ("16", "4000"))
    assert last < 0.7 * first
    assert Path(result["plot"]).read_bytes().startswith(b"\x89PNG")
    assert not bench.state.exists()
    options = {"processes": False, "protocol": "tcp", "host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    with LocalCluster(n_workers=1, threads_per_worker=2, **options) as cluster:
        again = bench("sweep", *VARIED, *SHORT, "--dask", cluster.scheduler_address)
    assert again["table"] != result["table"]
    assert rows(again) == table


def test_a_fault_ends_only_its_own_run(bench):
    varied = ("--vary", 'limits.trip="-y1 > 5", "max(y1, y2) > 0"', "--duration", 2, "--seeds", 1)
    result = bench("sweep", *varied, "--jobs", 1, "-o", bench.folder / "out.csv")
    whole, tripped = result["cases"]
    assert whole["cost"]["median"] > 0
    assert "limits.trip" in tripped["faults"]["0"]
    assert [(row["limits.trip"], row["ticks"]) for row in rows(result)[-2:]] == [
        ("'-y1 > 5", "10"),
        ("max(y1, y2) > 0", ""),
    ]


def test_an_infinite_value_is_a_word_since_json_has_no_such_number(bench):
    result = bench("sweep", "--vary", "limits.response_time=inf,50", "--steps", 2, "--seeds", 1, "--jobs", 1)
    assert [case["values"]["limits.response_time"] for case in result["cases"]] == ["inf", 50]


@pytest.mark.parametrize(
    ("varied", "words"),
    [
        ("learning.updat=kaczmarz", "update"),
        ("loop.h=0.1,-1", "loop.h = -1"),
        ("loop.h", "with its values"),
        ("loop.h.x=1", "no table"),
        ("loop.seed=1,2", "--seeds"),
        ('driver={kind = "serial", port = "no-such-port"}', "never moves a rig"),
    ],
)
def test_every_case_is_checked_before_any_runs(bench, varied, words):
    assert words in bench("sweep", "--vary", varied, status=2)["error"]
    assert list(bench.folder.iterdir()) == [bench.config]
