"""Runs the example programs on a GPU, with and without the doctor, for judge.py.

    record.py TAILRACE FOLDER [CASE...]

TAILRACE is the command in its build folder. FOLDER gets the programs, their traces, and a
line in runs.jsonl as each case ends. It needs nvcc, and PyTorch with torchvision for the cases
that use them.
"""

import json
import os
import subprocess
import sys
import tempfile
import time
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

    def finish(self) -> float:
        assert self.process.stdout
        for line in self.process.stdout:
            if line != "ready\n":
                return float(line)
        raise SystemExit(f"{self.process.args!r} ended early")

    def run(self, case: Case, variant: str) -> float:
        self.start(case, variant)
        return self.finish()


class Rivals:
    """One program three times: as it is, under bare_cupti.c, and under the doctor."""

    def __init__(
        self, tailrace: str, command: list[str], environment: Environment, folder: Path
    ) -> None:
        self.traces = Path(tempfile.mkdtemp(prefix="traces-", dir=folder))
        doctor = [tailrace, "doctor", "--trace-dir", str(self.traces), "--"]
        self.plain = Server(command, environment)
        module = Path(tailrace).resolve().parents[1] / "lib" / "libbare_cupti.so"
        injection = ("CUDA_INJECTION64_PATH", str(module.resolve(strict=True)))
        self.bare = Server(command, (*environment, injection))
        self.recorded = Server(doctor + command, environment)

    def measure(self, case: Case, variant: str) -> dict[str, Any]:
        """They warm up together, and then take turns. The span is the median recorded run."""
        self.plain.start(case, variant)
        self.bare.start(case, variant)
        self.recorded.run(case, variant)
        self.plain.finish()
        self.bare.finish()
        plain, bare, recorded, spans = [], [], [], []
        for _ in range(case.repeats):
            plain.append(self.plain.run(case, variant))
            bare.append(self.bare.run(case, variant))
            start = time.time()
            time.sleep(MARGIN)
            recorded.append(self.recorded.run(case, variant))
            time.sleep(MARGIN)
            spans.append([start, time.time()])
        return {
            "name": f"{case.name}.{variant}",
            "plain": plain,
            "bare": bare,
            "recorded": recorded,
            "traces": self.traces.name,
            "span": spans[recorded.index(median_low(recorded))],
        }

    def close(self) -> None:
        for server in self.plain, self.bare, self.recorded:
            server.process.communicate()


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


def main() -> None:
    if len(sys.argv) < 3:
        raise SystemExit(__doc__)
    tailrace, folder, names = sys.argv[1], Path(sys.argv[2]).resolve(), sys.argv[3:]
    folder.mkdir(parents=True, exist_ok=True)
    cases = [case for case in CASES if not names or case.name in names]
    setups = {(case.program, case.environment(variant)) for case in cases for variant in VARIANTS}
    rivals = {
        (program, environment): Rivals(tailrace, command_of(program, folder), environment, folder)
        for program, environment in setups
    }
    with (folder / "runs.jsonl").open("a") as journal:
        for case in cases:
            for variant in VARIANTS:
                run = rivals[case.program, case.environment(variant)].measure(case, variant)
                print(json.dumps(run), file=journal, flush=True)
    for three in rivals.values():
        three.close()


if __name__ == "__main__":
    main()
