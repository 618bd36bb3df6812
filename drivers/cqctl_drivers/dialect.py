"""From the keys that describe a plant's own dialect to its codecs and its dialogue."""

from collections.abc import Collection, Sequence

from cqctl.driver import Rig
from cqctl.errors import ConfigError
from cqctl_drivers.codecs.codec import Decoder, Encoder
from cqctl_drivers.codecs.json import JsonDecoder, encode_object
from cqctl_drivers.codecs.packed import StructDecoder, StructEncoder
from cqctl_drivers.codecs.template import Templates
from cqctl_drivers.codecs.text import TextDecoder
from cqctl_drivers.dialogues.dialogue import Dialogue, Script
from cqctl_drivers.dialogues.native import Native
from cqctl_drivers.dialogues.polled import Polled, Question
from cqctl_drivers.dialogues.stream import Stream
from cqctl_drivers.links.link import Link
from cqctl_drivers.settings import LinkSettings

STRUCT_KEYS = ("layout", "action_layout", "sync")
DIALECT_KEYS = tuple(key for key in LinkSettings.model_fields if key not in ("codec", "timeout"))


def refuse_keys(settings: LinkSettings, keys: Sequence[str], why: str) -> None:
    if given := [f"driver.{key}" for key in keys if getattr(settings, key) not in (None, "", (), "none")]:
        raise ConfigError(f"{', '.join(given)}: {why}")


def from_hex(key: str, text: str) -> bytes:
    try:
        return bytes.fromhex(text)
    except ValueError as error:
        raise ConfigError(f'driver.{key}: with struct, write bytes in hex, such as "AA 55".') from error


def build_dialogue(settings: LinkSettings, rig: Rig, link: Link, reply: str, checksum: bool) -> Dialogue:
    """For every link on which we may speak first. `reply` is the link's default for that key."""
    if settings.codec == "native":
        refuse_keys(
            settings, DIALECT_KEYS, 'not used by the native protocol. Set codec = "text" or the like.'
        )
        return Native(link, rig, settings.timeout, checksum)
    reply = settings.reply or reply
    script = build_script(settings, rig)
    answered = reply != "none"
    if not settings.poll and reply != "state":
        decoder = build_decoder(settings, settings.fields, rig.fields)
        return Stream(link, rig, settings.timeout, script, answered, decoder)
    questions = _build_questions(settings, rig)
    state = None
    if reply == "state":
        fields = settings.fields or [field for poll in settings.poll for field in poll.fields]
        state = build_decoder(settings, fields, rig.fields)
    return Polled(link, rig, settings.timeout, script, answered, questions, state)


def build_script(settings: LinkSettings, rig: Rig) -> Script:
    if settings.codec != "struct":
        refuse_keys(settings, STRUCT_KEYS, 'only for codec = "struct".')
    if settings.codec != "text":
        refuse_keys(settings, ["decimal"], 'only for codec = "text".')
    commands = {
        key: [_command(settings, key, text) for text in getattr(settings, key)]
        for key in ("on_connect", "on_start", "on_stop", "on_reset")
    }
    encoder = _build_encoder(settings, rig)
    _check_values(encoder, rig)
    return Script(encoder, **commands)


def build_decoder(settings: LinkSettings, fields: Sequence[str], needed: Collection[str]) -> Decoder:
    if settings.codec == "json":
        return JsonDecoder(fields, needed)
    if fields:
        _check_named(fields, needed)
    if settings.codec == "text":
        return TextDecoder(fields, needed, settings.decimal)
    return StructDecoder(fields, needed, settings.layout, from_hex("sync", settings.sync))


def _check_named(fields: Sequence[str], needed: Collection[str]) -> None:
    if twice := [name for name in needed if fields.count(name) > 1]:
        raise ConfigError(f"driver: the field {twice[0]} is named twice. Give each column its own name.")
    if missing := [name for name in needed if name not in fields]:
        raise ConfigError(
            f"driver: the config needs the field {', '.join(missing)}, but the driver's fields are "
            f"{', '.join(fields)}. Name it there, or derive it in a [signal] table."
        )


def _build_questions(settings: LinkSettings, rig: Rig) -> list[Question]:
    if len(settings.poll) == 1:
        [poll] = settings.poll
        decoders = [build_decoder(settings, poll.fields or settings.fields, rig.fields)]
    else:
        if not all(poll.fields for poll in settings.poll):
            raise ConfigError("driver.poll: with several requests, give each its `fields`.")
        if settings.poll:
            _check_named([field for poll in settings.poll for field in poll.fields], rig.fields)
        # An answer with no field that is needed must still hold one, to be told from a warning.
        decoders = [
            build_decoder(settings, poll.fields, set(poll.fields) & set(rig.fields) or poll.fields[:1])
            for poll in settings.poll
        ]
    return [
        Question(_command(settings, "poll", poll.send), decoder)
        for poll, decoder in zip(settings.poll, decoders, strict=True)
    ]


def _check_values(encoder: Encoder, rig: Rig) -> None:
    """Each must fit the command, and reach the plant as itself."""
    for name, values in rig.values.items():
        sent: dict[tuple[bytes, ...], float] = {}
        for value in (rig.safe[name], *values):
            if (twin := sent.setdefault(tuple(encoder({**rig.safe, name: value})), value)) != value:
                cure = ", or list values in place of the range" if name in rig.continuous else ""
                raise ConfigError(
                    f"driver.action sends {name} = {twin:g} and {value:g} alike. Give it more digits{cure}."
                )


def _build_encoder(settings: LinkSettings, rig: Rig) -> Encoder:
    if settings.codec == "struct":
        return StructEncoder(settings.action or list(rig.safe), settings.action_layout, rig.safe)
    if settings.action:
        return Templates([str(command) for command in settings.action], rig.safe, settings.decimal or ".")
    if settings.codec == "json":
        return encode_object
    example = " ".join(f"{{{name}}}" for name in rig.safe)
    raise ConfigError(f'driver.action is missing. Give the plant\'s command, such as action = "U {example}".')


def _command(settings: LinkSettings, key: str, text: str) -> bytes:
    return from_hex(key, text) if settings.codec == "struct" else text.encode()
