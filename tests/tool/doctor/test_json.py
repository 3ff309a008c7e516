"""The doctor's scanner against Python's json, on seeded documents."""

import json
import os
import random
import re
from decimal import Decimal
from pathlib import Path

from command import succeed

DOCUMENTS = int(os.environ.get("JSON_DOCUMENTS", "200"))
PIECE = 256 << 10  # that the reader takes at a time
LETTERS = 'ats"\\/{}[]:, \b\f\n\r\t\x01\x7f\xe9\u20ac\U0001f680\ud800\udc00\0'


class Writer:
    """Spells values in the many ways that JSON allows."""

    def __init__(self, seed):
        self.random = random.Random(seed)

    def space(self):
        return self.random.choice(["", "", " ", "  ", "\n\t", " \r\n"])

    def letter(self, letter):
        units = letter.encode("utf-16-be", "surrogatepass").hex()
        escaped = re.sub("(....)", r"\\u\1", self.random.choice([units, units.upper()]))
        short = json.dumps(letter, ensure_ascii="\ud800" <= letter <= "\udfff")[1:-1]
        return self.random.choice([escaped, short, short, "\\/" if letter == "/" else short])

    def string(self, text=None):
        if text is None:
            text = self.random.choices(LETTERS, k=self.random.choice([1, 5, 60]))
        return '"' + "".join(map(self.letter, text)) + '"'

    def number(self, value):
        exponent = self.random.choice([0, 0, -9, -3, -1, 1, 2, 7, 20])
        digits = f"{Decimal(value).scaleb(-exponent):.{self.random.choice([24, 30, 70])}f}"
        if self.random.random() < 0.7:
            digits = digits.rstrip("0").rstrip(".")
        return digits + self.random.choice(["e{}", "E{:+03}"]).format(exponent) * bool(exponent)

    def join(self, brackets, parts):
        inside = ",".join(self.space() + part + self.space() for part in parts)
        return brackets[0] + inside + self.space() + brackets[1]

    def noise(self, depth=0):
        kind = self.random.randrange(4 if depth < 3 else 2)
        if kind < 2:
            return self.random.choice(["null", "true", "-1.5E+400"]) if kind else self.string()
        if kind == 2:
            return self.join("[]", [self.noise(depth + 1) for _ in range(self.random.randrange(3))])
        return self.object({"ts": self.noise(depth + 1)}, depth + 1)

    def object(self, members, depth=0):
        pairs = [(self.string(key), value) for key, value in members.items()]
        pairs += [(self.string(), self.noise(depth)) for _ in range(self.random.randrange(2))]
        self.random.shuffle(pairs)
        return self.join("{}", [f"{key}{self.space()}:{self.space()}{it}" for key, it in pairs])

    def trace(self):
        origin = self.random.choice([0, -(10**6), 1798190917724891000])
        copies = [
            {
                "ph": self.string("X"),
                "cat": self.string("gpu_memcpy"),
                "name": self.string(),
                "ts": self.number(Decimal(origin + start) / 1000),
                "dur": self.number(Decimal(self.random.randrange(10**6)) / 1000),
                "args": self.object({"bytes": self.number(self.random.randrange(2**60))}),
            }
            for start in sorted(self.random.sample(range(2 * 10**6), 3))
        ]
        text = self.object({"traceEvents": self.join("[]", map(self.object, copies))}).encode()
        crosses_pieces = self.random.random() < 0.2
        return b" " * (PIECE - self.random.randrange(len(text))) * crosses_pieces + text


def as_python_reads(path):
    events = json.loads(path.read_bytes(), parse_float=Decimal)["traceEvents"]
    return [
        (
            (event["ts"] - before["ts"]) * 1000,
            event["dur"] * 1000,
            re.sub("[\0\ud800-\udfff]", "\ufffd", event["name"]),
            event["args"]["bytes"],
        )
        for before, event in zip(events[:1] + events, events, strict=False)
    ]


def test_times_sizes_and_names_are_those_that_python_reads():
    paths = [Path(f"{seed}.json") for seed in range(DOCUMENTS)]
    for seed, path in enumerate(paths):
        path.write_bytes(Writer(seed).trace())
    succeed("doctor", "--html", "page.html", *paths)
    page = Path("page.html").read_text()
    data = re.findall(r'<script type="application/json"[^>]*>([^<]*)<', page)
    for path, report, events in zip(paths, data[::3], data[1::3], strict=True):
        texts, numbers = json.loads(report)["texts"], json.loads(events)
        names = [texts[number] for number in numbers[3::7]]
        read = zip(numbers[1::7], numbers[2::7], names, numbers[5::7], strict=True)
        assert list(read) == as_python_reads(path), path
