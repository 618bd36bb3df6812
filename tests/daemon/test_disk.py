"""A disk that is full, read-only or stalled never stops control or delays a stop."""

import contextlib
import os
import resource
import subprocess
import threading

import pytest

from cqctl.config.schema import Checkpoints
from cqctl.runtime.state_writer import StateWriter
from cqctl.storage.checkpoint import load_checkpoint
from cqctl.storage.latch import Latch, read_latch
from tests.support.drivers import DRIVER
from tests.support.process import CQCTL, until

OFTEN = {"driver": DRIVER, "checkpoint": {"interval": 0.02}}


def limit_files(rig, size):
    """Writes past this size fail, as on a full disk, even for root."""
    resource.prlimit(rig.process.pid, resource.RLIMIT_FSIZE, (size, resource.RLIM_INFINITY))


def assert_goes_on(rig):
    ticks = rig.status()["ticks"]
    assert rig.until(lambda status: status["ticks"] > ticks + 15)["mode"] == "learn"


def test_a_full_disk_is_reported_once_and_saving_resumes(rig):
    rig.configure(**OFTEN).start()
    rig.until(lambda status: status["checkpoint_age"] is not None)
    limit_files(rig, 1000)
    assert rig.until(
        lambda status: all(word in str(status["storage_error"]) for word in ("checkpoint", "recording"))
    )
    assert_goes_on(rig)
    assert not load_checkpoint(rig.state).damaged
    limit_files(rig, resource.RLIM_INFINITY)
    rig.until(lambda status: status["storage_error"] is None)
    assert (
        rig.log.read_text().count("cannot write") == rig.log.read_text().count("Recording has stopped") == 1
    )


def test_a_stop_that_cannot_be_written_still_keeps_a_restart_from_moving(rig):
    rig.configure(**OFTEN).start()
    limit_files(rig, 0)
    assert rig("stop")["mode"] == "safe"
    rig.end()
    assert rig("run", "--steps", 3, status=3)["switches"] == 0


def test_a_stalled_disk_delays_no_command(rig):
    rig.state.mkdir()
    os.mkfifo(rig.state / ".checkpoint.npz.draft")  # opening it blocks, as a dead disk does
    rig.configure(**OFTEN).start()
    assert_goes_on(rig)
    assert rig("stop")["mode"] == "safe"
    assert rig.status()["checkpoint_age"] is None


def test_a_log_that_nobody_reads_delays_no_command(rig):
    reader, writer = os.pipe()
    rig.configure(**OFTEN, limits={"hang_time": 3}).start(stderr=writer)
    stuffer = os.open(f"/proc/self/fd/{writer}", os.O_WRONLY | os.O_NONBLOCK)
    with contextlib.suppress(BlockingIOError):
        while True:
            os.write(stuffer, b"x")
    assert [rig(command)["mode"] for command in ("stop", "arm", "stop", "arm")] == ["safe", "learn"] * 2
    assert_goes_on(rig)
    for descriptor in (reader, writer, stuffer):
        os.close(descriptor)


def test_a_state_directory_that_cannot_be_made_is_named(rig):
    rig.configure(driver=DRIVER)
    assert "writable --state-dir" in rig("run", "--state-dir", "/proc/none", status=1)["error"]


def bound_by_permissions(*command):
    """Root is made to obey a folder's mode too."""
    return ["setpriv", "--bounding-set=-dac_override", *command] if os.geteuid() == 0 else command


@pytest.mark.parametrize("has_learnt", [False, True])
def test_a_read_only_state_directory_is_refused_and_left_as_it_is(rig, has_learnt):
    rig.configure(driver=DRIVER).state.mkdir()
    if has_learnt:
        rig("run", "--steps", 5)
    before = sorted(rig.state.rglob("*"))
    rig.state.chmod(0o555)
    result = subprocess.run(bound_by_permissions(CQCTL, "run", rig.config), capture_output=True, timeout=60)
    assert result.returncode == 1
    assert result.stderr.decode() == f"{rig.state}: Permission denied. Give a writable --state-dir.\n"
    assert sorted(rig.state.rglob("*")) == before


def test_a_state_directory_that_turns_read_only_stops_nothing_and_no_stop_is_lost(rig):
    rig.configure(**OFTEN).start(under=bound_by_permissions())
    until((rig.state / "checkpoint.npz").exists)
    rig.state.chmod(0o555)
    rig.until(lambda status: "checkpoint" in str(status["storage_error"]))
    assert_goes_on(rig)
    assert rig("stop")["mode"] == "safe"
    assert rig.end()[0] == 1
    rig.state.chmod(0o755)
    after = rig("run", "--steps", 3, status=3)
    assert (after["switches"], after["updates"] > 0) == (0, True)


def test_a_stop_stays_in_the_latch_when_another_thread_changes_it_at_once(tmp_path):
    stopper = threading.Thread(target=lambda: writer.remember(halted="safe"))

    class Overtaken(Latch):
        def model_copy(self, *, update):
            if "selected" in update:
                stopper.start()
                stopper.join(0.2)
            return super().model_copy(update=update)

    writer = StateWriter(tmp_path, Overtaken(), Checkpoints(), lambda: 0, None)
    writer.start()
    writer.remember(selected="frozen")
    stopper.join()
    writer.finish(save=False, is_safe=True)
    assert read_latch(tmp_path) == Latch(halted="safe", selected="frozen")
