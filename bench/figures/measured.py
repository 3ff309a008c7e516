"""The raw results: a line of JSON for each way of each race, and one for each part's run."""

import json
import math
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

Record = dict[str, Any]


def records_of_suite(cases: list[Record]) -> Iterator[Record]:
    """A case of `tailrace bench --json` is one way's timing, or holds one for each of its ways."""
    for case in cases:
        shared = {key: value for key, value in case.items() if not isinstance(value, dict)}
        if "seconds" in case:
            yield case
        for way in (key for key in case if key not in shared):
            yield shared | {"way": way} | case[way]


def matches(found: object, wanted: object) -> bool:
    if isinstance(wanted, str) and wanted.endswith("*"):
        return str(found).startswith(wanted[:-1])
    return found == wanted


@dataclass
class Selection:
    """Some records. It stands for the fastest of them, and its numbers are NaN if it is empty."""

    records: list[Record]

    def __call__(self, way: str | None = None, **wanted: object) -> "Selection":
        """Those with these fields. A text that ends in * matches any that begins so."""
        wanted |= {"way": way} if way else {}
        return Selection(
            [r for r in self.records if all(matches(r.get(k), v) for k, v in wanted.items())]
        )

    def __getitem__(self, key: str) -> Any:
        fastest = min(self.records, key=lambda record: record["seconds"], default={})
        return fastest.get(key, math.nan)

    @property
    def seconds(self) -> float:
        return float(self["seconds"])


@dataclass
class Results:
    runs: dict[str, Record] = field(default_factory=dict)  # each part's machine, time and problem
    records: dict[str, list[Record]] = field(default_factory=dict)
    used: set[str] = field(default_factory=set)  # the parts that were looked up

    def __getitem__(self, part: str) -> Selection:
        self.used.add(part)
        return Selection(self.records.get(part, []))

    @classmethod
    def read(cls, path: Path) -> "Results":
        results = cls()
        for line in map(json.loads, path.read_text().splitlines()):
            part = line.pop("part")
            if "machine" in line:
                results.runs[part] = line
            else:
                results.records.setdefault(part, []).append(line)
        return results

    def as_text(self) -> str:
        return "".join(
            json.dumps({"part": part} | line) + "\n"
            for part, run in self.runs.items()
            for line in (run, *self.records.get(part, []))
        )
