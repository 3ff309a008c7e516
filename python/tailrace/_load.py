"""`load`, and opening a file of tensors for the rest of the package.

    with open_tensors(path) as file:            # a TensorFile: .stored and .metadata
        part = file.stored[0].sliced(np.s_[:, 4:8])
        view = maker.empty(*part.shape_and_dtype())
        read_parts([(part, view)], stream)      # None for host memory, without CUDA

A `Stored` also says where it lies: `.source.path` and `.offset`. See `_stored.py`.
"""

import contextlib
import functools
import importlib.util
import os
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any

from tailrace import _dtypes
from tailrace._array import host_like
from tailrace._collector import collector_paused
from tailrace._dtypes import DType
from tailrace._errors import InvalidArgumentError, add_name
from tailrace._formats import open_any
from tailrace._frameworks import Maker, check_framework
from tailrace._new_arrays import read_new
from tailrace._overlap import require_agreement, sharing_memory
from tailrace._protocols import view_of
from tailrace._state import METADATA_KEY
from tailrace._state_load import StateLoader
from tailrace._stored import (
    Parts,
    Progress,
    Stored,
    Target,
    TensorFile,
    counted_bytes,
    read_parts,
)
from tailrace._streams import Stream, choose_device, handle_of, has_gpu, is_cpu
from tailrace._torch_file import TorchFiles
from tailrace._view import Shape, View

Path = str | bytes | os.PathLike[str] | os.PathLike[bytes]
Keys = Iterable[str] | Callable[[str], bool]
Renaming = Mapping[str, str] | Callable[[str], str]
Shown = bool | Callable[[int, int], object]

_FLOATS = ("float64", "float32", "float16", "bfloat16")
_FIRST_PID = os.getpid()


@contextlib.contextmanager
def open_tensors(path: Path) -> Iterator[TensorFile]:
    with contextlib.ExitStack() as closing:
        file = open_any(os.fsencode(path), closing)
        yield file.listed(closing) if isinstance(file, TorchFiles) else file


def _require_names(stored: list[Stored], wanted: Iterable[str], path: str) -> None:
    names = {tensor.name for tensor in stored}
    for key in wanted:
        if key not in names:
            raise KeyError(f"{path} has no tensor {key!r}")


def _select(stored: list[Stored], keys: Keys | None, path: str) -> list[Stored]:
    if keys is None:
        return stored
    if callable(keys):
        return [tensor for tensor in stored if keys(tensor.name)]
    if isinstance(keys, str):
        raise TypeError(f"keys is a list of names, such as [{keys!r}], or a function")
    wanted = dict.fromkeys(keys)
    _require_names(stored, wanted, path)
    return [tensor for tensor in stored if tensor.name in wanted]


def _slice(tensor: Stored, slices: Any, path: str) -> Stored:
    name = tensor.name
    index = slices(name, tensor.shape) if callable(slices) else slices.get(name)
    try:
        return tensor if index is None else tensor.sliced(index)
    except (IndexError, TypeError, ValueError) as error:
        add_name(error, f"{path}: tensor {name!r}" if name else path)
        raise


def _rename(stored: list[Stored], rename: Renaming, path: str) -> list[Stored]:
    renamed: dict[str, Stored] = {}
    for tensor in stored:
        name = rename(tensor.name) if callable(rename) else rename.get(tensor.name, tensor.name)
        if not isinstance(name, str):
            raise TypeError(f"rename gives {name!r} for {tensor.name!r}, and not a name")
        if (earlier := renamed.setdefault(name, tensor)) is not tensor:
            raise InvalidArgumentError(
                f"{path}: {earlier.name!r} and {tensor.name!r} would both be named {name!r}"
            )
    return [tensor._replace(name=name) for name, tensor in renamed.items()]


def _choose(
    file: TensorFile, path: str, keys: Keys | None, slices: Any, rename: Renaming | None, out: Any
) -> list[Stored]:
    """A tensor that a dict `out` does not name will not be read, so it is not sliced."""
    if file.npy and (keys is not None or rename is not None):
        raise InvalidArgumentError(f"{path} is a .npy file or the like, whose one array has no key")
    if not (slices is None or callable(slices) or isinstance(slices, Mapping)):
        if not file.npy:
            raise TypeError(f"slices must be a dict or a function for {path}")
        slices = {"": slices}
    for by_name in slices, rename:
        if isinstance(by_name, Mapping):
            _require_names(file.stored, by_name, path)
    stored = _select(file.stored, keys, path)
    named = stored if rename is None else _rename(stored, rename, path)
    if slices is None:
        return named
    return [
        renamed
        if isinstance(out, Mapping) and renamed.name not in out
        else _slice(tensor, slices, path)._replace(name=renamed.name)
        for tensor, renamed in zip(stored, named, strict=True)
    ]


def _float_type(dtype: Any) -> DType | None:
    cast = None if dtype is None else _dtypes.from_user(dtype)
    if cast and cast.name not in _FLOATS:
        raise InvalidArgumentError(f"dtype is one of {', '.join(_FLOATS)}; not {cast}")
    return cast


def _dtype_for(tensor: Stored, cast: DType | None) -> DType:
    stored = tensor.shape_and_dtype()[1]
    return cast if cast and stored.name in _FLOATS else stored


@contextlib.contextmanager
def _showing(shown: Shown, parts: Parts) -> Iterator[Progress]:
    if not shown:
        yield None
        return
    total, done = sum(counted_bytes(*part) for part in parts), 0
    if callable(shown):

        def report(count: int) -> None:
            nonlocal done
            done += count
            shown(done, total)

        yield report
    elif importlib.util.find_spec("tqdm"):
        tqdm = importlib.import_module("tqdm.auto").tqdm
        with tqdm(desc="Loading", total=total, unit="B", unit_scale=True) as bar:
            yield bar.update
    else:
        yield None


def _cuda_may_be_at_work() -> bool:
    """Whether a stream could be using pinned memory, judged without starting CUDA."""
    if os.getpid() != _FIRST_PID:
        return False
    if has_gpu.cache_info().currsize:
        return True
    if (cuda := sys.modules.get("torch.cuda")) and cuda.is_initialized():
        return True
    return any(name in sys.modules for name in ("cupy", "jax", "numba.cuda", "pycuda", "cuda.core"))


def _fill(file: TensorFile, targets: list[Target], handle: int | None, progress: Progress) -> None:
    """Tensors whose destinations share memory are compared on the host before they are written."""
    views = [view for _, view in targets]
    shared = sharing_memory(views)
    on_host = handle is None and all(view.device is None for view in views)
    stream = None if on_host and not _cuda_may_be_at_work() else Stream.behind(views, handle)
    pairs = {n: (views[n], host_like(views[n])) for both in shared for n in both}
    reads = [(t, pairs[n][1] if n in pairs else view) for n, (t, view) in enumerate(targets)]
    # The other tensors wait for the comparison, unless they come from a pipe.
    early = pairs if file.seekable else range(len(reads))
    read_parts([read for n, read in enumerate(reads) if n in early], stream, progress)
    for a, b in shared:
        names = f"out[{targets[a][0].name!r}] and out[{targets[b][0].name!r}]"
        require_agreement(pairs[a], pairs[b], names, stream.handle if stream else None)
    read_parts([read for n, read in enumerate(reads) if n not in early], stream, progress)
    for pair in pairs.values():
        (stream or Stream.behind(pair, None)).copy([pair])


def _targets_in(
    out: Mapping[str, Any],
    stored: list[Stored],
    every_one: bool,
    cast: DType | None,
    stream: int | None,
    path: str,
) -> list[Target]:
    """Either `every_one` of the tensors must have a place in `out`, or every place a tensor."""
    names = {name: f"out[{name!r}]" if name else "out" for name in out}
    if every_one:
        if lacking := [tensor.name for tensor in stored if tensor.name not in out]:
            raise KeyError(f"out has no tensor {lacking[0]!r}")
        views = {t.name: view_of(out[t.name], stream, names[t.name]) for t in stored}
    else:
        views = {name: view_of(array, stream, names[name]) for name, array in out.items()}
        # Tied weights are saved under one of their names.
        filled = {views[tensor.name].layout for tensor in stored if tensor.name in views}
        _require_names(stored, [name for name in views if views[name].layout not in filled], path)

    targets: dict[object, Target] = {}  # weights that are tied in the file too are read once
    for tensor in stored:
        if (view := views.get(tensor.name)) is not None:
            name = names[tensor.name]
            view.require_writable(name)
            view.require_like(tensor.shape, _dtype_for(tensor, cast), name, "the file's")
            targets[tensor[1:], view.layout] = tensor, view
    return list(targets.values())


def _read_new(
    maker: Maker, handle: int | None, shown: Shown, parts: Parts, seekable: bool = True
) -> list[Any]:
    def stream_for(views: list[View]) -> Stream | None:
        if maker.kind == "pageable" and handle is None:
            return None
        return Stream.behind(views, handle, maker.device)

    with _showing(shown, parts) as progress:
        return read_new(parts, maker, stream_for, seekable, progress)


def _read_tied(read: Callable[[Parts], list[Any]], parts: Parts) -> list[Any]:
    """Tensors that are the very same elements of a file become one array."""
    distinct = {part[0][1:]: part for part in parts}
    arrays = dict(zip(distinct, read(list(distinct.values())), strict=True))
    return [arrays[tensor[1:]] for tensor, _ in parts]


def _maker_for(framework: str | None, kind: str | None, device: Any, stream: int | None) -> Maker:
    on_cpu = is_cpu(device)
    if kind is None:
        kind = "pageable" if on_cpu or framework == "numpy" else "device"
    # Asking for the current device would start CUDA. JAX's arrays need it anyway.
    if kind == "pageable" and (on_cpu or device is None) and stream is None and framework != "jax":
        return Maker(framework, kind, 0, False)
    return Maker(framework, kind, choose_device(None if on_cpu else device, stream), False)


def load(
    path: Path,
    framework: str | None = None,
    *,
    keys: Keys | None = None,
    dtype: Any = None,
    slices: Mapping[str, Any] | Callable[[str, Shape], Any] | Any = None,
    rename: Renaming | None = None,
    device: Any = None,
    kind: str | None = None,
    out: Any = None,
    stream: Any = None,
    progress: Shown = False,
) -> Any:
    """The array of a .npy file; a dict of those of a safetensors or .npz file; or what a PyTorch
    file holds. `path` may also be a sharded checkpoint's index, or a model's folder.

    The arrays are in memory of `kind`, as for `empty`: "device", unless `device` is "cpu" or
    `framework` is "numpy". `keys` is the names to load, or a function that accepts them. `dtype`
    converts the floats. `slices` gives an index for a name, as a dict or as a function of the name
    and the shape. `rename`, a dict or a function, gives the names of the result. With `out`, an
    array or a dict such as a model's `state_dict()`, nothing is allocated: it is filled, and
    returned. `progress` is True for a tqdm bar, or a function of the bytes done and their total.

    `keys` and `slices` use the file's names, and `out` the renamed ones. Integers, masks and 8-bit
    floats are never converted. An index has integers, slices with any step, `...` and None, as in
    NumPy; for a .npy file, `slices` is just the index. Another thread may call `progress`, and an
    exception in it stops the load.

    Tensors that `out` does not name are not read. Its dtypes must be the file's, or `dtype`. Tied
    weights need be in the file under only one name; if it has two, they must be equal.

    A nested state comes back with its types and ties. Each array is of the framework that it had,
    unless `framework` is given, and one that was on the host is there again. With `keys` or
    `rename` the result is a flat dict of the tensors, and only so can it be read from a pipe. The
    top-level keys of `out` choose what is read. Below them, arrays are filled, other values are
    replaced, and what `out` lacks is added. An array that the file lacks, or has in another shape
    or dtype, is an error before anything changes. What cannot be changed, such as JAX's arrays and
    tuples, is replaced by a new one of its kind, so use the result. `save` says which types do not
    come back as they were.

    A PyTorch file keeps its nesting, strides and shared storage, as with `torch.load`. With another
    framework, or with `dtype`, `slices`, `keys`, `rename` or `out`, each tensor becomes a dense
    array, and only tensors with the very same elements stay shared. A tensor is then named by the
    keys that lead to it, such as "optimizer.state.0.exp_avg". Sparse and quantized tensors are then
    refused, and one inside anything but dicts, lists and tuples stays as it is, on the host.

    Each array has memory of its own. Besides them, a load takes at most 256 MiB of host memory,
    unless it must compare tied weights. From 2,000 tensors on, it pauses the garbage collector. A
    load into ordinary memory does not start CUDA, and so works in a forked child, unless it is
    given a stream, makes JAX's arrays or compares tied weights.
    """
    check_framework(framework)
    handle, cast, name = handle_of(stream), _float_type(dtype), os.fsdecode(path)
    if is_cpu(device) and kind in ("device", "pitched"):
        raise InvalidArgumentError(f'the device "cpu" has no {kind} memory')

    with contextlib.ExitStack() as closing:
        file = open_any(os.fsencode(path), closing)
        if isinstance(file, TorchFiles):
            as_saved = all(given is None for given in (keys, cast, slices, rename, out))
            if as_saved and framework == "torch" and kind in (None, "device", "pageable"):
                maker = _maker_for(framework, kind, device, handle)
                where = f"cuda:{maker.device}" if maker.kind == "device" and has_gpu() else "cpu"
                return file.load(where, functools.partial(_read_new, maker, handle, progress))
            file = file.listed(closing)
        closing.enter_context(collector_paused(len(file.stored) if file.seekable else 0))
        nested = METADATA_KEY in file.metadata and keys is None and rename is None
        stored = _choose(file, name, keys, slices, rename, None if nested else out)

        if nested:
            tensors = {tensor.name: (tensor, _dtype_for(tensor, cast)) for tensor in stored}

            def maker_for(library: str | None, on_host: bool) -> Maker:
                if on_host:
                    return _maker_for(library, "pageable", None, handle)
                return _maker_for(library, kind, device, handle)

            with _showing(progress, list(tensors.values())) as shown:
                fill = functools.partial(_fill, file, handle=handle, progress=shown)
                loader = StateLoader(name, tensors, handle, framework, shown, maker_for, fill)
                return loader.load(file.metadata[METADATA_KEY], out)

        if out is not None:
            if isinstance(out, Mapping) == file.npy:
                raise TypeError(f"out must be {'an array' if file.npy else 'a dict'} for {name}")
            places = {"": out} if file.npy else out
            targets = _targets_in(places, stored, keys is not None, cast, handle, name)
            with _showing(progress, [(t, view.dtype) for t, view in targets]) as shown:
                _fill(file, targets, handle, shown)
            return out

        parts = [(tensor, _dtype_for(tensor, cast)) for tensor in stored]
        maker = _maker_for(framework, kind, device, handle)
        read = functools.partial(_read_new, maker, handle, progress, seekable=file.seekable)
        arrays = _read_tied(read, parts) if file.nest else read(parts)
    loaded = dict(zip([tensor.name for tensor in stored], arrays, strict=True))
    if file.nest and keys is None and rename is None:
        return file.nest(loaded)
    return loaded[""] if file.npy else loaded
