"""Each codec alone, beside the one line that would read the same message with no checks."""

import json
import random
import struct
import timeit

from cqctl_drivers.codecs.json import JsonDecoder
from cqctl_drivers.codecs.native import numbers, pairs, seal, unseal
from cqctl_drivers.codecs.packed import StructDecoder
from cqctl_drivers.codecs.text import TextDecoder

COUNTS = (1, 6, 50, 500)  # fields, of which the config uses at most six


def forms(count):
    """Each: a message, our reader, and the reader by hand."""
    values = {f"x{n}": round(random.uniform(-99, 99), 4) for n in range(count)}
    names, texts = list(values), list(map(str, values.values()))
    used, layout = names[-6:], f"<{count}d"

    def columns(mark):
        def by_hand(message):
            return dict(zip(names, map(float, message.split(mark.encode())), strict=True))

        return mark.join(texts).encode(), TextDecoder(names, used).decode, by_hand

    def named(words, mark):
        return {name: float(value) for name, value in (word.split(mark) for word in words)}

    return {
        "text, commas": columns(","),
        "text, spaces": columns(" "),
        "text, pairs": (
            ",".join(map("{}:{}".format, names, texts)).encode(),
            TextDecoder([], used).decode,
            lambda message: named(message.decode().split(","), ":"),
        ),
        "json": (json.dumps(values).encode(), JsonDecoder([], used).decode, json.loads),
        "json, array": (
            json.dumps({"obs": list(values.values())}).encode(),
            JsonDecoder(names, used).decode,
            json.loads,
        ),
        "struct": (
            struct.pack(layout, *values.values()),
            StructDecoder(names, used, layout, b"").decode,
            lambda message: dict(zip(names, struct.unpack(layout, message), strict=True)),
        ),
        "native": (
            seal(pairs(values).encode()),
            lambda message: numbers(unseal(message).decode().split()),
            lambda message: named(message[:-5].decode().split(), "="),
        ),
    }


def microseconds(read, message):
    number = max(20, 30_000 // len(message))
    return min(timeit.repeat(lambda: read(message), number=number, repeat=7)) / number * 1e6


def codecs(_folder):
    rows = {}
    for count in COUNTS:
        for name, (message, ours, by_hand) in forms(count).items():
            own, base = microseconds(ours, message), microseconds(by_hand, message)
            rows.setdefault(name, []).append(f"{own:.1f} µs ({own / base:.1f})")
    print("| Fields |", " | ".join(map(str, COUNTS)), "|")
    for name, cells in rows.items():
        print(f"| {name} |", " | ".join(cells), "|")
