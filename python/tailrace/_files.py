"""Arrays in .npy and safetensors files."""

import ast
import os
from collections.abc import Callable, Iterable, Mapping
from typing import Any, NamedTuple

import numpy as np

from tailrace import _dtypes, _native
from tailrace._array import allocate, view_of_array
from tailrace._dtypes import DType
from tailrace._frameworks import Maker, check_framework
from tailrace._protocols import view_of
from tailrace._streams import Stream, choose_device, handle_of
from tailrace._view import Shape, View

Path = str | bytes | os.PathLike[str] | os.PathLike[bytes]
Keys = Iterable[str] | Callable[[str], bool]

_FLOAT4 = "float4_e2m1fn"


class Stored(NamedTuple):
    """A tensor in a file."""

    number: int
    name: str
    type_name: str
    descr: str | None
    extents: Shape
    fortran: bool

    def shape_and_dtype(self) -> tuple[Shape, DType]:
        if self.descr is not None:
            layout = np.lib.format.descr_to_dtype(ast.literal_eval(self.descr))
            return self.extents + layout.shape, _dtypes.from_numpy(layout.base)
        if self.type_name == _FLOAT4 and self.extents and self.extents[-1] % 2 == 0:
            shape = (*self.extents[:-1], self.extents[-1] // 2)
            return shape, _dtypes.from_name(_dtypes.PACKED_FLOAT4)
        if self.type_name.startswith(("float4", "float6")):
            raise TypeError(f"{self.name!r} is packed {self.type_name}, which no array can hold")
        return self.extents, _dtypes.from_name(self.type_name)


def open_tensors(path: Path) -> tuple[object, bool, list[Stored]]:
    tensors, npy, listed = _native.tensors_open(os.fsencode(path))
    return tensors, npy, [Stored(number, *entry) for number, entry in enumerate(listed)]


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


def _host_copy(view: View, device: int, fortran: bool = False) -> View:
    return view_of_array(allocate(view.shape, view.dtype, "pageable", device, fortran))


def _read(tensors: object, targets: list[tuple[Stored, View]], stream: Stream) -> None:
    """A target that is not laid out as the file is gets its tensor by way of the host."""
    direct = [(t.number, view.address) for t, view in targets if view.is_dense(t.fortran)]
    _native.tensors_read(stream.device, stream.handle, tensors, direct)
    for tensor, view in targets:
        if not view.is_dense(tensor.fortran):
            dense = _host_copy(view, stream.device, tensor.fortran)
            _native.tensors_read(
                stream.device, stream.handle, tensors, [(tensor.number, dense.address)]
            )
            stream.copy([(view, dense)])


def _targets_in(
    out: Mapping[str, Any], stored: list[Stored], keys: Keys | None, stream: int | None, path: Path
) -> list[tuple[Stored, View]]:
    names = {name: f"out[{name!r}]" if name else "out" for name in out}
    if keys is None:
        views = {name: view_of(array, stream, names[name]) for name, array in out.items()}
        # Tied weights are saved under one of their names.
        filled = {views[tensor.name].layout for tensor in stored if tensor.name in views}
        _select(stored, [name for name, view in views.items() if view.layout not in filled], path)
        chosen = [tensor for tensor in stored if tensor.name in views]
    else:
        chosen = _select(stored, keys, path)
        if lacking := [tensor.name for tensor in chosen if tensor.name not in out]:
            raise KeyError(f"out has no tensor {lacking[0]!r}")
        views = {t.name: view_of(out[t.name], stream, names[t.name]) for t in chosen}

    for tensor in chosen:
        views[tensor.name].require_writable(names[tensor.name])
        views[tensor.name].require_like(*tensor.shape_and_dtype(), names[tensor.name], "the file's")
    return list({views[t.name].layout: (t, views[t.name]) for t in chosen}.values())


def load(
    path: Path,
    framework: str | None = None,
    *,
    keys: Keys | None = None,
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
    on_cpu = str(device) == "cpu"
    if kind is None:
        kind = "pageable" if on_cpu or framework == "numpy" else "device"
    elif on_cpu and kind in ("device", "pitched"):
        raise ValueError(f'the device "cpu" has no {kind} memory')

    tensors, npy, stored = open_tensors(path)
    try:
        if npy and keys is not None:
            raise ValueError(f"{os.fsdecode(path)} is a .npy file, whose one array has no key")
        if out is not None:
            if isinstance(out, Mapping) == npy:
                needed = "an array" if npy else "a dict"
                raise TypeError(f"out must be {needed} for {os.fsdecode(path)}")
            targets = _targets_in({"": out} if npy else out, stored, keys, handle, path)
            _read(tensors, targets, Stream.behind([view for _, view in targets], handle))
            return out

        maker = Maker(framework, kind, choose_device(None if on_cpu else device, handle), False)
        chosen = _select(stored, keys, path)
        targets = [(t, maker.empty(*t.shape_and_dtype(), t.fortran)) for t in chosen]
        _read(tensors, targets, Stream.behind([view for _, view in targets], handle, maker.device))
    finally:
        _native.tensors_close(tensors)
    loaded = {tensor.name: maker.finish(view) for tensor, view in targets}
    return loaded[""] if npy else loaded


def _describe(name: str, view: View) -> tuple[str, str, str | None, Shape, bool, int, int]:
    type_name, shape, descr = view.dtype.name, view.shape, None
    if view.dtype.layout is not None:
        if view.dtype.layout.isbuiltin == 2:
            raise TypeError(f"no file format has the dtype {view.dtype}")
        descr = repr(np.lib.format.dtype_to_descr(view.dtype.layout))
    elif type_name == _dtypes.PACKED_FLOAT4 and shape:
        type_name, shape = _FLOAT4, (*shape[:-1], 2 * shape[-1])
    return name, type_name, descr, shape, not view.is_dense(), view.nbytes, view.address


def check_suffix(path: Path, npy: bool) -> None:
    """Refuses to write a file whose name promises another format."""
    name = os.fsdecode(path)
    if npy and name.endswith(".safetensors"):
        raise ValueError(f"{name} would hold a dict of arrays, not one array")
    if not npy and name.endswith(".npy"):
        raise ValueError(f"{name} would hold one array, not a dict of them")
    if name.endswith((".npz", ".pt", ".pth")):
        raise ValueError(f"{name} is named for a format that is not written")


def save(
    path: Path, data: Any, *, metadata: Mapping[str, str] | None = None, stream: Any = None
) -> None:
    """Writes an array as a .npy file, or a dict of arrays as a safetensors file, from any memory.

    The file appears whole or not at all. Only safetensors has `metadata`.
    """
    npy = not isinstance(data, Mapping)
    check_suffix(path, npy)
    if npy and metadata:
        raise ValueError("a .npy file has no metadata")
    arrays = {"": data} if npy else data
    pairs = list((metadata or {}).items())
    for text in (*arrays, *(text for pair in pairs for text in pair)):
        if not isinstance(text, str):
            raise TypeError(f"names and metadata are strings, unlike {text!r}")

    handle = handle_of(stream)
    views = {
        name: view_of(array, handle, "data" if npy else f"data[{name!r}]")
        for name, array in arrays.items()
    }
    stream = Stream.behind(list(views.values()), handle)
    packed = {
        name: _host_copy(view, stream.device)
        for name, view in views.items()
        if not view.is_dense() and not (npy and view.is_dense(fortran=True))
    }
    stream.copy((view, views[name]) for name, view in packed.items())
    described = [_describe(name, view) for name, view in (views | packed).items()]
    _native.tensors_save(stream.device, stream.handle, os.fsencode(path), npy, described, pairs)
