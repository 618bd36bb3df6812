import time

from cqctl_drivers.serial_driver import SerialDriver
from tests.support.standins import SerialDevice, opened, read

POLLED = {"codec": "text", "poll": [{"send": "T1", "fields": ["x"]}], "action": "Q1 {u}"}


def test_a_mega_is_left_alone_until_its_bootloader_has_ended(tmp_path):
    """It listens for a second, and then stays for as long as bytes keep coming."""
    boots_at = time.monotonic() + 1

    def mega(command):
        nonlocal boots_at
        if time.monotonic() < boots_at:
            boots_at = time.monotonic() + 5
            return None
        return {b"VER": b"TCLab\n", b"T1": b"21.5\n"}.get(command)

    keys = {"identify": "VER", "ready": "TCLab", "boot_wait": 5, **POLLED}
    with (
        SerialDevice(tmp_path / "tty", mega) as device,
        opened(SerialDriver, port=device.port, **keys) as driver,
    ):
        assert read(driver, 1) == {"x": 21.5}
