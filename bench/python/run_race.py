"""Times unmodified PyTorch with and without `tailrace run`.

The two sides are processes of run_tasks.py that take turns, so that both meet the same machine.
"""

import argparse
import json
import statistics
import subprocess
import sys
import time
from contextlib import ExitStack
from pathlib import Path
from typing import NamedTuple

from results import record, spread

TASKS = Path(__file__).with_name("run_tasks.py")
GIB = 1 << 30
REST_SECONDS = 0.03  # for the other side's threads to stop spinning

Process = subprocess.Popen[str]


class Task(NamedTuple):
    rounds: int  # after one that is not counted
    titles: dict[str, str]  # of its timed parts
    size: int = 0  # of each part, where its bytes count


PLAN = {
    "tensor": Task(3, {"pinned": ".cuda(), pinned", "up": ".cuda()", "down": ".cpu()"}, GIB),
    "small": Task(15, {"loop": "4000 copies of 1 KiB"}),
    "threads": Task(5, {"loop": "training, a thread on every core"}),
    "queued": Task(5, {"loop": "512 KiB uploads behind kernels"}),
}


def take_turn(process: Process, name: str) -> dict[str, float]:
    """The seconds of each timed part."""
    assert process.stdin
    assert process.stdout
    time.sleep(REST_SECONDS)
    print(name, file=process.stdin, flush=True)
    answer = process.stdout.readline() or sys.exit(f"the task {name} failed")
    seconds: dict[str, float] = json.loads(answer)
    return seconds


def race(sides: dict[str, Process], name: str) -> None:
    task = PLAN[name]
    rounds = [
        {way: take_turn(process, name) for way, process in sides.items()}
        for _ in range(1 + task.rounds)
    ]
    for part, title in task.titles.items():
        row = f"{title:34}"
        for way in sides:
            seconds = [turns[way][part] for turns in rounds[1:]]
            record(title, way, seconds, task.size)
            row += f"{statistics.median(seconds) * 1e3:12.1f} ±{spread(seconds):<4.0%}"
        print(row, flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tailrace", default="tailrace", help="the command to measure")
    parser.add_argument("--task", action="append", choices=PLAN, help="only this; may be repeated")
    arguments = parser.parse_args()

    with ExitStack() as stack:

        def start(*launcher: str) -> Process:
            command = [*launcher, sys.executable, str(TASKS)]
            pipe = subprocess.PIPE
            return stack.enter_context(
                subprocess.Popen(command, stdin=pipe, stdout=pipe, text=True)
            )

        sides = {"without": start(), "with": start(arguments.tailrace, "run", "--")}
        for process in sides.values():  # nobody is still starting up when the timing begins
            take_turn(process, "small")
        print(f"{'ms':34}{'without':>12}{'with':>18}")
        for name in arguments.task or PLAN:
            race(sides, name)


if __name__ == "__main__":
    main()
