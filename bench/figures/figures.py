"""Measures the figures of docs/performance.md, rewrites its tables, and draws docs/speed.svg.

It saves after each benchmark. One that fails is named on the page, and the others still run.
Large files go to $TMPDIR, or to /var/tmp, which should be on the disk that is to be measured.
"""

import argparse
import contextlib
import importlib.metadata
import json
import os
import platform
import re
import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import chart
from measured import Record, Results, records_of_suite
from parts import PARTS, Part
from sections import SECTIONS, jobs

ROOT = Path(__file__).resolve().parents[2]
PAGE, CHART = ROOT / "docs/performance.md", ROOT / "docs/speed.svg"
RAW = ROOT / "bench/figures/results.jsonl"

MARKED = re.compile(r"(<!-- figures: ([\w-]+) -->\n).*?(<!-- end -->)", re.DOTALL)
PACKAGES = re.compile(
    r"torch|transformers|accelerate|diffusers|(fast)?safetensors|instanttensor|(cupy|kvikio)\b.*"
)


def describe_machine(tailrace: Path) -> Record:
    info = json.loads(subprocess.check_output([tailrace, "info", "--json"]))
    device, details = "No GPU", []
    if info["backend"] == "cuda":
        gpu = info["gpus"][info["device"]]
        device, details = gpu["name"], [f"CUDA {gpu['driver_version']}"]
        if gpu["link"]["max_lanes"]:
            details.insert(0, "PCIe {max_generation} x{max_lanes}".format(**gpu["link"]))
    details += re.findall(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())[:1]
    details += f"Linux {platform.release().partition('-')[0]}", f"Tailrace {info['version']}"
    names = {str(package.name) for package in importlib.metadata.distributions()}
    details += [
        f"{n} {importlib.metadata.version(n)}" for n in sorted(names) if PACKAGES.fullmatch(n)
    ]
    return {"machine": f"{device}, {info['host']['threads']} cores", "details": ", ".join(details)}


def command_of(part: Part, tailrace: Path, folder: Path, tiny: bool) -> list[str]:
    words = f"{part.command} {part.tiny if tiny else ''}".split()
    first, *rest = (word.format(tailrace=tailrace, folder=folder) for word in words)
    cores = ",".join(map(str, sorted(os.sched_getaffinity(0))[: part.cores]))
    if first.endswith(".py"):
        return ["taskset", "-c", cores, sys.executable, str(ROOT / "bench/python" / first), *rest]
    return ["taskset", "-c", cores, str(tailrace), "bench", "--json", first, *rest]


def wait_for(process: subprocess.Popen[bytes], limit: int) -> str | None:
    """Gives the problem, if there is one. Nothing that the process started is left running."""
    try:
        return "failed" if process.wait(limit) else None
    except subprocess.TimeoutExpired:
        return f"was stopped after {limit} s"
    finally:
        with contextlib.suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()


def measure(part: Part, build: Path, tiny: bool) -> tuple[list[Record], str | None]:
    """The results that a script recorded before a problem are kept."""
    with tempfile.TemporaryDirectory(dir=os.environ.get("TMPDIR") or "/var/tmp") as folder:
        output = Path(folder, "results")
        command = command_of(part, build / "bin/tailrace", Path(folder), tiny)
        is_suite = "--json" in command
        modules = filter(None, [str(build / "python"), os.environ.get("PYTHONPATH")])
        environment = dict(os.environ, TMPDIR=folder, BENCH_RESULTS=str(output))
        environment.update(part.environment, PYTHONPATH=":".join(modules), PYTHONUNBUFFERED="1")
        with output.open("w") as file:
            process = subprocess.Popen(
                command, stdout=file if is_suite else None, env=environment, start_new_session=True
            )
        problem = wait_for(process, part.limit)
        text = output.read_text()
    if not is_suite:
        return [json.loads(line) for line in text.splitlines()], problem
    return [] if problem else list(records_of_suite(json.loads(text)[part.command])), problem


def parts_of(section: str) -> set[str]:
    empty = Results()
    list(SECTIONS[section](empty))
    return empty.used


def write_machines(results: Results) -> list[str]:
    """The first part's machine, and then what was different for later ones."""
    facts = {
        part: [f"**{run['machine']}**", *run["details"].split(", ")]
        for part, run in results.runs.items()
    }
    usual = next(iter(facts.values()), [])
    others: dict[str, list[str]] = {}
    for part, own in facts.items():
        if different := [fact for fact in own if fact not in usual]:
            others.setdefault(", ".join(different), []).append(f"`{part}`")
    return [
        *([f"Measured on: {', '.join(usual)}."] if usual else []),
        *(f"{', '.join(parts)} ran with {different}." for different, parts in others.items()),
    ]


def write_section(section: str, results: Results) -> list[str]:
    problems = [
        f"The benchmark `{part}` {run['problem']}."
        for part, run in results.runs.items()
        if run["problem"] and part in parts_of(section)
    ]
    return [*SECTIONS[section](results), *problems]


def save(results: Results, folder: Path | None) -> None:
    def rewrite(marked: re.Match[str]) -> str:
        name = marked[2]
        blocks = write_machines(results) if name == "machine" else write_section(name, results)
        return marked[1] + "".join(f"\n{block}\n" for block in blocks) + "\n" + marked[3]

    def write(path: Path, text: str) -> None:
        (folder / path.name if folder else path).write_text(text, encoding="utf-8")

    write(RAW, results.as_text())
    write(PAGE, MARKED.sub(rewrite, PAGE.read_text(encoding="utf-8")))
    drawn = parts_of("whole-jobs") & results.runs.keys()
    machines = sorted({results.runs[part]["machine"] for part in drawn})
    write(CHART, chart.draw(jobs(results), "; ".join(machines)))


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser("./dev figures", description=__doc__)
    parser.add_argument("sections", nargs="*", metavar="SECTION", help=", ".join(SECTIONS))
    names = [part.name for part in PARTS]
    parser.add_argument("--part", action="append", choices=names, help="only this benchmark")
    parser.add_argument("--redraw", action="store_true", help="measure nothing; needs no GPU")
    parser.add_argument("--into", type=Path, help="write to this folder, and not to the tree")
    parser.add_argument("--tiny", action="store_true", help="rehearse, at sizes that mean nothing")
    parser.add_argument("--build", type=Path, default=ROOT / "build-gpu", help="the build folder")
    arguments = parser.parse_args()
    if unknown := set(arguments.sections) - SECTIONS.keys():
        parser.error(f"there is no section {min(unknown)}; there are {', '.join(SECTIONS)}")
    if arguments.tiny and not arguments.into:
        parser.error("--tiny needs --into, as its figures must not replace real ones")
    return arguments


def main() -> None:
    arguments = parse_arguments()
    signal.signal(signal.SIGTERM, lambda *_: sys.exit("stopped"))
    results = Results.read(RAW)
    if arguments.into:
        arguments.into.mkdir(parents=True, exist_ok=True)
    if arguments.redraw:
        save(results, arguments.into)
        return

    build = arguments.build.resolve()
    machine = describe_machine(build / "bin/tailrace")
    wanted = set(arguments.part or []).union(*map(parts_of, arguments.sections))
    problems = []
    for part in (part for part in PARTS if not wanted or part.name in wanted):
        print(f"\n== {part.name}", flush=True)
        start = time.monotonic()
        results.records[part.name], problem = measure(part, build, arguments.tiny)
        took = round(time.monotonic() - start, 1)
        results.runs[part.name] = machine | {"took_seconds": took, "problem": problem}
        save(results, arguments.into)
        print(f"== {part.name} {problem or 'ended'}: {took} s", flush=True)
        if problem:
            problems.append(f"{part.name} {problem}")
    if problems:
        sys.exit("; ".join(problems))


if __name__ == "__main__":
    main()
