"""Times unmodified PyTorch with and without `tailrace run`.

The two sides are processes of tasks.py that take turns, so that both meet the same machine.
"""

import argparse
import json
import statistics
import subprocess
import sys
import time
from collections import defaultdict
from contextlib import ExitStack
from pathlib import Path
from typing import NamedTuple

TASKS = Path(__file__).with_name("tasks.py")
GIB = 1 << 30
MODEL_BYTES = 774_030_080 * 4
CROWD = 4
REST_SECONDS = 0.03  # for the other side's threads to stop spinning

Process = subprocess.Popen[str]
Spans = dict[str, tuple[float, float]]
Seconds = dict[str, list[float]]


class Task(NamedTuple):
    rounds: int  # after one that is not counted
    rows: dict[str, tuple[str, int]]  # for each timed part: its title, and its bytes if they count
    processes: int = 1


PLAN = {
    "tensor": Task(
        5,
        {
            "pinned": (".cuda() of 1 GiB, pinned", GIB),
            "cores": ("1 GiB to pinned, by all cores", GIB),
            "up": (".cuda() of 1 GiB", GIB),
            "down": (".cpu() of 1 GiB", GIB),
        },
    ),
    "model": Task(
        3,
        {"up": ("GPT-2 large .cuda()", MODEL_BYTES), "down": ("GPT-2 large .cpu()", MODEL_BYTES)},
    ),
    "small": Task(15, {"loop": ("4000 copies of 1 KiB", 0)}),
    "workers": Task(5, {"loop": ("training, a worker on every core", 0)}),
    "threads": Task(5, {"loop": ("training, a thread on every core", 0)}),
    "queued": Task(5, {"loop": ("512 KiB uploads behind kernels", 0)}),
    "crowd": Task(3, {"loop": ("four processes at once", CROWD * 2 * GIB)}, CROWD),
}


def ask(processes: list[Process], line: str) -> list[Spans]:
    for process in processes:
        assert process.stdin
        print(line, file=process.stdin, flush=True)
    answers = [process.stdout.readline() for process in processes if process.stdout]
    if not all(answers):
        sys.exit(f"the task {line} failed")
    return [json.loads(answer) for answer in answers]


def take_turn(processes: list[Process], name: str) -> dict[str, float]:
    """Seconds for each part, from the first process's start to the last one's end."""
    time.sleep(REST_SECONDS)
    answers = ask(processes, name)
    if len(processes) > 1:
        answers = ask(processes, "go")
    return {
        part: max(spans[part][1] for spans in answers) - min(spans[part][0] for spans in answers)
        for part in answers[0]
    }


def race(sides: list[list[Process]], name: str) -> list[Seconds]:
    task = PLAN[name]
    results: list[Seconds] = [defaultdict(list) for _ in sides]
    for number in range(1 + task.rounds):
        for processes, seconds in zip(sides, results, strict=True):
            for part, taken in take_turn(processes[: task.processes], name).items():
                if number > 0:
                    seconds[part].append(taken)
    return results


def describe(seconds: list[float], size: int) -> str:
    median = statistics.median(seconds)
    spread = (max(seconds) - min(seconds)) / 2 / median
    figure = f"{size / median / 1e9:.1f} GB/s" if size else f"{median * 1e3:.1f} ms"
    return f"{figure:>12} ±{spread:<4.0%}"


def report(name: str, without: Seconds, preloaded: Seconds) -> None:
    for part, (title, size) in PLAN[name].rows.items():
        ours = statistics.median(preloaded[part])
        row = f"{title:34}{describe(without[part], size)}{describe(preloaded[part], size)}"
        row += f"{statistics.median(without[part]) / ours:7.2f}x"
        if part == "up" and "pinned" in without:
            row += f"  {statistics.median(without['pinned']) / ours:.2f} of the pinned rate"
        print(row, flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tailrace", default="tailrace", help="the command to measure")
    parser.add_argument("--task", action="append", choices=PLAN, help="only this; may be repeated")
    arguments = parser.parse_args()
    names = arguments.task or list(PLAN)
    count = max(PLAN[name].processes for name in names)

    with ExitStack() as stack:

        def start(*launcher: str) -> Process:
            command = [*launcher, sys.executable, str(TASKS)]
            pipe = subprocess.PIPE
            return stack.enter_context(
                subprocess.Popen(command, stdin=pipe, stdout=pipe, text=True)
            )

        sides = [
            [start(*launcher) for _ in range(count)]
            for launcher in ([], [arguments.tailrace, "run", "--"])
        ]
        ask(sides[0] + sides[1], "small")  # nobody is still starting up when the timing begins
        print(f"{'':34}{'without':>12}{'with':>18}{'speed':>14}")
        for name in names:
            report(name, *race(sides, name))


if __name__ == "__main__":
    main()
