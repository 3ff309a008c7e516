"""Plain PyTorch that knows nothing of Tailrace: one contestant of run_race.py.

Reads a task's name from each line of standard input, runs the task once, checks its results, and
answers with a line of JSON: the seconds of each timed part.
"""

# mypy: disable-error-code="import-not-found"

import json
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache

import torch
from torch import Tensor, nn

MIB = 1 << 20
IMAGE = (3, 224, 224)
BATCH = 32

seconds: dict[str, float] = {}


@contextmanager
def timed(part: str) -> Iterator[None]:
    torch.cuda.synchronize()
    start = time.monotonic()
    yield
    torch.cuda.synchronize()
    seconds[part] = time.monotonic() - start


def check(holds: bool) -> None:
    if not holds:
        sys.exit("wrong bytes")


@cache
def random_data(size: int) -> tuple[Tensor, Tensor, Tensor]:
    """The same bytes on the GPU, pinned and pageable. No pageable copy had a part in them."""
    on_gpu = torch.empty(size // 8, dtype=torch.int64, device="cuda").random_()
    pinned = torch.empty_like(on_gpu, device="cpu", pin_memory=True).copy_(on_gpu)
    return on_gpu, pinned, torch.empty_like(on_gpu, device="cpu").copy_(pinned)


def tensor() -> None:
    on_gpu, pinned, pageable = random_data(1024 * MIB)
    for part, source in ("pinned", pinned), ("up", pageable):
        with timed(part):
            uploaded = source.cuda()
        check(torch.equal(uploaded, on_gpu))
        uploaded.zero_()
        del uploaded
    with timed("down"):
        downloaded = on_gpu.cpu()
    check(torch.equal(downloaded, pageable))


def small() -> None:
    on_gpu, _, pageable = random_data(1024)
    there, back = torch.zeros_like(on_gpu), torch.zeros_like(pageable)
    with timed("loop"):
        for _ in range(2000):
            there.copy_(pageable)
            back.copy_(there)
    check(torch.equal(back, pageable))


def augment(images: Tensor) -> Tensor:
    for _ in range(4):
        images = (images + 0.1).sin_().abs_().sqrt_()
    return images


@cache
def learner() -> tuple[nn.Module, torch.optim.Optimizer]:
    layers = nn.Conv2d(3, 32, 7, stride=4), nn.ReLU(), nn.Conv2d(32, 64, 3, stride=2), nn.ReLU()
    network = nn.Sequential(*layers).cuda()
    return network, torch.optim.SGD(network.parameters(), lr=1e-3)


def train_on(batch: Tensor) -> Tensor:
    network, optimizer = learner()
    uploaded = batch.cuda(non_blocking=True)
    optimizer.zero_grad()
    network(uploaded).square().mean().backward()
    optimizer.step()
    return uploaded


def check_upload(uploaded: Tensor, batch: Tensor) -> None:
    check(torch.equal(uploaded, batch.pin_memory().cuda()))


def threads() -> None:
    """The loop prepares its own batches, with a thread on every core. They spin in between."""
    batch = torch.rand(BATCH, *IMAGE)
    with timed("loop"):
        for _ in range(20):
            batch = augment(batch)
            uploaded = train_on(batch)
    check_upload(uploaded, batch)


def queued() -> None:
    """The CPU prepares the next small batch while the GPU is busy, if the upload lets it."""
    weights = torch.rand(4096, 4096, device="cuda")
    batch = torch.rand(MIB // 8)
    with timed("loop"):
        for _ in range(20):
            torch.mm(weights, weights)
            uploaded = batch.cuda(non_blocking=True)
            time.sleep(0.002)
    check_upload(uploaded, batch)


def main() -> None:
    tasks = tensor, small, threads, queued
    by_name = {task.__name__: task for task in tasks}
    while line := sys.stdin.readline():
        seconds.clear()
        by_name[line.strip()]()
        print(json.dumps(seconds), flush=True)


if __name__ == "__main__":
    main()
