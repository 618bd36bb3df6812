from pathlib import Path

import pytest

from tests.support.process import Rig


@pytest.fixture
def rig(tmp_path, monkeypatch):
    # For the drivers that these tests define.
    monkeypatch.setenv("PYTHONPATH", str(Path(__file__).parents[2]), prepend=":")
    with Rig(tmp_path) as rig:
        yield rig
