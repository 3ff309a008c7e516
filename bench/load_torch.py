"""Times safetensors.torch.load_file(device="cuda") beside `tailrace load`, on a cached file.

They take turns. Both have CUDA started, and allocate their device memory anew. Each of Tailrace's
turns is a new process, so it also pays for its ring and its team; the library is warmed up first.
"""

# mypy: disable-error-code="import-not-found"

import argparse
import json
import statistics
import subprocess
import tempfile
import time
from pathlib import Path

import torch
from safetensors.torch import load_file, save_file

LAYERS = 11
WIDTH = 4096
ROWS = [1, 11008, 11008, 11008, 1, WIDTH, WIDTH, WIDTH, WIDTH]  # as in `tailrace bench load`


def make_model(path: Path) -> None:
    tensors = {
        f"weight.{i}": torch.randn(rows, WIDTH, dtype=torch.bfloat16, device="cuda")
        for i, rows in enumerate(ROWS * LAYERS)
    }
    save_file(tensors, path)


def time_library(path: Path) -> float:
    torch.cuda.empty_cache()
    torch.cuda.synchronize()
    start = time.perf_counter()
    tensors = load_file(path, device="cuda")
    torch.cuda.synchronize()
    seconds = time.perf_counter() - start
    del tensors
    return seconds


def time_tailrace(command: str, path: Path) -> float:
    arguments = [command, "load", "--backend", "cuda", "--verify", "--json", str(path)]
    return float(json.loads(subprocess.check_output(arguments))["seconds"])


def race(command: str, path: Path, rounds: int) -> None:
    time_library(path)
    turns = [(time_library(path), time_tailrace(command, path)) for _ in range(rounds)]
    theirs, ours = zip(*turns, strict=True)
    gigabytes = path.stat().st_size / 1e9
    print(f"{torch.cuda.get_device_name()}, {gigabytes:.2f} GB, medians of {rounds}")
    for name, seconds in ("safetensors.torch.load_file", theirs), ("tailrace load", ours):
        rates = [gigabytes / turn for turn in seconds]
        print(
            f"{name:28}{statistics.median(rates):6.1f} GB/s, {min(rates):.1f} to {max(rates):.1f}"
        )
    print(f"{'ratio':28}{statistics.median(theirs) / statistics.median(ours):6.1f}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("file", nargs="?", type=Path, help="by default, 4.1 GiB of random weights")
    parser.add_argument("--tailrace", default="tailrace", help="the command")
    parser.add_argument("--rounds", type=int, default=5)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        path = arguments.file or Path(folder, "model.safetensors")
        if not arguments.file:
            make_model(path)
        race(arguments.tailrace, path, arguments.rounds)


if __name__ == "__main__":
    main()
