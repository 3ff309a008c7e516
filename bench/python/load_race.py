"""Loading a cached model. A turn that allocates gets its device memory from the driver."""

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
from safetensors.torch import load_file
from turns import DEVICE, Entry, race, take_turn

import tailrace

WIDTH = 4096
ROWS = [1, 11008, 11008, 11008, 1, WIDTH, WIDTH, WIDTH, WIDTH]  # a layer of Llama 2 7B

Tensors = dict[str, Any]


def make_model(size: int) -> Tensors:
    tensors: Tensors = {}
    while size > 0:
        shape = ROWS[len(tensors) % len(ROWS)], WIDTH
        tensor = torch.randn(shape, dtype=torch.bfloat16, device=DEVICE)
        tensors[f"weight.{len(tensors)}"] = tensor
        size -= tensor.nbytes
    return tensors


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
    return min(entries, key=lambda entry: min(take_turn(entry)[0] for _ in range(2)))


def tuned_rivals(path: Path) -> list[Entry]:
    cores = len(os.sched_getaffinity(0))
    counts = sorted({max(cores // 2, 1), cores, 2 * cores})
    entries = []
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


def loading(size: int, rounds: int) -> None:
    model = make_model(size)

    existing = {name: torch.zeros_like(tensor) for name, tensor in model.items()}

    def is_right(found: Tensors) -> bool:
        return all(torch.equal(torch.from_dlpack(found[name]), model[name]) for name in model)

    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "model.safetensors")
        tailrace.save(path, model)
        entries = [
            Entry(
                'tailrace.load, framework="torch"',
                lambda _: tailrace.load(path, "torch"),
                empty_cache,
            ),
            Entry("tailrace.load", lambda _: tailrace.load(path)),
            Entry(
                "the same, with out=: no allocation", lambda _: tailrace.load(path, out=existing)
            ),
            Entry("safetensors.torch.load_file", lambda _: load_file(path, DEVICE), empty_cache),
            *tuned_rivals(path),
        ]
        size = path.stat().st_size
        race(
            f"A cached model: {len(model)} tensors, {size / 1e9:.1f} GB",
            size,
            entries,
            is_right,
            rounds,
        )
