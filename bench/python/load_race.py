"""Loading a cached model. Unless a row says otherwise, its device memory comes from the driver."""

# mypy: disable-error-code="import-not-found"

import functools
import importlib
import json
import os
import tempfile
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import torch
from array_races import rival
from safetensors import safe_open
from safetensors.torch import load_file
from turns import DEVICE, Entry, race, take_turn

import tailrace

WIDTH, INNER = 3072, 8192  # as in Llama 3.2 3B
LAYER = [(WIDTH,), (INNER, WIDTH), (INNER, WIDTH), (WIDTH, INNER), (WIDTH,), *[(WIDTH, WIDTH)] * 4]
RANK, RANKS = 3, 8

Tensors = dict[str, Any]


def make_model(size: int) -> Tensors:
    tensors: Tensors = {}
    while size > 0:
        tensor = torch.randn(LAYER[len(tensors) % len(LAYER)], dtype=torch.bfloat16, device=DEVICE)
        tensors[f"weight.{len(tensors)}"] = tensor
        size -= tensor.nbytes
    return tensors


def by_instanttensor(library: Any, path: Path, settings: dict[str, Any], _: None) -> Tensors:
    with library.safe_open(str(path), "pt", 0, **settings) as file:
        return dict(file.tensors())


def by_prefetching(path: Path, threads: int, _: None) -> Tensors:
    with safe_open(path, "pt", DEVICE) as file, file.prefetch(threads=threads) as loader:
        return dict(loader)


def by_fastsafetensors(library: Any, path: Path, threads: int, buffer_mib: int, _: None) -> Tensors:
    """By default it would read past the cache, and one file on one thread."""
    os.environ["FASTSAFETENSORS_ODIRECT"] = "0"
    loader = library.SafeTensorsFileLoader(
        None, "cuda:0", bbuf_size_kb=buffer_mib << 10, max_threads=threads, nogds=True
    )
    loader.add_filenames({0: [str(path)]})
    block = (path.stat().st_size // threads >> 20) + 1 << 20
    files = loader.copy_files_to_device(max_copy_block_size=block)
    tensors = {name: files.get_tensor(name) for name in loader.get_keys()}
    files.close()
    loader.close()
    return tensors


def by_kvikio(library: Any, path: Path, _: None) -> Tensors:
    """It has no reader of safetensors, so this is the least that one must do."""
    with path.open("rb") as file:
        header = json.loads(file.read(int.from_bytes(file.read(8), "little")))
        start = file.tell()
    header.pop("__metadata__", None)
    tensors, reads = {}, []
    with library.CuFile(path) as file:
        for name, described in header.items():
            tensors[name] = torch.empty(described["shape"], dtype=torch.bfloat16, device=DEVICE)
            offset = start + described["data_offsets"][0]
            reads.append(file.pread(tensors[name].view(torch.uint8), file_offset=offset))
        for read in reads:
            read.get()
    return tensors


def empty_cache() -> None:
    torch.cuda.empty_cache()


def fastest(entries: Iterable[Entry]) -> Entry:
    """The better half has a second turn, and so has the first, which also started its library."""
    seconds = {entry: take_turn(entry)[0] for entry in entries}
    ranked = sorted(seconds, key=seconds.__getitem__)
    for entry in {next(iter(seconds)), *ranked[: (len(ranked) + 1) // 2]}:
        seconds[entry] = min(seconds[entry], take_turn(entry)[0])
    return min(seconds, key=seconds.__getitem__)


def tuned_rivals(path: Path) -> list[Entry]:
    cores = len(os.sched_getaffinity(0))
    counts = sorted({max(cores // 2, 1), cores, 2 * cores})
    entries = []
    if DEVICE == "cuda" and hasattr(safe_open, "prefetch"):
        entries.append(
            fastest(
                Entry(
                    f"safetensors' prefetch, {threads} threads",
                    functools.partial(by_prefetching, path, threads),
                    empty_cache,
                )
                for threads in counts
            )
        )
    if library := rival("instanttensor"):
        choices = {
            f"mmap, {threads} threads": {"backend": library.Backend.MMAP, "concurrency": threads}
            for threads in counts
        }
        choices["buffered"] = {"backend": library.BackendPolicy.BUFFERED}
        entries.append(
            fastest(
                Entry(
                    f"InstantTensor, {name}",
                    functools.partial(by_instanttensor, library, path, settings),
                    empty_cache,
                )
                for name, settings in choices.items()
            )
        )
    if library := rival("fastsafetensors"):
        entries.append(
            fastest(
                Entry(
                    f"fastsafetensors, {threads} threads, a buffer of {mib} MiB",
                    functools.partial(by_fastsafetensors, library, path, threads, mib),
                    empty_cache,
                )
                for threads in counts
                for mib in (16, 64)
            )
        )
    if kvikio := rival("kvikio"):
        importlib.import_module("kvikio.defaults")

        def set_up(threads: int, mib: int) -> None:
            empty_cache()
            settings = {"compat_mode": kvikio.CompatMode.ON, "task_size": mib << 20}
            if kvikio.defaults.get("num_threads") != threads:  # which would restart its threads
                settings["num_threads"] = threads
            kvikio.defaults.set(settings)

        entries.append(
            fastest(
                Entry(
                    f"KvikIO, {threads} threads, tasks of {mib} MiB",
                    functools.partial(by_kvikio, kvikio, path),
                    functools.partial(set_up, threads, mib),
                )
                for threads in counts
                for mib in (1, 4)
            )
        )
    return entries


def race_for(title: str, expected: Tensors, entries: list[Entry], rounds: int) -> None:
    def is_right(found: Tensors) -> bool:
        return all(torch.equal(torch.from_dlpack(found[name]), expected[name]) for name in expected)

    size = sum(tensor.nbytes for tensor in expected.values())
    race(f"{title}: {size / 1e9:.1f} GB", size, entries, is_right, rounds)


def whole(model: Tensors, folder: Path, rounds: int) -> None:
    path = folder / "model.safetensors"
    tailrace.save(path, model)
    existing = {name: torch.zeros_like(tensor) for name, tensor in model.items()}
    entries = [
        Entry('tailrace.load, "torch"', lambda _: tailrace.load(path, "torch"), empty_cache),
        Entry("tailrace.load", lambda _: tailrace.load(path)),
        Entry("the same, with out=: no allocation", lambda _: tailrace.load(path, out=existing)),
        Entry("safetensors.torch.load_file", lambda _: load_file(path, DEVICE), empty_cache),
        *tuned_rivals(path),
    ]
    race_for(f"A cached model of {len(model)} tensors", model, entries, rounds)


def sliced(model: Tensors, folder: Path, rounds: int) -> None:
    """Every other matrix is shared out by columns."""
    path = folder / "model.safetensors"
    tailrace.save(path, model)
    slices: dict[str, tuple[slice, ...]] = dict.fromkeys(model, (slice(None),))
    for number, name in enumerate(name for name in model if model[name].ndim == 2):
        each = model[name].shape[number % 2] // RANKS
        slices[name] = slices[name] * (number % 2) + (slice(RANK * each, (RANK + 1) * each),)

    def by_get_slice(device: str, _: None) -> Tensors:
        with safe_open(path, "pt", device) as file:
            return {name: file.get_slice(name)[index].to(DEVICE) for name, index in slices.items()}

    entries = [
        Entry("tailrace.load", lambda _: tailrace.load(path, "torch", slices=slices), empty_cache),
        *(
            Entry(f"get_slice, opened on {on}", functools.partial(by_get_slice, on), empty_cache)
            for on in sorted({"cpu", DEVICE})
        ),
    ]
    expected = {name: model[name][index] for name, index in slices.items()}
    race_for(f"One rank's slices of {RANKS}", expected, entries, rounds)


def pickled(model: Tensors, folder: Path, rounds: int) -> None:
    path = folder / "model.pt"
    torch.save(model, path)
    entries = [
        Entry("tailrace.load", lambda _: tailrace.load(path, "torch"), empty_cache),
        Entry("torch.load, mmap=True", lambda _: torch.load(path, DEVICE, mmap=True), empty_cache),
    ]
    race_for("A .pt file", model, entries, rounds)


def many(model: Tensors, folder: Path, rounds: int) -> None:
    """PyTorch gets small tensors' memory from the driver 2 MiB at a time, unless it kept some."""
    values = torch.cat([tensor.view(-1) for tensor in model.values()])
    values = values[: len(values) - len(values) % 20_000]
    paths = {count: folder / f"{count}.safetensors" for count in (200, 20_000)}
    for count, path in paths.items():
        tailrace.save(path, {f"weight.{n}": row for n, row in enumerate(values.view(count, -1))})

    def is_right(found: Tensors) -> bool:
        joined = torch.cat([found[f"weight.{n}"] for n in range(len(found))])
        return bool(torch.equal(joined, values))

    def load(path: Path, _: None) -> Any:
        return tailrace.load(path, "torch")

    for memory, prepare in ("from the driver", empty_cache), ("that PyTorch kept", lambda: None):
        entries = [
            Entry(f"{count} tensors", functools.partial(load, path), prepare)
            for count, path in reversed(paths.items())
        ]
        race(f"The same bytes, in memory {memory}", values.nbytes, entries, is_right, rounds)


RACES = {"load": whole, "slices": sliced, "pt": pickled, "many": many}


def loading(name: str, size: int, rounds: int) -> None:
    with tempfile.TemporaryDirectory() as folder:
        RACES[name](make_model(size), Path(folder), rounds)
