"""Runs the example programs on a GPU, with and without the doctor, for judge.py.

TAILRACE is the command in its build folder. FOLDER gets the programs, their traces, and a
line in runs.jsonl as each case ends. It needs nvcc, and PyTorch with torchvision for the cases
that use them.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from statistics import median_low
from typing import Any

from cases import CASES, VARIANTS, Case, Environment

HERE = Path(__file__).parent
MARGIN = 0.005  # seconds around a case, for the difference between the clocks


class Server:
    """A program that runs cases on request, as harness.cuh describes."""

    def __init__(self, command: list[str], environment: Environment) -> None:
        self.process = subprocess.Popen(
            command,
            env={**os.environ, **dict(environment)},
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
        )

    def start(self, case: Case, variant: str) -> None:
        print(case.name, variant, file=self.process.stdin, flush=True)

    def read_line(self) -> str:
        assert self.process.stdout
        line: str = self.process.stdout.readline()
        if not line:
            raise SystemExit(f"{self.process.args!r} ended early")
        return line

    def finish(self) -> float:
        return float(self.read_line())


class Rivals:
    """One program in several ways: as it is, under the doctor, and under any other recorder."""

    def __init__(
        self, options: argparse.Namespace, command: list[str], environment: Environment
    ) -> None:
        def doctor(tailrace: str, traces: str) -> Server:
            return Server([tailrace, "doctor", "--trace-dir", traces, "--", *command], environment)

        self.traces = Path(tempfile.mkdtemp(prefix="traces-", dir=options.folder))
        self.ways = {
            "plain": Server(command, environment),
            "recorded": doctor(options.tailrace, str(self.traces)),
        }
        if options.bare:
            module = Path(options.tailrace).resolve().parents[1] / "lib" / "libbare_cupti.so"
            injection = ("CUDA_INJECTION64_PATH", str(module.resolve(strict=True)))
            self.ways["bare"] = Server(command, (*environment, injection))
        for name, tailrace in (rival.split("=", 1) for rival in options.rival):
            self.ways[name] = doctor(tailrace, str(options.folder))


def measure(copies: list[Rivals], case: Case, variant: str, rounds: int) -> dict[str, Any]:
    """They warm up together, and then take turns. The span is the median recorded run."""
    servers = [server for rivals in copies for server in rivals.ways.values()]
    for server in servers:
        server.start(case, variant)
    for server in servers:
        server.finish()

    ways = list(copies[0].ways)
    seconds: dict[str, list[float]] = {way: [] for way in ways}
    recordings = []
    for number in range(rounds):
        rivals = copies[number % len(copies)]
        first = number // len(copies) % len(ways)
        for way in ways[first:] + ways[:first]:
            start = time.time()
            time.sleep(MARGIN)
            rivals.ways[way].start(case, variant)
            seconds[way].append(rivals.ways[way].finish())
            time.sleep(MARGIN)
            if way == "recorded":
                recordings.append({"traces": rivals.traces.name, "span": [start, time.time()]})
    typical = recordings[seconds["recorded"].index(median_low(seconds["recorded"]))]
    return {"name": f"{case.name}.{variant}", **seconds, **typical}


def command_of(program: str, folder: Path) -> list[str]:
    source = HERE / program
    if source.suffix == ".py":
        return [sys.executable, "-B", str(source)]
    built = folder / source.stem
    if not built.exists():
        subprocess.run(
            ["nvcc", "-O2", "-std=c++17", "-arch=native", "-o", built, source], check=True
        )
    return [str(built)]


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tailrace", metavar="TAILRACE")
    parser.add_argument("folder", metavar="FOLDER", type=lambda path: Path(path).resolve())
    parser.add_argument("names", metavar="CASE", nargs="*", help="all of them by default")
    parser.add_argument("--bare", action="store_true", help="also run under bare_cupti.c")
    parser.add_argument(
        "--rival",
        metavar="NAME=TAILRACE",
        action="append",
        default=[],
        help="also run under the doctor of another build",
    )
    parser.add_argument("--variant", choices=VARIANTS, help="run only this one")
    parser.add_argument("--rounds", type=int, help="in place of each case's own number")
    parser.add_argument(
        "--copies",
        type=int,
        default=1,
        help="share the rounds among so many processes of each way, as processes differ in speed",
    )
    options = parser.parse_args()
    if unknown := set(options.names) - {case.name for case in CASES}:
        parser.error(f"there is no case {', '.join(sorted(unknown))}")
    return options


def main() -> None:
    options = parse_options()
    options.folder.mkdir(parents=True, exist_ok=True)
    cases = [case for case in CASES if not options.names or case.name in options.names]
    variants = [options.variant] if options.variant else VARIANTS

    def start(program: str) -> dict[Environment, list[Rivals]]:
        command = command_of(program, options.folder)
        own = [case for case in cases if case.program == program]
        return {
            environment: [Rivals(options, command, environment) for _ in range(options.copies)]
            for environment in {case.environment(variant) for case in own for variant in variants}
        }

    programs = list({case.program for case in cases})
    with ThreadPoolExecutor() as pool:
        started = dict(zip(programs, pool.map(start, programs), strict=True))
    servers = [
        server
        for setups in started.values()
        for copies in setups.values()
        for rivals in copies
        for server in rivals.ways.values()
    ]
    for server in servers:  # so that none is still starting while another is timed
        server.read_line()

    with (options.folder / "runs.jsonl").open("a") as journal:
        for case in cases:
            for variant in variants:
                copies = started[case.program][case.environment(variant)]
                run = measure(copies, case, variant, options.rounds or case.repeats)
                print(json.dumps(run), file=journal, flush=True)
    with ThreadPoolExecutor() as pool:
        list(pool.map(lambda server: server.process.communicate(), servers))


if __name__ == "__main__":
    main()
