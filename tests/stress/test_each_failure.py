"""Each driver call and each allocation of every command fails in its turn.

The command must give the right result, or one clear line and no output; and must hold no more at
exit than it does when all goes well.
"""

import json
import os
import re
import subprocess
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pytest

TAILRACE = os.environ["COMMAND_UNDER_TEST"]
TRACE = Path(__file__).parents[1] / "tool/doctor/traces/pageable-download.fault.json.gz"
CUDA_ERROR_UNKNOWN = 999
LEVELS = ["allocations", "registrations", "streams", "events", "modules"]

# What a failed call was to destroy stays. So does an object whose context could not be entered to
# destroy it, which fails no command.
RELEASES = re.compile("Destroy|Free|Unload|Unregister")
ENTERS = re.compile("cuCtx|cuDevicePrimaryCtx|cuPointerGet|cuThreadExchange")

# A loop that polls, or that goes over rows or chunks, repeats itself. Of each entry, the first and
# last so many calls fail in turn, unless EVERY_FAILURE is set.
EVERY = bool(os.environ.get("EVERY_FAILURE"))
EDGE = 10**9 if EVERY else 3

COMMANDS = {
    "info": "info --json",
    "transpose": "transpose ../matrix.npy out --device-memory 2M",
    "sort": "sort ../keys.npy out",
    "sort-in-parts": "sort ../keys.npy out --device-memory 1M --host-memory 16M --temp-dir .",
    "load": "load ../model.safetensors --verify",
    "frames": "frames --filter gray ../video.y4m out",
    "doctor": f"doctor --html out {TRACE}",
    "doctor-machine": "doctor",
    "run": f"run -- {TAILRACE} transpose ../matrix.npy out",
    "bench": "bench transpose --quick",
}


@pytest.fixture(scope="module")
def inputs(tmp_path_factory):
    folder = tmp_path_factory.mktemp("inputs")
    random = np.random.default_rng(1)
    np.save(folder / "matrix.npy", random.random((600, 700), np.float32))
    np.save(folder / "keys.npy", random.integers(0, 2**63, 150_000))
    header = json.dumps(
        {
            name: {"dtype": "U8", "shape": [1000], "data_offsets": [1000 * i, 1000 * (i + 1)]}
            for i, name in enumerate("abcdefghij")
        }
    ).encode()
    model = len(header).to_bytes(8, "little") + header + random.bytes(10_000)
    (folder / "model.safetensors").write_bytes(model)
    frames = b"".join(b"FRAME\n" + random.bytes(64 * 48 * 3 // 2) for _ in range(3))
    (folder / "video.y4m").write_bytes(b"YUV4MPEG2 W64 H48 F30:1\n" + frames)
    return folder


@dataclass
class Outcome:
    status: int
    errors: str
    files: dict
    entries: dict
    asked: int
    levels: dict


def run(inputs, name, label, **variables):
    folder = inputs / f"{name}-{label}"
    folder.mkdir()
    driver, heap = inputs / f"{folder.name}.driver", inputs / f"{folder.name}.heap"
    variables |= {
        "LD_PRELOAD": os.environ["FAILING_HEAP"],
        "FAILING_HEAP_REPORT": heap,
        "SIMCUDA_REPORT": driver,
        "TAILRACE_THREADS": 3,
    }
    result = subprocess.run(
        [TAILRACE, *COMMANDS[name].split()],
        cwd=folder,
        env=os.environ | {key: str(value) for key, value in variables.items()},
        capture_output=True,
        text=True,
        timeout=60,
        check=False,
    )
    assert result.returncode in (0, 1), (label, result.returncode, result.stderr)
    files = {path.name: path.read_bytes() for path in folder.iterdir()}
    counters = json.loads(driver.read_text()) if driver.exists() else {"entries": {}}
    asked, alive = map(int, heap.read_text().split())
    levels = {level: counters.get(level, 0) for level in LEVELS} | {"heap": alive}
    return Outcome(result.returncode, result.stderr, files, counters["entries"], asked, levels)


def faults(outcome, clean, may_keep):
    """What is wrong with an outcome, in words."""
    found = []
    if outcome.status == 0 and outcome.files != clean.files:
        found.append("a wrong result")
    if outcome.status == 1 and outcome.files:
        found.append(f"left {list(outcome.files)}")
    if outcome.status == 1 and not re.search(r"^tailrace: \S", outcome.errors, re.MULTILINE):
        found.append("no cause")
    found += [
        f"{count} {level}, not {clean.levels[level]}"
        for level, count in outcome.levels.items()
        if count > clean.levels[level] + may_keep.get(level, 0)
    ]
    return [*found, f"it said {outcome.errors!r}"] if found else []


def kept_by_design(name, outcome):
    if "no memory for a table" in outcome.errors:  # which exits on the spot
        return {"heap": outcome.asked, "events": 1}
    if outcome.status == 0:  # the pool keeps the block of an attempt that was given up
        return {"allocations": 1, "heap": 1}
    return {"events": int(name == "load")}  # the fence of the block that went back to the pool


def edges(count, edge):
    return [nth for nth in range(1, count + 1) if nth <= edge or nth > count - edge]


def sweep(attempt, cases):
    with ThreadPoolExecutor(4) as pool:
        found = dict(zip(cases, pool.map(attempt, cases), strict=True))
    wrong = [f"{case}: {'; '.join(faults)}" for case, faults in found.items() if faults]
    assert not wrong, "\n".join(wrong)


@pytest.mark.parametrize("name", COMMANDS)
def test_each_driver_call(inputs, name):
    clean = run(inputs, name, "driver")
    assert clean.status == 0, clean.errors

    def attempt(rule):
        outcome = run(inputs, name, rule, SIMCUDA_FAIL=f"{rule}:{CUDA_ERROR_UNKNOWN}")
        may_keep = kept_by_design(name, outcome)
        if RELEASES.search(rule) or (ENTERS.match(rule) and outcome.status == 0):
            may_keep |= dict.fromkeys(LEVELS, 1)
        return faults(outcome, clean, may_keep)

    entries = clean.entries.items()
    if name == "bench":  # whose races are children that report nothing, and make a pipeline's calls
        like = run(inputs, "transpose", "for-bench").entries
        entries = [(entry, calls if EVERY else 1) for entry, calls in like.items()]
    assert entries or name == "doctor"
    sweep(attempt, [f"{entry}:{nth}" for entry, calls in entries for nth in edges(calls, EDGE)])


@pytest.mark.parametrize("name", COMMANDS)
def test_each_allocation(inputs, name):
    clean = run(inputs, name, "heap")
    assert clean.asked > 0 or name == "info"

    def attempt(nth):
        outcome = run(inputs, name, nth, FAILING_HEAP_NTH=nth)
        return faults(outcome, clean, kept_by_design(name, outcome))

    sweep(attempt, edges(clean.asked, 15 * EDGE))


def test_every_command_is_swept():
    text = subprocess.run([TAILRACE, "--help"], capture_output=True, text=True, check=True).stdout
    listed = re.findall(r"^  ([a-z]+)  ", text, re.MULTILINE)
    assert set(listed) == {command.split()[0] for command in COMMANDS.values()}
