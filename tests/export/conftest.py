import pytest

from tests.support.workbench import Workbench, pendulum_log, preset


@pytest.fixture(scope="package")
def pendulum(tmp_path_factory):
    bench = Workbench(tmp_path_factory.mktemp("pendulum"), preset("pendulum", loop={"h": 0.02}))
    bench("train", pendulum_log(bench.folder / "log.csv"))
    return bench
