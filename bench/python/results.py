"""Hands a benchmark's results to `./dev figures`, as lines of JSON in the file $BENCH_RESULTS."""

import json
import os
import statistics
from collections.abc import Sequence
from pathlib import Path


def spread(seconds: Sequence[float]) -> float:
    """Half of the range, as a share of the median."""
    return (max(seconds) - min(seconds)) / 2 / statistics.median(seconds)


def record(race: str, way: str, seconds: Sequence[float], size: int = 0, **more: object) -> None:
    """One way's rounds, each of which moved `size` bytes. The fields are `tailrace bench`'s."""
    if path := os.environ.get("BENCH_RESULTS"):
        result = {
            "race": race,
            "way": way,
            "seconds": statistics.median(seconds),
            "fastest_seconds": min(seconds),
            "slowest_seconds": max(seconds),
            "rounds": len(seconds),
            "bytes": size,
            "bytes_per_second": size / statistics.median(seconds),
        }
        with Path(path).open("a") as file:
            print(json.dumps(result | more), file=file)
