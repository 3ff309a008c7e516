"""Sets the doctor's findings beside the times that record.py measured. It needs no GPU.

    judge.py TAILRACE FOLDER

It leaves the trace of each case in FOLDER, as NAME.fault.json.gz and NAME.healthy.json.gz.
"""

import gzip
import json
import subprocess
import sys
from functools import cache
from pathlib import Path
from statistics import median, quantiles
from typing import Any

from cases import CASES

NOISE = 0.03  # a fault that costs a smaller share of the time is none on that GPU


@cache
def read_lines(traces: Path) -> list[tuple[str, dict[str, Any]]]:
    """The recorder writes an event on each line. The last is the end, or is cut off."""
    trace = max(traces.glob("*/*.json"), key=lambda path: path.stat().st_size)
    lines = (line.rstrip(",") for line in trace.read_text().splitlines()[1:-1])
    return [(line, json.loads(line)) for line in lines]


def cut_out(folder: Path, run: dict[str, Any]) -> Path:
    """Keeps the calls inside the run's span, with their work."""
    path = folder / f"{run['name']}.json.gz"
    if not path.exists():
        lines = read_lines(folder / run["traces"])
        origin = next(event for _, event in lines if event["name"] == "time_origin")
        start, end = (time - origin["args"]["seconds"] for time in run["span"])
        wanted = {None} | {
            event["args"]["correlation"]
            for _, event in lines
            if event.get("cat", "").startswith("cuda_") and start <= event["ts"] * 1e-6 <= end
        }
        kept = ",\n".join(
            line for line, event in lines if event["args"].get("correlation") in wanted
        )
        path.write_bytes(gzip.compress(f'{{"traceEvents":[\n{kept}\n]}}\n'.encode(), mtime=0))
    return path


def gains_by_rule(diagnosis: dict[str, Any]) -> dict[str, float]:
    """The gain of each rule over all its lines, in the order of the report."""
    gains: dict[str, float] = {}
    for found in diagnosis["findings"]:
        gains[found["rule"]] = gains.get(found["rule"], 0) + found["gain_seconds"]
    return gains


def findings(tailrace: str, trace: Path) -> dict[str, float]:
    report = json.loads(subprocess.check_output([tailrace, "doctor", "--json", trace]))
    return gains_by_rule(report["traces"][0])


def busy_seconds(trace: Path) -> float:
    """For how long at least one kernel ran."""
    events = json.loads(gzip.decompress(trace.read_bytes()))["traceEvents"]
    kernels = sorted((one["ts"], one["dur"]) for one in events if one.get("cat") == "kernel")
    total = until = 0.0
    for start, length in kernels:
        total += max(start + length - max(start, until), 0)
        until = max(until, start + length)
    return total * 1e-6


def slowdown(times: list[float], plain: list[float]) -> str:
    """The median over the rounds, and the quartiles."""
    low, middle, high = quantiles(
        (time / base - 1 for time, base in zip(times, plain, strict=True)), method="inclusive"
    )
    return f"{middle:+.1%} ({low:+.1%} to {high:+.1%})"


def print_recording_costs(folder: Path, runs: dict[str, Any]) -> None:
    print("| Run | Unrecorded, ms | Kernels' share of it | Way | Slowdown (quartiles) |")
    print("|---|--:|--:|---|--:|")
    for name, run in runs.items():
        plain = median(run["plain"])
        busy = busy_seconds(cut_out(folder, run)) / plain
        for way in (key for key in run if key not in ("name", "plain", "traces", "span")):
            cost = slowdown(run[way], run["plain"])
            print(f"| {name} | {plain * 1e3:.0f} | {busy:.0%} | {way} | {cost} |")


def main() -> None:
    if len(sys.argv) != 3:
        raise SystemExit(__doc__)
    tailrace, folder = sys.argv[1], Path(sys.argv[2])
    runs = {
        run["name"]: run
        for run in map(json.loads, (folder / "runs.jsonl").read_text().splitlines())
    }
    print("| Program | Case | Found | Right | On the healthy run | Gain, ms | Estimate |")
    print("|---|---|---|---|---|--:|--:|")
    for case in (
        case for case in CASES if {f"{case.name}.fault", f"{case.name}.healthy"} <= runs.keys()
    ):
        fault, healthy = runs[f"{case.name}.fault"], runs[f"{case.name}.healthy"]
        gain = median(fault["plain"]) - median(healthy["plain"])
        is_fault = bool(case.rules) and gain > NOISE * median(fault["plain"])
        found = findings(tailrace, cut_out(folder, fault))
        is_right = next(iter(found), None) in (case.rules if is_fault else (None,))
        cells = [
            case.program,
            case.name,
            ", ".join(found) or "nothing",
            "yes" if is_right else "NO",
            ", ".join(findings(tailrace, cut_out(folder, healthy))) or "nothing",
            f"{gain * 1e3:.1f}",
            f"{sum(found.values()) / gain - 1:+.0%}" if is_fault else "no fault",
        ]
        print("|", " | ".join(cells), "|")
    print()
    print_recording_costs(folder, runs)


if __name__ == "__main__":
    main()
