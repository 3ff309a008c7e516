"""Training steps fed by Tailrace's DataLoader, and by PyTorch's with and without pinning.

python3 bench/python/feed_race.py [small] [resnet]
"""

# mypy: disable-error-code="import-not-found, import-untyped"

import argparse
import functools
import itertools
from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple

import torch
from torch.utils.data import DataLoader
from turns import DEVICE, Entry, take_turns

import tailrace.torch

Batch = dict[str, Any]
Step = Callable[[Batch], Any]

CHECKED_BATCHES = 3


class Batches:
    """Rows of columns in memory. Making a batch is cheap, so that its transport is what differs."""

    def __init__(self, columns: Batch, batch_size: int) -> None:
        self.columns = columns
        self.batch_size = batch_size
        self.rows = len(next(iter(columns.values())))

    def __len__(self) -> int:
        return 1 << 20

    def __getitem__(self, number: int) -> Batch:
        first = number * 7 % (self.rows - self.batch_size)
        rows = slice(first, first + self.batch_size)
        return {name: column[rows].clone() for name, column in self.columns.items()}


def by_to(loader: Any) -> Iterator[Batch]:
    for batch in loader:
        yield {name: x.to(DEVICE, non_blocking=loader.pin_memory) for name, x in batch.items()}


FEEDS: dict[str, Callable[..., Iterable[Batch]]] = {
    "tailrace.torch.DataLoader": tailrace.torch.DataLoader,
    "DataLoader, pinned": lambda **given: by_to(DataLoader(**given, pin_memory=DEVICE == "cuda")),
    "DataLoader": lambda **given: by_to(DataLoader(**given)),
}


class Race(NamedTuple):
    title: str
    batches: Batches
    step: Step
    feeds: list[str]  # the first is measured against the others


def train(feed: Iterator[Batch], step: Step, steps: int, _: None = None) -> None:
    for batch in itertools.islice(feed, steps):
        step(batch)


def run(race: Race, workers: int, steps: int, rounds: int) -> None:
    """Before each turn, the batches that a feed has made while it was idle are used up untimed."""
    title, batches, step, names = race
    options = {"dataset": batches, "batch_size": None, "num_workers": workers}
    running = {name: iter(FEEDS[name](**options)) for name in names}
    for name, feed in running.items():
        for number, found in enumerate(itertools.islice(feed, CHECKED_BATCHES)):
            if not all(torch.equal(found[key].cpu(), x) for key, x in batches[number].items()):
                raise SystemExit(f"{title}: {name} gave wrong bytes")

    entries = [
        Entry(
            name,
            functools.partial(train, feed, step, steps),
            functools.partial(train, feed, step, 2 * workers + 2),
        )
        for name, feed in running.items()
    ]
    take_turns(f"{title}, {workers} workers", entries, rounds, steps=steps)


def training_step(model: Any, loss_of: Step) -> Step:
    """Reading the loss keeps the host from running ahead, and so from hiding the transport."""
    optimizer = torch.optim.SGD(model.parameters(), 1e-3, momentum=0.9)

    def step(batch: Batch) -> Any:
        loss = loss_of(batch)
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        return loss.item()

    return step


def small_step() -> Race:
    """A tabular model: 16 fields of numbers, 5 of categories, and the label."""
    numbers = {f"number {i}": torch.randn(4096, 4) for i in range(16)}
    categories = {f"category {i}": torch.randint(1000, (4096,)) for i in range(5)}
    columns = numbers | categories | {"label": torch.randint(10, (4096,))}
    nn = torch.nn
    table = nn.Embedding(1000, 16)
    layers = nn.Sequential(
        nn.Linear(144, 256), nn.ReLU(), nn.Linear(256, 256), nn.ReLU(), nn.Linear(256, 10)
    )

    def loss_of(batch: Batch) -> Any:
        embedded = table(torch.stack([batch[name] for name in categories], 1)).flatten(1)
        features = torch.cat([embedded, *(batch[name] for name in numbers)], 1)
        return nn.functional.cross_entropy(layers(features), batch["label"])

    step = training_step(nn.ModuleList([table, layers]).to(DEVICE), loss_of)
    return Race("22 small fields", Batches(columns, 64), step, list(FEEDS))


def resnet_step(batch_size: int) -> Race:
    from torchvision.models import resnet50

    rows = batch_size + 32
    images = torch.rand(rows, 224, 224, 3).permute(0, 3, 1, 2)
    model = resnet50().to(DEVICE, memory_format=torch.channels_last)

    def loss_of(batch: Batch) -> Any:
        with torch.autocast(DEVICE, torch.bfloat16):
            return torch.nn.functional.cross_entropy(model(batch["image"]), batch["label"])

    columns = {"image": images, "label": torch.randint(1000, (rows,))}
    return Race(
        "ResNet-50", Batches(columns, batch_size), training_step(model, loss_of), list(FEEDS)[:2]
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("races", nargs="*", default=["small", "resnet"], help="small, resnet")
    parser.add_argument("--rounds", type=int, default=9)
    parser.add_argument("--workers", type=int, default=4)
    parser.add_argument("--small-steps", type=int, default=50, help="in each turn")
    parser.add_argument("--resnet-steps", type=int, default=20, help="in each turn")
    parser.add_argument("--images", type=int, default=256, help="in a batch of ResNet's")
    given = parser.parse_args()
    if unknown := set(given.races) - {"small", "resnet"}:
        parser.error(f"there is no race {min(unknown)}")

    if "small" in given.races:
        for workers in 0, given.workers:
            run(small_step(), workers, given.small_steps, given.rounds)
    if "resnet" in given.races:
        run(resnet_step(given.images), given.workers, given.resnet_steps, given.rounds)


if __name__ == "__main__":
    main()
