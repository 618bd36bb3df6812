"""What goes wrong on serial links, each on a real pty."""

import fcntl
import os
import signal
import struct
import termios
import threading
import time

import pytest
import serial

from cqctl.driver import BadSample, Drop
from cqctl.errors import DriverError
from cqctl_drivers.links import serial_backlog, serial_link, serial_port
from cqctl_drivers.serial_driver import SerialDriver
from tests.support.standins import SerialDevice, good_sample, make_rig, opened, read, reason, wait_for

STREAM = {"codec": "text", "fields": ["n", "x"], "action": "U {u}"}
POLLED = {"codec": "text", "poll": [{"send": "T1", "fields": ["x"]}], "action": "Q1 {u}", "reply": "ack"}
BINARY = {"codec": "struct", "fields": ["x"], "layout": "f", "sync": "AA", "action_layout": "f"}
TIOCGEXCL = 0x80045440


@pytest.fixture
def device(tmp_path):
    with SerialDevice(tmp_path / "tty") as device:
        yield device


def connect(device, keys, rig=None, **more):
    return opened(SerialDriver, rig, port=device.port, **(keys | more))


def thermometer(command):
    return b"23.5\r\n" if command.startswith(b"T") else command[3:] + b"\r\n"


def test_the_newest_whole_line_wins_and_the_fragment_is_kept(device):
    with connect(device, STREAM) as driver:
        device.deliver(b"".join(b"%d,0.1\n" % n for n in range(7)) + b"7,0.3\n8,0.")
        assert read(driver) == {"n": 7, "x": 0.3}
        device.deliver(b"45\n")
        assert read(driver) == {"n": 8, "x": 0.45}


def test_the_newest_wins_behind_a_full_buffer(device, monkeypatch):
    monkeypatch.setattr("cqctl_drivers.dialogues.stream.FLOOD_TIME", 0.5)
    with connect(device, STREAM, make_rig(h=5)) as driver:
        device.deliver(b"".join(b"%d,0.125\n" % n for n in range(1000)))
        time.sleep(0.05)
        assert read(driver)["n"] == 999


def test_on_the_plants_clock_no_line_is_skipped(device):
    with connect(device, STREAM, make_rig(clock="plant")) as driver:
        device.deliver(b"1,0\n2,0\n3,0\n")
        assert [read(driver)["n"] for _ in range(3)] == [1, 2, 3]


@pytest.mark.parametrize("others", [1, 100])
def test_an_episodes_end_is_not_overtaken(device, others):
    with connect(device, STREAM, fields=["x", "terminated"]) as driver:
        device.deliver(b"1,0\n" * others + b"9,1\n" + b"0,0\n" * others)
        assert read(driver) == {"x": 9, "terminated": 1}


def test_a_line_torn_by_opening_the_port_is_no_sample(device, monkeypatch):
    monkeypatch.setattr(serial_link, "MID_LINE_TIME", 20)
    device.stream = lambda: b"3"
    with connect(device, STREAM) as driver:
        device.stream = lambda: None
        device.deliver(b",0.5\n")
        assert isinstance(read(driver, 0.05), BadSample)


def test_acknowledgements_inside_a_stream_are_no_samples(device):
    with connect(device, STREAM, fields=["x"], reply="ack") as driver:
        for ack in (b"Target: 2.500", b"2.500"):
            device.deliver(b"0.1\n")
            read(driver)
            driver.write({"u": 2.5})
            device.deliver(b"0.2\n" + ack + b"\n")
            assert read(driver) == {"x": 0.2}
        assert not +driver.discarded


def test_an_echo_that_is_rounded_or_late_is_no_sample(device):
    with connect(device, STREAM, fields=["x"], action="Q1 {u:.1f}", reply="ack") as driver:
        for value in (12.34, 50.0):
            device.deliver(b"0.1\n")
            read(driver)
            driver.write({"u": value})
        for echo in (b"12.30", b"50.00"):
            device.deliver(b"1.0\n" + echo + b"\n")
            assert read(driver) == {"x": 1}


def test_an_endless_line_is_dropped_and_counted(device):
    with connect(device, STREAM) as driver:
        reasons = []
        for _ in range(20):
            device.deliver(b"7" * 2000)
            reasons.append(read(driver, 0.002).reason)
        device.deliver(b",7\n1,2\n")
        assert good_sample(driver) == {"n": 1, "x": 2}
    assert reasons.count(Drop.OVERSIZED) + driver.discarded[Drop.OVERSIZED] == 1


@pytest.mark.parametrize("fate", ["late", "lost", "garbled"])
@pytest.mark.parametrize("victim", [b"T1", b"T2", b"Q1"])
def test_after_a_spoilt_answer_no_reading_lands_in_the_wrong_field(device, victim, fate):
    held, strikes = [], iter([False, True])

    def answer(command):
        reply = {b"T1": b"21\n", b"T2": b"22\n"}.get(command, b"50\n")
        if command.startswith(victim) and next(strikes, False):
            held.extend([reply] * (fate == "late"))
            return b"\xf8\n" if fate == "garbled" else None
        return (held.pop() if held else b"") + reply  # the late one comes after the next command

    device.answer = answer
    poll = [{"send": "T1", "fields": ["x"]}, {"send": "T2", "fields": ["y"]}]
    with connect(device, POLLED, make_rig("xy"), poll=poll, timeout=0.2) as driver:
        for _ in range(3):
            assert good_sample(driver) == {"x": 21, "y": 22}
            driver.write({"u": 50.0})
            if not isinstance(sample := read(driver, 0.05), BadSample):
                assert sample == {"x": 21, "y": 22}
            driver.write(driver.rig.safe)


def test_a_link_with_little_time_to_spare_gets_back_in_step(device):
    device.answer = lambda command: time.sleep(0.1) or thermometer(command)
    poll = [{"send": "T1", "fields": ["x"]}, {"send": "T2", "fields": ["y"]}]
    with connect(device, POLLED, poll=poll, reply="none", on_start="ON") as driver:
        good_sample(driver)
        driver.start()
        wait_for(lambda: read(driver, 0.3) == {"x": 23.5, "y": 23.5})


def test_an_undeclared_acknowledgement_is_no_measurement(device):
    device.answer = thermometer
    with connect(device, POLLED, reply="none") as driver:
        for _ in range(3):
            assert good_sample(driver) == {"x": 23.5}
            device.deliver(b"50.0\r\n")


def test_an_answer_may_have_a_value_on_each_line(device):
    device.answer = lambda command: b"21.5\r\n22.5\r\n50\r\n0\r\n"
    with connect(device, POLLED, poll=[{"send": "SCAN", "fields": ["T1", "x", "Q1", "Q2"]}]) as driver:
        assert good_sample(driver) == {"T1": 21.5, "x": 22.5, "Q1": 50, "Q2": 0}


def test_on_the_plants_clock_a_slow_answer_is_waited_for_across_reads(device):
    with connect(device, POLLED, make_rig(clock="plant"), timeout=20) as driver:
        assert [read(driver, 0.01).reason for _ in range(3)] == [Drop.SILENT] * 3
        device.deliver(b"5\n")
        assert read(driver) == {"x": 5}
        assert wait_for(lambda: device.heard) == [b"T1"]


def test_a_frozen_device_is_sent_no_actions_to_carry_out_later(device):
    with connect(device, POLLED) as driver:
        for _ in range(5):
            read(driver, 0.01)
            driver.write({"u": 80.0})
        driver.make_safe()
        wait_for(lambda: b"Q1 0" in device.heard)
    assert b"Q1 80" not in device.heard


def test_the_stop_does_not_wait_for_acknowledgements_that_never_come(device):
    with connect(device, POLLED, on_start="ON", on_stop=["Q2 0", "X"]) as driver:
        driver.start()
        driver.make_safe()
    wait_for(lambda: device.heard == [b"ON", b"Q1 0", b"Q2 0", b"X"])


def test_a_stop_that_a_lost_link_swallowed_is_sent_when_it_is_back(device):
    device.answer = thermometer
    with connect(device, POLLED, on_stop="X") as driver:
        good_sample(driver)
        device.__exit__()
        assert reason(read(driver)) is Drop.DISCONNECTED
        driver.make_safe()
        device.__enter__()
        for _ in range(3):
            good_sample(driver)
            driver.write(driver.rig.safe)
    assert device.heard.count(b"X") == 1


def test_a_fresh_process_sends_the_stop_before_the_boot_wait_and_after_it(device):
    words = iter([b"ready\n"])
    device.answer = lambda command: next(words, b"1,2\n") if command == b"X" else None
    settings = SerialDriver.Settings(port=device.port, **STREAM, on_stop="X", ready="ready", boot_wait=600)
    SerialDriver(settings, make_rig()).make_safe_unattached()
    assert device.heard[:4] == [b"U 0", b"X"] * 2


def test_a_booting_board_is_waited_for_and_its_banner_skipped(device):
    booted = threading.Timer(0.3, device.say, [b"magnitude: 2101\r\n"])
    device.answer = lambda command: None if booted.is_alive() else thermometer(command)
    booted.start()
    with connect(device, POLLED) as driver:
        assert good_sample(driver) == {"x": 23.5}


def test_ready_ends_the_wait_and_a_second_banner_is_a_reboot(device):
    device.stream = lambda: b"\xfe rig v2.1 ready\n"
    with connect(device, STREAM, ready="ready", boot_wait=600) as driver:
        wait_for(lambda: "rebooted" in read(driver, 0.1).detail)


def test_a_device_that_does_not_identify_itself_is_not_used(device):
    device.answer = lambda command: b"42\n"
    with connect(device, POLLED, identify="VER", ready="TCLab", boot_wait=0.2) as driver:
        bad = read(driver, 0.01)
        driver.write({"u": 0.0})
        assert bad.reason is Drop.MALFORMED
        assert "did not say 'TCLab'" in bad.detail
        assert set(wait_for(lambda: device.heard)) == {b"VER"}
        device.answer = lambda command: b"TCLab 1.4\n" if command == b"VER" else b"42\n"
        assert good_sample(driver) == {"x": 42}


def test_a_wrong_baud_rate_is_suspected_from_bytes_with_no_line_end(device):
    with connect(device, STREAM, baud=9600) as driver:
        device.deliver(b"\xf8\x80x\xfe")
        bad = read(driver, 0.01)
    assert bad.reason is Drop.MALFORMED
    assert r"b'\xf8\x80x\xfe'; is baud = 9600 right?" in bad.detail


def test_after_a_reconnect_in_the_loop_the_supervisor_holds_the_new_port(device, monkeypatch):
    device.answer = thermometer
    driver = SerialDriver(SerialDriver.Settings(port=device.port, **POLLED), make_rig())
    driver.attach()
    if (loop := os.fork()) == 0:
        try:
            os.close(device.master)
            driver.open()
            good_sample(driver)
            wait_for(lambda: reason(read(driver, 0.05)) is Drop.DISCONNECTED)
            good_sample(driver)
            driver.write({"u": 80.0})
        finally:
            os.kill(os.getpid(), signal.SIGKILL)
    wait_for(lambda: len(device.heard) > 1)
    device.__exit__()
    device.__enter__()
    os.waitpid(loop, 0)
    wait_for(lambda: device.heard[-1] == b"Q1 80")
    monkeypatch.delattr(serial_link, "open_port")  # reopening would reboot the board
    driver.rescue()
    wait_for(lambda: device.heard[-1] == b"Q1 0")


def test_a_device_that_stops_reading_is_a_lost_link_and_still_gets_the_stop(device):
    with connect(device, STREAM, action="U {u}" + " " * 500) as driver:
        device.listen = lambda: time.sleep(0.002) or []
        device.stream = lambda: b"1,2\n"
        wait_for(lambda: driver.write({"u": 1.0}) or reason(read(driver)) is Drop.DISCONNECTED)
        driver.make_safe()
        del device.listen
        wait_for(lambda: device.heard and device.heard[-1].strip() == b"U 0")


def test_the_port_is_ours_alone_until_closed(device, monkeypatch):
    monkeypatch.setattr(serial_port, "PTY_MAJORS", ())
    with connect(device, STREAM, boot_wait=0):
        with pytest.raises(DriverError, match="Another program has it open"), connect(device, STREAM):
            pass
        assert any(fcntl.ioctl(device.slave, TIOCGEXCL, bytes(4)))
        fcntl.ioctl(device.slave, termios.TIOCNXCL)
    serial.Serial(device.port, exclusive=True).close()


@pytest.mark.parametrize(("name", "cure"), [("missing", "plugged in"), ("file", "Check driver.port")])
def test_a_port_that_is_none_is_named(tmp_path, name, cure):
    (tmp_path / "file").touch()
    port = str(tmp_path / name)
    with pytest.raises(DriverError, match=f"{port}.*{cure}"), opened(SerialDriver, port=port):
        pass


def test_a_banner_that_comes_in_two_reads_still_shows_a_reboot(device, monkeypatch):
    monkeypatch.setattr(serial_link, "RECONNECT_PERIOD", 5)
    parts = [b" v2\n", b"boot\nready"]
    threading.Timer(
        0.2, setattr, [device, "stream", lambda: parts and (time.sleep(0.05) or parts.pop())]
    ).start()
    with connect(device, STREAM, ready="ready", boot_wait=600) as driver:
        wait_for(lambda: not parts)
        read(driver, 0.05)
        device.deliver(b"ready v2\n")
        assert "rebooted" in read(driver, 0.05).detail


@pytest.mark.parametrize("codec", ["text", "struct"])
def test_the_kernel_is_asked_to_check_parity_and_framing(device, codec):
    keys = STREAM if codec == "text" else BINARY
    with connect(device, keys):
        iflag = termios.tcgetattr(device.slave)[0]
    assert iflag & termios.INPCK
    assert iflag & (termios.IGNPAR | termios.PARMRK) == (
        termios.PARMRK if codec == "text" else termios.IGNPAR
    )


@pytest.fixture
def uart(device, monkeypatch):
    """The pty passes for a wire, whose queue the test supplies."""
    monkeypatch.setattr(serial_link, "is_uart", lambda fd: True)
    monkeypatch.setattr(serial_backlog, "LOOK_PERIOD", 0)
    device.stream = lambda: b"1,2\n"
    with connect(device, STREAM, boot_wait=0, on_stop=["Q2 0", "X"]) as driver:
        good_sample(driver)
        yield driver


@pytest.mark.parametrize(
    ("queue", "jams"),
    [
        ([0, 1280, 2560, 0, 1280, 1280], False),
        ([3000, 2400, 1800, 1200, 600, 0], False),
        (range(0, 900, 150), True),
    ],
    ids=["an Arduino's overcount", "a burst", "a slow wire"],
)
def test_only_a_growing_backlog_is_a_jam(uart, device, monkeypatch, queue, jams):
    reasons = set()
    for size in queue:
        monkeypatch.setattr(serial_backlog, "unsent", lambda fd, size=size: size)
        uart.write({"u": 1.0})
        reasons.add(reason(read(uart)))
    assert (Drop.DISCONNECTED in reasons) == jams
    uart.make_safe()
    wait_for(lambda: device.heard[-3:] == [b"U 0", b"Q2 0", b"X"])


def test_a_jam_never_misaligns_binary_commands(tmp_path):
    device = SerialDevice(tmp_path / "tty", stream=lambda: b"\xaa" + bytes(4), command=b"(.{501})")
    with device, connect(device, BINARY, action_layout="<496xBf", action=[7, "u"]) as driver:
        device.listen = lambda: time.sleep(0.002) or []
        wait_for(lambda: driver.write({"u": 1.0}) or reason(read(driver)) is Drop.DISCONNECTED)
        driver.make_safe()
        del device.listen
        stop = struct.pack("<496xBf", 7, 0)
        wait_for(lambda: (read(driver), driver.write(driver.rig.safe)) and device.heard[-1:] == [stop])
    assert set(device.heard) == {stop, struct.pack("<496xBf", 7, 1)}
