"""kind = "serial": a device on a serial port."""

from cqctl.driver import Rig, Stop
from cqctl.errors import ConfigError
from cqctl_drivers.codecs.packed import compile_layout
from cqctl_drivers.dialect import build_dialogue, from_hex, refuse_keys
from cqctl_drivers.link_driver import LinkDriver
from cqctl_drivers.links.framing import Lines, Records
from cqctl_drivers.links.serial_link import SerialLink
from cqctl_drivers.settings import SerialSettings


class SerialDriver(LinkDriver[SerialSettings]):
    Settings = SerialSettings
    link: SerialLink

    def __init__(self, settings: SerialSettings, rig: Rig) -> None:
        if not settings.ready:
            refuse_keys(settings, ["identify"], "give the text of its answer too, as driver.ready.")
        link = SerialLink(settings, _build_framing(settings))
        super().__init__(settings, rig, build_dialogue(settings, rig, link, reply="none", checksum=True))

    def make_safe_unattached(self) -> Stop:
        """At once, in case opening did not reboot the device; and after the boot wait, in case it did."""
        try:
            self.link.connect()
            self.make_safe()
            self.link.greet()
            if self.link.boot_wait:
                self.make_safe()
            return self.await_stop()
        finally:
            self.close()


def _build_framing(settings: SerialSettings) -> Lines | Records:
    if settings.codec != "struct":
        return Lines(settings.eol.encode(), settings.max_message)
    if not (settings.sync or settings.poll or settings.reply == "state"):
        raise ConfigError(
            "driver.sync is missing: nothing shows where a record of this stream begins. "
            'Give its mark, or `poll`, or reply = "state" if the device answers each action.'
        )
    if settings.reply == "ack":
        raise ConfigError('driver.reply: a binary acknowledgement has no known length. Use "none".')
    packer, _ = compile_layout("layout", settings.layout)
    return Records(packer.size, from_hex("sync", settings.sync))
