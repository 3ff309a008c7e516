"""How figures are written, and the table in which Tailrace meets its rivals."""

import math
from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

from measured import Selection

MISSING = "not measured"
DUEL_HEADS = "Task", "Tailrace", "Against", "Its figure", "Times"

Unit = Callable[[Selection], str]


def number(value: float, suffix: str = "") -> str:
    """Two digits, or three where the first is a one. The third would be noise."""
    if math.isnan(value):
        return MISSING
    decimals = 1 - math.floor(math.log10(abs(value) / 2)) if value else 0
    return f"{value:,.{min(max(decimals, 0), 2)}f}{suffix}"


def percent(share: float) -> str:
    return MISSING if math.isnan(share) else f"{share:+.0%}"


def duration(seconds: float) -> str:
    if seconds >= 1:
        return number(seconds, " s")
    return number(seconds * 1e3, " ms") if seconds >= 1e-3 else number(seconds * 1e6, " µs")


def time(way: Selection) -> str:
    return duration(way.seconds)


def rate(way: Selection) -> str:
    return number(way["bytes_per_second"] / 1e9, " GB/s")


def times(ours: Selection, rival: Selection) -> str:
    return number(rival.seconds / ours.seconds)


def with_spread(unit: Unit, way: Selection) -> str:
    spread = (way["slowest_seconds"] - way["fastest_seconds"]) / 2 / way.seconds
    return f"{unit(way)} ±{spread:.0%}" if spread > 0 else unit(way)


def table(heads: Sequence[str], rows: Iterable[Sequence[str]], words: Sequence[int] = (0,)) -> str:
    """The columns of `words` are set to the left, and the others to the right."""
    rule = ["---" if column in words else "--:" for column in range(len(heads))]
    return "\n".join(f"| {' | '.join(row)} |" for row in (heads, rule, *rows))


class Duel(NamedTuple):
    task: str
    ours: Selection
    against: str
    rival: Selection
    unit: Unit = rate

    def cells(self) -> list[str]:
        ours, rival = (with_spread(self.unit, way) for way in (self.ours, self.rival))
        return [self.task, ours, self.against, rival, times(self.ours, self.rival)]


def duel(
    task: str, race: Selection, ours: str, against: str, rival: str, unit: Unit = rate
) -> Duel:
    return Duel(task, race(ours), against, race(rival), unit)


def duels(*rows: Duel) -> str:
    return table(DUEL_HEADS, (row.cells() for row in rows), words=(0, 2))
