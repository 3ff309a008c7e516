"""Checkpoints of a model with its optimizer, against PyTorch's own ways.

    python bench/python/checkpoint_race.py [--size 5G] [--folder DIR] [RACE...]

The folder should be on the disk that is to be measured. Run `stager` once more under
TAILRACE_PINNED_MAX=256M, for an arena that is not pinned.
"""

# mypy: disable-error-code="import-not-found"

import argparse
import itertools
import mmap
import os
import shutil
import statistics
import tempfile
import time
import warnings
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import torch
import torch.distributed.checkpoint as dcp
from results import record
from torch.distributed.checkpoint.staging import DefaultStager, StagingOptions
from turns import DEVICE, synchronize

import tailrace
import tailrace.torch
from tailrace._native import parse_size

WIDTH = 2048 if DEVICE == "cuda" else 256
ROWS = [1, 11 * WIDTH // 4, 11 * WIDTH // 4, 11 * WIDTH // 4, 1, WIDTH, WIDTH, WIDTH, WIDTH]
MIB = 1 << 20
REST_SECONDS = 0.5


def tensors_in(state: Any) -> Iterator[Any]:
    if isinstance(state, torch.Tensor):
        yield state
    for item in state.values() if isinstance(state, dict) else ():
        yield from tensors_in(item)


def timed(work: Callable[[], Any]) -> tuple[float, Any]:
    """Until the call has returned and the current stream is free."""
    synchronize()
    start = time.perf_counter()
    result = work()
    if DEVICE == "cuda":
        torch.cuda.current_stream().synchronize()
    return time.perf_counter() - start, result


class Races:
    """A Llama-shaped model in float32, with AdamW's two moments."""

    def __init__(
        self, size: int, folder: Path, rounds: int, stock_rounds: int, disk_rounds: int
    ) -> None:
        self.rounds, self.stock_rounds, self.disk_rounds = rounds, stock_rounds, disk_rounds
        self.path, self.stock = folder / "state.safetensors", folder / "stock"
        self.race = ""
        self.model = torch.nn.ParameterList()
        for rows in itertools.cycle(ROWS):
            if 3 * sum(weight.nbytes for weight in self.model) >= size:
                break
            self.model.append(torch.randn(rows, WIDTH, device=DEVICE))
        for weight in self.model:
            weight.grad = torch.randn_like(weight)
        self.optimizer = torch.optim.AdamW(self.model.parameters())
        self.optimizer.step()
        self.state = {"model": self.model.state_dict(), "optimizer": self.optimizer.state_dict()}
        self.size = sum(tensor.nbytes for tensor in tensors_in(self.state))
        self.links = self.pinned_copies()
        self.link = min(self.links)
        count = len(list(tensors_in(self.state)))
        print(
            f"{self.size / 1e9:.2f} GB in {count} tensors; pinned memory "
            f"gets {self.size / self.link / 1e9:.1f} GB/s, so the link needs {self.link:.3f} s"
        )

    def pinned_copies(self) -> list[float]:
        """How long the state would take at the rate of a copy to pinned memory."""
        source = torch.randint(256, (min(self.size, 1 << 30),), dtype=torch.uint8, device=DEVICE)
        pinned = torch.empty(len(source), dtype=torch.uint8, pin_memory=DEVICE == "cuda")
        seconds = [timed(lambda: pinned.copy_(source))[0] for _ in range(4)]
        return [each * self.size / len(source) for each in seconds[1:]]

    def run(self, race: str) -> None:
        print(f"\n{race}")
        self.race, start = race, time.perf_counter()
        getattr(self, race)()
        print(f"  (the race took {time.perf_counter() - start:.0f} s)")

    def show(self, way: str, seconds: list[float], *ratios: tuple[str, float]) -> None:
        record(self.race, way, seconds, self.size)
        spread = f"{min(seconds):.3f} to {max(seconds):.3f}, {len(seconds)} rounds"
        print(f"  {way:44}{statistics.median(seconds):7.3f} s ({spread})")
        for what, ratio in ratios:
            print(f"    {what:42}{ratio:7.3f}")

    def check(self, found: Any, expected: Any = None) -> None:
        pairs = zip(tensors_in(found), tensors_in(expected or self.state), strict=True)
        if not all(torch.equal(a.to(b.device), b) for a, b in pairs):
            raise SystemExit("wrong bytes")

    def stall(self) -> None:
        stalls = []
        for _ in range(1 + self.rounds):
            seconds, saving = timed(
                lambda: tailrace.save_async(self.path, self.state, durable=False)
            )
            stalls.append(seconds)
            saving.wait()
            if len(stalls) == 2:
                self.check(tailrace.load(self.path))
            self.path.unlink()
        stock = []
        for _ in range(1 + self.stock_rounds):
            writer = dcp.FileSystemWriter(self.stock, sync_files=False)
            seconds, future = timed(lambda: dcp.async_save(self.state, storage_writer=writer))  # noqa: B023
            stock.append(seconds)
            future.result()
        ours = statistics.median(stalls[1:])
        self.show("the link", self.links)
        self.show("the first save_async", stalls[:1])
        self.show("the first dcp.async_save", stock[:1])
        self.show("dcp.async_save", stock[1:])
        self.show(
            "save_async",
            stalls[1:],
            ("share of the pinned rate", self.link / ours),
            ("times dcp.async_save", statistics.median(stock[1:]) / ours),
        )

    def overlap(self) -> None:
        """A step takes twice as long as the capture, and makes small copies both ways.

        Products alone would hold the GPU at its power limit, where its clock swings by more than a
        save costs. So half of a layer is elementwise, and each way starts after the same rest.
        """
        side = 4 * WIDTH if DEVICE == "cuda" else 128
        x = torch.randn(side, side, device=DEVICE, dtype=torch.bfloat16)
        activations = torch.randn(16 * side, side, device=DEVICE, dtype=torch.bfloat16)

        def run_layers(count: int) -> None:
            for _ in range(count):
                x @ x
                activations.neg_()

        run_layers(1)
        layers = int(2 * self.link / timed(lambda: run_layers(10))[0] * 10) + 1
        batch = torch.randn(MIB)

        def step(saves: bool) -> Any:
            saving = None
            if saves:
                saving = tailrace.save_async(
                    self.path, self.state, durable=False, overlap=self.optimizer
                )
            batch.to(DEVICE).sum().item()
            run_layers(layers)
            self.optimizer.step()
            return saving

        def two_steps(saves: bool) -> tuple[float, Any]:
            time.sleep(REST_SECONDS)
            return timed(lambda: (step(saves), step(False))[0])

        plain, saved = [], []
        for turn in range(1 + self.rounds):
            plain.append(two_steps(False)[0])
            before = [tensor.clone() for tensor in tensors_in(self.state)] if turn == 0 else []
            seconds, saving = two_steps(True)
            saved.append(seconds)
            saving.wait()
            if before:
                self.check(tailrace.load(self.path), dict(enumerate(before)))
            self.path.unlink()
        two = statistics.median(plain[1:])
        self.show("two steps", plain[1:])
        cost = (statistics.median(saved[1:]) - two) / (two / 2)
        self.show(
            "two steps and an overlapped save", saved[1:], ("share of a step that it costs", cost)
        )

    def to_new_name(
        self, save: Callable[[], Any], rounds: int, is_ours: bool = True
    ) -> list[float]:
        seconds = []
        for turn in range(rounds):
            seconds.append(timed(save)[0])
            if is_ours and turn == 0:
                self.check(tailrace.load(self.path))
            self.path.unlink()
        return seconds

    def save(self) -> None:
        ours = self.to_new_name(lambda: tailrace.save(self.path, self.state), 1 + self.rounds)
        stock = self.to_new_name(
            lambda: torch.save(self.state, self.path), 1 + self.stock_rounds, False
        )[1:]
        self.show("torch.save", stock)
        self.show("the first save", ours[:1])
        ratio = statistics.median(stock) / statistics.median(ours[1:])
        self.show("save", ours[1:], ("times torch.save", ratio))

    def write_directly(self, threads: int, block: int) -> None:
        def write(first: int) -> None:
            for offset in range(first * block, self.size, threads * block):
                os.pwrite(descriptor, memoryview(self.noise)[:block], offset)

        descriptor = os.open(self.path, os.O_CREAT | os.O_WRONLY | os.O_DIRECT)
        os.posix_fallocate(descriptor, 0, self.size + block)
        with ThreadPoolExecutor(threads) as pool:
            list(pool.map(write, range(threads)))
        os.fsync(descriptor)
        os.close(descriptor)

    def durable(self) -> None:
        self.noise = mmap.mmap(-1, 16 * MIB, mmap.MAP_PRIVATE)
        self.noise.madvise(mmap.MADV_HUGEPAGE)
        self.noise.write(os.urandom(16 * MIB))
        os.sync()
        ways: dict[str, Callable[[], Any]] = {
            "direct writes, 4 of 16 MiB at once": lambda: self.write_directly(4, 16 * MIB),
            "save_async, until durable": lambda: tailrace.save_async(self.path, self.state).wait(),
            "direct writes, 16 of 2 MiB at once": lambda: self.write_directly(16, 2 * MIB),
            "save, durable": lambda: tailrace.save(self.path, self.state, durable=True),
        }
        seconds: dict[str, list[float]] = {name: [] for name in ways}
        for turn, (name, way) in itertools.product(range(self.disk_rounds), ways.items()):
            seconds[name] += self.to_new_name(way, 1, name.startswith("save") and turn == 0)
        disk = min(statistics.median(seconds[name]) for name in ways if name.startswith("direct"))
        for name, each in seconds.items():
            self.show(name, each, ("share of the best direct rate", disk / statistics.median(each)))

    def load(self) -> None:
        """Of what PyTorch's writer wrote, from the page cache."""
        if not self.stock.exists():
            dcp.save(self.state, storage_writer=dcp.FileSystemWriter(self.stock, sync_files=False))
        expected = dict(enumerate(tensor.clone() for tensor in tensors_in(self.state)))

        def turn(reader: Any) -> float:
            for tensor in tensors_in(self.state):
                tensor.zero_()
            seconds = timed(lambda: dcp.load(self.state, storage_reader=reader(self.stock)))[0]
            self.check(self.state, expected)
            return seconds

        stock = [turn(dcp.FileSystemReader) for _ in range(1 + self.stock_rounds)][1:]
        ours = [turn(tailrace.torch.Reader) for _ in range(1 + self.rounds)]
        shutil.rmtree(self.stock)  # or the system would write it to the disk during another race
        self.show("dcp.load", stock)
        self.show("the first dcp.load with the Reader", ours[:1])
        ratio = statistics.median(stock) / statistics.median(ours[1:])
        self.show("dcp.load with the Reader", ours[1:], ("times the stock one", ratio))

    def stager(self) -> None:
        pins = DEVICE == "cuda"
        # PyTorch 2.11's DefaultStager can stage only once, so the part that does its work is raced.
        inner = DefaultStager(StagingOptions(pins, False, False, pins))._state_dict_stager
        stagers = [
            tailrace.torch.Stager().stage,
            lambda state: inner.stage(state, non_blocking=pins),
        ]
        seconds: list[list[float]] = [[], []]
        for turn, (n, stager) in itertools.product(range(1 + self.rounds), enumerate(stagers)):
            taken, staged = timed(lambda: stager(self.state))  # noqa: B023
            seconds[n].append(taken)
            if turn == 0:
                self.check(staged)
            del staged
        ours, stock = (statistics.median(each[1:]) for each in seconds)
        self.show("the first DefaultStager.stage, pinned", seconds[1][:1])
        self.show("DefaultStager.stage, pinned", seconds[1][1:])
        self.show("the first Stager.stage", seconds[0][:1])
        self.show("Stager.stage", seconds[0][1:], ("times the DefaultStager", stock / ours))


def main() -> None:
    # In this order, `load` reads what `stall` has had PyTorch write, before the state changes.
    names = ["stall", "load", "overlap", "save", "stager", "durable"]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("races", nargs="*", metavar="RACE", help=f"of {', '.join(names)}")
    parser.add_argument("--size", type=parse_size, default=5 * 10**9)
    parser.add_argument("--folder", default=".")
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--stock-rounds", type=int, default=2, help="of the slow rivals")
    parser.add_argument("--disk-rounds", type=int, default=2, help="of the durable ways")
    args = parser.parse_args()
    if unknown := set(args.races) - set(names):
        parser.error(f"there is no race {min(unknown)}")
    warnings.filterwarnings("ignore", "torch.distributed is|Detected an existing checkpoint")
    with tempfile.TemporaryDirectory(dir=args.folder) as folder:
        races = Races(args.size, Path(folder), args.rounds, args.stock_rounds, args.disk_rounds)
        for name in names:
            if name in (args.races or names):
                races.run(name)


if __name__ == "__main__":
    main()
