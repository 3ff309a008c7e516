"""`load`, and opening a file of tensors for the rest of the package.

    with open_tensors(path) as file:            # a TensorFile: .stored and .metadata
        part = file.stored[0].sliced(np.s_[:, 4:8])
        view = maker.empty(*part.shape_and_dtype())
        read_parts([(part, view)], stream)      # None for host memory, without CUDA

A `Stored` also says where it lies: `.source.path` and `.offset`. See `_stored.py`.
"""

import contextlib
import os
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any

from tailrace import _dtypes, _native
from tailrace._array import host_like
from tailrace._dtypes import DType
from tailrace._errors import InvalidArgumentError, add_name
from tailrace._frameworks import Maker, check_framework
from tailrace._overlap import require_agreement, sharing_memory
from tailrace._protocols import view_of
from tailrace._stored import Source, Stored, Target, TensorFile, list_stored, read_parts
from tailrace._streams import Stream, choose_device, handle_of
from tailrace._view import Shape

Path = str | bytes | os.PathLike[str] | os.PathLike[bytes]
Keys = Iterable[str] | Callable[[str], bool]
Slices = Mapping[str, Any] | Callable[[str, Shape], Any]

_FLOATS = ("float64", "float32", "float16", "bfloat16")


@contextlib.contextmanager
def open_tensors(path: Path) -> Iterator[TensorFile]:
    handle, npy, seekable, files, listed, metadata = _native.tensors_open(os.fsencode(path))
    try:
        sources = [Source(file, os.fsdecode(name)) for file, name in files]
        yield TensorFile(handle, npy, seekable, list_stored(listed, sources), dict(metadata))
    finally:
        _native.tensors_close(handle)


def _slice(stored: list[Stored], slices: Slices | None, path: Path) -> list[Stored]:
    if slices is None:
        return stored
    if not callable(slices):
        _select(stored, slices, path)
    parts = []
    for tensor in stored:
        name = tensor.name
        index = slices(name, tensor.shape) if callable(slices) else slices.get(name)
        try:
            parts.append(tensor if index is None else tensor.sliced(index))
        except (IndexError, TypeError, ValueError) as error:
            add_name(error, f"{os.fsdecode(path)}: tensor {name!r}")
            raise
    return parts


def _cast(stored: DType, wanted: DType | None) -> DType:
    return wanted if wanted and stored.name in _FLOATS else stored


def _select(stored: list[Stored], keys: Keys | None, path: Path) -> list[Stored]:
    if keys is None:
        return stored
    if callable(keys):
        return [tensor for tensor in stored if keys(tensor.name)]
    if isinstance(keys, str):
        raise TypeError(f"keys is a list of names, such as [{keys!r}], or a function")
    wanted = dict.fromkeys(keys)
    names = {tensor.name for tensor in stored}
    for key in wanted:
        if key not in names:
            raise KeyError(f"{os.fsdecode(path)} has no tensor {key!r}")
    return [tensor for tensor in stored if tensor.name in wanted]


def _fill(file: TensorFile, targets: list[Target], stream: Stream) -> None:
    """Tensors whose destinations share memory are compared on the host before they are written."""
    shared = sharing_memory([view for _, view in targets])
    pairs = {n: (targets[n][1], host_like(targets[n][1])) for both in shared for n in both}
    reads = [(t, pairs[n][1] if n in pairs else view) for n, (t, view) in enumerate(targets)]
    # The other tensors wait for the comparison, unless they come from a pipe.
    early = pairs if file.seekable else range(len(reads))
    read_parts([read for n, read in enumerate(reads) if n in early], stream)
    for a, b in shared:
        names = f"out[{targets[a][0].name!r}] and out[{targets[b][0].name!r}]"
        require_agreement(pairs[a], pairs[b], names, stream.handle)
    read_parts([read for n, read in enumerate(reads) if n not in early], stream)
    for pair in pairs.values():
        stream.copy([pair])


def _new_target(tensor: Stored, maker: Maker, cast: DType | None, path: Path) -> Target:
    shape, dtype = tensor.shape_and_dtype()
    dtype = _cast(dtype, cast)
    try:
        return tensor, maker.empty(shape, dtype, tensor.fortran)
    except (TypeError, ValueError, MemoryError) as error:
        add_name(error, f"tensor {tensor.name!r}" if tensor.name else os.fsdecode(path))
        raise


def _targets_in(
    out: Mapping[str, Any], stored: list[Stored], keys: Keys | None, stream: int | None, path: Path
) -> list[Target]:
    names = {name: f"out[{name!r}]" if name else "out" for name in out}
    if keys is None:
        views = {name: view_of(array, stream, names[name]) for name, array in out.items()}
        # Tied weights are saved under one of their names.
        filled = {views[tensor.name].layout for tensor in stored if tensor.name in views}
        _select(stored, [name for name, view in views.items() if view.layout not in filled], path)
        selected = [tensor for tensor in stored if tensor.name in views]
    else:
        selected = _select(stored, keys, path)
        if lacking := [tensor.name for tensor in selected if tensor.name not in out]:
            raise KeyError(f"out has no tensor {lacking[0]!r}")
        views = {t.name: view_of(out[t.name], stream, names[t.name]) for t in selected}

    for tensor in selected:
        views[tensor.name].require_writable(names[tensor.name])
        views[tensor.name].require_like(*tensor.shape_and_dtype(), names[tensor.name], "the file's")
    return [(tensor, views[tensor.name]) for tensor in selected]


def load(
    path: Path,
    framework: str | None = None,
    *,
    keys: Keys | None = None,
    dtype: Any = None,
    slices: Slices | None = None,
    device: Any = None,
    kind: str | None = None,
    out: Any = None,
    stream: Any = None,
) -> Any:
    """The array of a .npy file; or a dict of those of a safetensors file, its index or its folder.

    They are in memory of `kind`, as for `empty`: "device", unless `device` is "cpu" or `framework`
    is "numpy". Each has memory of its own. `keys` is the names to load, or a function that accepts
    them. With `out`, an array or a dict such as a model's `state_dict()`, nothing is allocated: it
    is filled, and returned.
    """
    check_framework(framework)
    handle = handle_of(stream)
    cast = None if dtype is None else _dtypes.from_user(dtype)
    on_cpu = str(device) == "cpu"
    if kind is None:
        kind = "pageable" if on_cpu or framework == "numpy" else "device"
    elif on_cpu and kind in ("device", "pitched"):
        raise InvalidArgumentError(f'the device "cpu" has no {kind} memory')

    with open_tensors(path) as file:
        npy, stored = file.npy, _slice(file.stored, slices, path)
        if npy and keys is not None:
            raise InvalidArgumentError(
                f"{os.fsdecode(path)} is a .npy file, whose one array has no key"
            )
        if out is not None:
            if isinstance(out, Mapping) == npy:
                needed = "an array" if npy else "a dict"
                raise TypeError(f"out must be {needed} for {os.fsdecode(path)}")
            targets = _targets_in({"": out} if npy else out, stored, keys, handle, path)
            _fill(file, targets, Stream.behind([view for _, view in targets], handle))
            return out

        plain = kind == "pageable" and handle is None and (on_cpu or device is None)
        number = 0 if plain else choose_device(None if on_cpu else device, handle)
        maker = Maker(framework, kind, number, False)
        targets = [_new_target(t, maker, cast, path) for t in _select(stored, keys, path)]
        views = [view for _, view in targets]
        read_parts(targets, None if plain else Stream.behind(views, handle, maker.device))
    loaded = {tensor.name: maker.finish(view) for tensor, view in targets}
    return loaded[""] if npy else loaded
