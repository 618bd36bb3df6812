from pathlib import Path

import pytest

from tests.support.process import Rig


@pytest.fixture
def rig(tmp_path, monkeypatch):
    monkeypatch.setenv(
        "PYTHONPATH", str(Path(__file__).parents[2])
    )  # for the drivers that these tests define
    with Rig(tmp_path) as rig:
        yield rig
