"""The parsers and formatters, on what devices really send and on arbitrary bytes."""

import contextlib
import json
import struct
import tracemalloc
from itertools import pairwise

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from cqctl_drivers.codecs.codec import Incomplete, Malformed
from cqctl_drivers.codecs.json import JsonDecoder, encode_object
from cqctl_drivers.codecs.native import numbers, pairs, seal, unseal
from cqctl_drivers.codecs.packed import StructDecoder, StructEncoder
from cqctl_drivers.codecs.template import Templates, plain
from cqctl_drivers.codecs.text import TextDecoder
from cqctl_drivers.links.framing import Lines, Records
from cqctl_drivers.links.link import OVERSIZED

seeded = settings(derandomize=True, database=None, deadline=None, max_examples=150)
finite = st.floats(allow_nan=False, allow_infinity=False)
TOKENS = [*(bytes([byte]) for byte in b'ab1.-e,;\t :=>\r\n\0\xff{}[]"*'), b"nan", b"null", b"9" * 400]
noise = st.binary() | st.lists(st.sampled_from(TOKENS)).map(b"".join)
cuts = st.lists(st.integers(0, 300))
AB = ["a", "b"]


def fed(framing, data, cuts):
    return [m for start, end in pairwise([0, *sorted(cuts), None]) for m in framing.feed(data[start:end])]


@pytest.mark.parametrize(
    "line",
    [
        b"1.5,-2",
        b"1.5;-2;",
        b"1.5\t-2\t",
        b"  1.5   -2.000  ",
        b"+1.5E+00, -2",
        b"1.5,-2\0\0\0junk",
        b"1.5,-2,7,8",
        b"a:1.5,b:-2",
        b"b: -2\ta: 1.5",
        b">a:1.5,>b:-2",
        b"a=1.5 b = -2 state=idle",
    ],
)
def test_text_reads_each_way_of_writing_two_numbers(line):
    assert TextDecoder(AB, AB).decode(line) == {"a": 1.5, "b": -2}


@pytest.mark.parametrize(
    "line",
    [
        b"1.5",
        b"1.5,,3",
        b"Target: 2.500",
        b"magnitude: 2101",
        b"ovf,2",
        b"1 2 motors ready",
        b"a:1",
        b"\0",
        b"1,2\xff\x003",
    ],
)
def test_text_never_takes_chatter_for_a_sample(line):
    with pytest.raises(Malformed):
        TextDecoder(AB, AB).decode(line)


@pytest.mark.parametrize("line", [b"1,5;-2,25", b"1,500000\t-2,250000", b"1,5E+0 -2,25", b"a:1,5 b:-2,25"])
def test_decimal_commas_are_refused_until_declared(line):
    decoder = TextDecoder(AB, AB)
    for _ in range(3):
        with pytest.raises(Malformed, match=r"driver\.decimal"):
            decoder.decode(line)
    assert TextDecoder(AB, AB, ",").decode(line) == {"a": 1.5, "b": -2.25}
    assert Templates(["U,{u:.2f}."], {"u": 0.0}, ",")({"u": 1.5}) == [b"U,1,50."]


def test_whole_numbers_with_mixed_separators_are_not_decimal_commas():
    assert TextDecoder("abc", "abc").decode(b"1,5;2") == {"a": 1, "b": 5, "c": 2}
    assert TextDecoder(AB, AB, ".").decode(b"1,5;2,5") == {"a": 1, "b": 5}
    assert TextDecoder(AB, AB, ".").decode(b"a:1,5 b:2") == {"a": 1, "b": 2}


def test_unused_columns_may_hold_anything():
    assert TextDecoder(["when", "a", "_"], ["a"]).decode(b"12:30:01,4,ok") == {"a": 4}


def test_two_lines_run_together_are_no_sample():
    decoder = TextDecoder(AB, AB)
    decoder.decode(b"7,0.3")
    with pytest.raises(Malformed, match="3 columns, not 2"):
        decoder.decode(b"8,0.49,0.5")


def test_a_value_on_each_line_is_gathered_from_one_round():
    decoder, samples = TextDecoder([], AB), []
    for line in b">b:0 >a:1 >c:1 >b:1 >a:2 >c:2 >b:2".split():
        with contextlib.suppress(Incomplete):
            samples.append(decoder.decode(line))
    assert samples == [{"a": 1, "b": 1, "c": 1}, {"a": 2, "b": 2, "c": 2}]
    with pytest.raises(Incomplete):
        decoder.decode(b">a:3")
    with pytest.raises(Malformed, match="no number for b"):
        decoder.decode(b">a:4")


def test_a_header_names_the_columns():
    decoder = TextDecoder([], AB)
    with pytest.raises(Malformed, match=r"driver\.fields"):
        decoder.decode(b"1 2 3")
    with pytest.raises(Malformed, match="header"):
        decoder.decode(b"b t a")
    assert decoder.decode(b"1 2 3") == {"b": 1, "t": 2, "a": 3}


@pytest.mark.parametrize(
    ("fields", "message", "expected"),
    [
        ([], b'{"x.vel": 1, "terminated": true, "image": "AAAA"}', {"x.vel": 1, "terminated": 1}),
        ([], b'{"imu": {"pitch": [4, 5]}}\0', {"imu.pitch.1": 5, "imu.pitch[0]": 4}),
        (AB, b'{"status": 0, "observation": [179.7, 12.04]}', {"status": 0, "a": 179.7, "b": 12.04}),
        (AB, b"[1, 2]", {"a": 1, "b": 2}),
    ],
)
def test_json_finds_flat_and_nested_numbers(fields, message, expected):
    assert JsonDecoder(fields, expected).decode(message) == expected


@pytest.mark.parametrize(
    "message",
    [b'{"a": "1"}', b'{"a": null}', b'{"a": [1]}', b"[" * 100_000, b'{"a": %b}' % (b"9" * 400), b""],
    ids=["text", "null", "array", "deep", "huge", "empty"],
)
def test_json_refuses_what_is_no_number(message):
    with pytest.raises(Malformed):
        JsonDecoder([], ["a"]).decode(message)


@pytest.mark.parametrize(
    ("template", "expected"),
    [
        ("U {u:.2f}", b"U -1.60"),
        ("o {u:d} {v}%", b"o -2 120%"),
        ('{"action":[{u}],"more":{"v":{v:.1f}}}', b'{"action":[-1.6],"more":{"v":120.0}}'),
        ('{{"action":[{u}],"v":{v}}}', b'{"action":[-1.6],"v":120}'),
    ],
)
def test_templates_fill_in_values_and_leave_other_braces(template, expected):
    safe = {"u": 0.0, "v": 0.0} if "{v" in template else {"u": 0.0}
    assert Templates([template], safe)({"u": -1.6, "v": 120.0}) == [expected]


def test_struct_packs_constants_and_rounds_for_integers():
    encode = StructEncoder([0xAA, "u", "u"], ">Bhf", {"u": 0.0})
    assert encode({"u": 1.75}) == [b"\xaa\x00\x02\x3f\xe0\x00\x00"]


def test_the_checksum_is_crc_16_ccitt_false():
    assert seal(b"123456789") == b"123456789*29B1"  # the catalogued check value


@seeded
@given(noise)
def test_decoders_give_the_needed_numbers_or_say_malformed(message):
    decoders = [
        TextDecoder(AB, AB),
        TextDecoder([], AB),
        JsonDecoder(AB, AB),
        StructDecoder(AB, AB, "hb", b""),
    ]
    for decoder in decoders:
        with contextlib.suppress(Malformed):
            values = decoder.decode(message)
            assert type(values["a"]) is type(values["b"]) is float


@seeded
@given(finite, finite)
def test_numbers_survive_each_codec(a, b):
    values = {"a": a, "b": b}
    assert numbers(unseal(seal(pairs(values).encode())).decode().split()) == values
    assert json.loads(encode_object(values)[0]) == values
    assert JsonDecoder([], AB).decode(json.dumps(values).encode()) == values
    assert TextDecoder(AB, AB).decode(f"{a},{b}".encode()) == values
    assert StructDecoder(AB, AB, "2d", b"").decode(struct.pack("<2d", a, b)) == values
    assert "e" not in plain(a)
    assert float(plain(a)) == pytest.approx(a, rel=1e-11, abs=1e-15)


@seeded
@given(st.binary(min_size=1, max_size=40), st.integers(0, 999), st.integers(1, 255))
def test_any_changed_byte_fails_the_checksum(line, place, flip):
    message = bytearray(seal(line))
    message[place % len(message)] ^= flip
    with pytest.raises(Malformed):
        unseal(bytes(message))


@seeded
@given(noise, cuts)
def test_lines_do_not_depend_on_how_reads_split_them(data, cuts):
    lines = filter(None, data.replace(b"\r", b"\n").split(b"\n"))
    expected = [OVERSIZED if len(line) > 16 else line for line in lines]
    assert fed(Lines(b"\n", 16), data + b"\n", cuts) == expected


@seeded
@given(st.binary(max_size=9), st.lists(st.integers(0, 127), min_size=1), cuts)
def test_records_are_found_after_noise_however_reads_split_them(junk, values, cuts):
    records = [b"\xaa\xbb" + struct.pack(">H", value) for value in values]
    assert fed(Records(2, b"\xaa\xbb"), junk.replace(b"\xaa", b"") + b"".join(records), cuts) == records


def test_a_stray_byte_spoils_unmarked_records_rather_than_shifting_them():
    assert fed(Records(4, b""), b"?AAAABBB", [5]) == []


@pytest.mark.parametrize("framing", [Lines(b"\n", 4096), Records(8, b"\xaa"), Records(7, b"")])
def test_endless_input_takes_bounded_memory(framing):
    chunk = b"7" * 65536
    tracemalloc.start()
    oversized = sum(framing.feed(chunk).count(OVERSIZED) for _ in range(200))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 10 * len(chunk)
    assert oversized == isinstance(framing, Lines)
