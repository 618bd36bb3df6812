"""The Arduino library, compiled for an Uno and run under libsimavr."""

import contextlib
import os
import shutil
import signal
import subprocess
from pathlib import Path

import pytest
import serial

from cqctl.config.catalogue import preset
from cqctl.config.reader import read_tables
from cqctl_drivers.codecs.native import seal
from cqctl_drivers.serial_driver import SerialDriver
from tests.support.process import TOLERANT
from tests.support.standins import PATIENCE, good_sample, make_rig, opened, running
from tests.support.tables import merged, toml

HERE = Path(__file__).parent
LIBRARIES = HERE.parents[1] / "drivers/firmware"
EXAMPLE = LIBRARIES / "Cqctl/examples/Motor/Motor.ino"
PROCESSORS = {"uno": "atmega328p", "leonardo": "atmega32u4"}
RIG = make_rig(fields=["position"], safe={"drive": 0.0})

pytestmark = pytest.mark.skipif(
    not (shutil.which("arduino-builder") and Path("/usr/include/simavr").is_dir()),
    reason="the firmware is not tested without the AVR toolchain and libsimavr; .ci/run installs them",
)


@pytest.fixture(scope="module")
def board(tmp_path_factory):
    folder = tmp_path_factory.mktemp("uno")
    flags = ["-O2", "-I/usr/include/simavr", "-lsimavr", "-lutil"]
    subprocess.run(["cc", HERE / "uno.c", "-o", folder / "uno", *flags], check=True)

    @contextlib.contextmanager
    def run(sketch=EXAMPLE, model="uno"):
        build = folder / sketch.stem
        if not build.exists():
            build.mkdir()
            options = (
                "-compile -hardware /usr/share/arduino/hardware -hardware /usr/share/arduino-builder "
                f"-tools /usr/bin -fqbn arduino:avr:{model} "
                "-prefs compiler.cpp.extra_flags=-DDECIMAL_DIG=__DECIMAL_DIG__"
            )
            paths = ["-libraries", LIBRARIES, "-build-path", build, sketch]
            subprocess.run(["arduino-builder", *options.split(), *paths], check=True)
        with running("timeout", 300, folder / "uno", build / f"{sketch.name}.elf", PROCESSORS[model]) as uno:
            port = uno.stdout.readline().strip()
            yield port, lambda: tuple(map(int, uno.stdout.readline().split()))

    return run


def test_the_firmware_goes_safe_by_itself_when_the_daemon_is_killed(board, rig):
    with board() as (port, next_change):
        changes = {"loop": {"h": 0.1}, "driver": {"port": port}, "baseline": {"kind": "expr", "expr": "1"}}
        changes["learning"] = {"planning": False}
        rig.config.write_text(toml(merged(read_tables(preset("firmware")), merged(TOLERANT, changes))))
        rig.start("--mode", "baseline")
        assert next_change()[1] == 255
        assert rig.status()["signals"]["position"] == pytest.approx(0.5, abs=0.002)
        for number in (signal.SIGSTOP, signal.SIGKILL):  # stopped first, so that neither saves the rig
            os.kill(rig.process.pid, number)
            os.kill(rig.loop_pid, number)
        assert next_change()[1] == 0


def test_only_a_whole_fresh_action_moves_the_motor(board):
    with board() as (port, next_change), serial.Serial(port, timeout=PATIENCE) as wire:

        def sample(sequence):
            wire.write(seal(b"get %d" % sequence) + b"\n")
            return wire.readline()

        assert sample(7) == seal(b"sample 7 1 position=0.49951") + b"\n"
        ignored = [
            seal(b"act 7 60000 drive=0.1").replace(b"0.1", b"0.9"),
            b"act 7 60000 drive=0.2",
            seal(b"act 6 60000 drive=0.3"),
            seal(b"act 7 1 drive=0.4"),
            seal(b"act 7 60000 driver=0.6"),
            seal(b"act 7 60000 drive=nan"),
            seal(b"act 7 60000 drive=0.7" + b" " * 300),
            seal(b"act"),
        ]
        wire.write(b"\n".join([*ignored, seal(b"act 7 60000 drive=-0.5"), b""]))
        assert next_change()[1] == 127
        wire.write(b"act 7 6\n" + seal(b"safe drive=0.0") + b"\n")
        assert next_change()[1] == 0


def test_an_action_expires_on_the_boards_own_clock(board):
    with board() as (port, next_change), serial.Serial(port) as wire:
        wire.write(seal(b"get 1") + b"\n" + seal(b"act 1 200 drive=1.0") + b"\n")
        (on_at, on), (off_at, off) = next_change(), next_change()
        assert (on, off) == (255, 0)
        assert 185 <= off_at - on_at <= 200  # simulated milliseconds, counted from the sample


def test_a_hung_sketch_is_restarted_with_its_output_off(board):
    with board(HERE / "Hang/Hang.ino") as (port, next_change), opened(SerialDriver, RIG, port=port) as driver:
        assert good_sample(driver) == {"position": 2000000001}
        driver.write({"drive": 1.0})
        assert [next_change()[1], next_change()[1]] == [255, 0]


@pytest.mark.parametrize(("name", "model"), [("OwnWatchdog", "uno"), ("Upload", "leonardo")])
def test_a_watchdog_that_another_has_set_is_left_to_fire(board, name, model):
    with board(HERE / name / f"{name}.ino", model) as (_, next_change):
        assert [next_change()[1], next_change()[1]] == [255, 0]


def test_the_example_has_no_name_that_a_dues_headers_define():
    peripherals = "PWM ADC DACC SPI0 TWI0 TC0 UART PIOA RTC RTT WDT PMC SSC"
    core = "/usr/share/arduino/hardware/arduino/avr"
    includes = [f"-I{core}/cores/arduino", f"-I{core}/variants/standard", f"-I{LIBRARIES}/Cqctl/src"]
    macros = "".join(f"#undef {name}\n#define {name} ((int *)0x4000)\n" for name in peripherals.split())
    source = f'#include <Arduino.h>\n{macros}#include "{EXAMPLE}"\n#include "Cqctl.cpp"\n'
    options = "-std=gnu++11 -Os -mmcu=atmega328p -DF_CPU=16000000L -DDECIMAL_DIG=9 -fsyntax-only -xc++ -"
    subprocess.run(["avr-g++", *includes, *options.split()], input=source, text=True, check=True)
