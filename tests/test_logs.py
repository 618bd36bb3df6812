import os
import subprocess

import pytest

from tests.support.process import CQCTL


@pytest.mark.parametrize("is_journal", [True, False])
def test_levels_are_marked_only_on_the_stream_that_systemd_names(tmp_path, is_journal):
    with (tmp_path / "stderr").open("w") as stderr:
        stream = os.fstat(stderr.fileno())
        environment = os.environ | {"JOURNAL_STREAM": f"{stream.st_dev}:{stream.st_ino + (not is_journal)}"}
        subprocess.run([CQCTL, "check", tmp_path / "absent.toml"], stderr=stderr, env=environment)
    assert (tmp_path / "stderr").read_text().startswith("<3>") == is_journal
