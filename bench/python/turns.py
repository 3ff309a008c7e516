"""Rivals that take turns within one run."""

# mypy: disable-error-code="import-not-found"

import statistics
import time
from collections.abc import Callable
from typing import Any, NamedTuple

import torch
from results import record, spread

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"


class Entry(NamedTuple):
    name: str
    run: Callable[[Any], Any]  # gets what `prepare` gave
    prepare: Callable[[], Any] = lambda: None  # is not timed


def synchronize() -> None:
    if DEVICE == "cuda":
        torch.cuda.synchronize()


def take_turn(entry: Entry) -> tuple[float, Any]:
    """The result is freed by the caller, and so outside the time."""
    prepared = entry.prepare()
    synchronize()
    start = time.perf_counter()
    result = entry.run(prepared)
    synchronize()
    return time.perf_counter() - start, result


def take_turns(
    title: str, entries: list[Entry], rounds: int, size: int = 0, steps: int = 1
) -> None:
    """Prints and records the rate of `size` bytes, or without a size the time of one step.

    The first entry is the one that is measured against the others.
    """
    turns = [[take_turn(entry)[0] / steps for entry in entries] for _ in range(rounds)]
    print(f"\n{title:58}{'GB/s' if size else 'ms':>7}{'':6}{'ours is':>9}")
    ours = statistics.median(turn[0] for turn in turns)
    for entry, seconds in zip(entries, zip(*turns, strict=True), strict=True):
        median = statistics.median(seconds)
        figure = f"{size / median / 1e9:7.1f}" if size else f"{median * 1e3:7.2f}"
        print(f"  {entry.name:56}{figure} ±{spread(seconds):<4.0%}{median / ours:8.2f}x")
        record(title, entry.name, seconds, size)


def race(
    title: str, size: int, entries: list[Entry], is_right: Callable[[Any], bool], rounds: int
) -> None:
    """Each entry first has a turn that warms it up.

    That is the one that is checked, as later ones may find the right bytes in recycled memory.
    """
    for entry in entries:
        if not is_right(take_turn(entry)[1]):
            raise SystemExit(f"{title}: {entry.name} gave wrong bytes")
    take_turns(title, entries, rounds, size)
