"""Times `tailrace sort` beside the script that people write: np.fromfile, CuPy's sort, tofile.

Both are whole processes, on a cached file of random uint64, and their outputs are compared.
"""

import argparse
import os
import statistics
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

SCRIPT = """
import sys, cupy, numpy
keys = cupy.asarray(numpy.fromfile(sys.argv[1], numpy.uint64))
keys.sort()
keys.get().tofile(sys.argv[2])
"""
MIB = 1 << 20
PIECE = 16 * MIB


def write_random(path: Path, size: int) -> None:
    with path.open("wb") as file, ThreadPoolExecutor() as pool:
        fd = file.fileno()
        list(pool.map(lambda at: os.pwrite(fd, os.urandom(PIECE), at), range(0, size, PIECE)))
        os.fsync(fd)


def are_equal(first: Path, second: Path, size: int) -> bool:
    with first.open("rb") as a, second.open("rb") as b, ThreadPoolExecutor() as pool:

        def same_at(at: int) -> bool:
            return os.pread(a.fileno(), PIECE, at) == os.pread(b.fileno(), PIECE, at)

        return all(pool.map(same_at, range(0, size + 1, PIECE)))


def race(tailrace: str, folder: Path, size: int) -> dict[str, float]:
    commands = {
        "tailrace": [tailrace, "sort", "--backend", "cuda", "--dtype", "uint64"],
        "script": [sys.executable, "-c", SCRIPT],
    }
    seconds = {}
    for name, command in commands.items():
        start = time.perf_counter()
        subprocess.run(
            [*command, folder / "keys", folder / name], check=True, stdout=subprocess.DEVNULL
        )
        seconds[name] = time.perf_counter() - start
    if not are_equal(folder / "tailrace", folder / "script", size):
        sys.exit("the two outputs differ")
    for name in commands:
        (folder / name).unlink()
    return seconds


def show(label: str, seconds: dict[str, float]) -> None:
    ours, theirs = seconds["tailrace"], seconds["script"]
    print(
        f"{label}: tailrace {ours:.3f} s, script {theirs:.3f} s, {theirs / ours:.1f} times",
        flush=True,
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tailrace", help="the command's path")
    parser.add_argument("--gib", type=int, default=4)
    parser.add_argument("--rounds", type=int, default=3)
    arguments = parser.parse_args()
    size = arguments.gib << 30
    rounds = []
    with tempfile.TemporaryDirectory(dir=os.environ.get("TMPDIR", "/var/tmp")) as path:
        folder = Path(path)
        write_random(folder / "keys", PIECE)
        show("warming up, on 16 MiB", race(arguments.tailrace, folder, PIECE))
        write_random(folder / "keys", size)
        for number in range(1, arguments.rounds + 1):
            rounds.append(race(arguments.tailrace, folder, size))
            show(f"round {number}", rounds[-1])
    show("medians", {name: statistics.median(one[name] for one in rounds) for name in rounds[0]})


if __name__ == "__main__":
    main()
