"""Copies of one NumPy array, and a function over it. Each copy allocates its result."""

# mypy: disable-error-code="import-not-found"

import functools
import importlib
import importlib.util
from collections.abc import Callable
from typing import Any

import numpy as np
import numpy.typing as npt
import torch
from turns import DEVICE, Entry, race

import tailrace

Floats = npt.NDArray[np.float32]

LOOP_CHUNK_MIB = 16, 64


def rival(name: str) -> Any:
    """None where it is missing."""
    if DEVICE == "cuda" and importlib.util.find_spec(name):
        return importlib.import_module(name)
    print(f"\nleft out: {name}")
    return None


def equals(found: Any, expected: Any) -> bool:
    if isinstance(found, np.ndarray):
        found = tensor_of(found if found.flags.writeable else found.copy())
    return bool(torch.equal(torch.from_dlpack(found), expected))


def tensor_of(array: Floats) -> Any:
    return torch.from_numpy(array).to(DEVICE)


def upload(array: Floats, rounds: int) -> None:
    entries = [
        Entry("tailrace.to_device", lambda _: tailrace.to_device(array)),
        Entry(
            'the same, framework="torch"', lambda _: tailrace.to_device(array, framework="torch")
        ),
        Entry("torch.from_numpy(a).cuda()", lambda _: tensor_of(array)),
    ]
    if DEVICE == "cuda":
        tensor = torch.from_numpy(array)
        entries.append(Entry(".pin_memory().cuda()", lambda _: tensor.pin_memory().cuda()))
        pinned = tensor.pin_memory()
        entries.append(Entry("the link: .cuda() of pinned memory", lambda _: pinned.cuda()))
    if cupy := rival("cupy"):
        entries.append(Entry("cupy.asarray", lambda _: cupy.asarray(array)))
    if jax := rival("jax"):
        entries.append(Entry("jax.device_put", lambda _: jax.device_put(array).block_until_ready()))
    expected = tensor_of(array)
    race("Up", array.nbytes, entries, lambda found: equals(found, expected), rounds)


def download(array: Floats, rounds: int) -> None:
    tensor = tensor_of(array)
    entries = [
        Entry("tailrace.to_host", lambda _: tailrace.to_host(tensor)),
        Entry("tensor.cpu()", lambda _: tensor.cpu().numpy()),
    ]
    if cupy := rival("cupy"):
        entries.append(Entry("cupy.asnumpy", cupy.asnumpy, lambda: cupy.from_dlpack(tensor)))
    if jax := rival("jax"):  # which keeps an array's host copy, so each turn needs another array
        entries.append(
            Entry("jax.device_get", jax.device_get, lambda: jax.dlpack.from_dlpack(tensor))
        )
    race("Down, into new pages", array.nbytes, entries, lambda found: equals(found, tensor), rounds)


def views(array: Floats, rounds: int) -> None:
    def one(title: str, view: Floats) -> None:
        entries = [
            Entry("tailrace.to_device", lambda _: tailrace.to_device(view)),
            Entry("torch.from_numpy(view).cuda()", lambda _: tensor_of(view)),
        ]
        expected = tensor_of(view)
        race(f"Up, {title}", view.nbytes, entries, lambda found: equals(found, expected), rounds)

    one("a.T", array.T)
    one("a[:, 100:-100]", array[:, 100:-100])
    one("a[:, ::2]", array[:, ::2])


def light(chunk: Any) -> Any:
    return chunk * 2 + 1


def mapping(array: Floats, rounds: int) -> None:
    def loop(mib: int, out: Floats) -> Floats:
        rows = (mib << 20) // array[0].nbytes
        parts = torch.from_numpy(array).split(rows), torch.from_numpy(out).split(rows)
        for chunk, part in zip(*parts, strict=True):
            part.copy_(light(chunk.to(DEVICE)))
        return out

    def one(title: str, prepare: Callable[[], Floats]) -> None:
        ours = functools.partial(tailrace.map, light, array, framework="torch")
        entries = [Entry("tailrace.map", ours, prepare)] + [
            Entry(f"a loop over chunks of {mib} MiB", functools.partial(loop, mib), prepare)
            for mib in LOOP_CHUNK_MIB
        ]
        race(title, array.nbytes, entries, lambda found: equals(found, expected), rounds)

    def cleared() -> Floats:
        torch.from_numpy(in_use).zero_()
        return in_use

    expected, in_use = light(tensor_of(array)), np.empty_like(array)
    one("2x + 1, into new pages", lambda: np.empty_like(array))
    one("2x + 1, into an array in use", cleared)
