"""Saving arrays to files."""

import os
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from tailrace import _dtypes, _native
from tailrace._array import host_like
from tailrace._errors import InvalidArgumentError, UnsupportedTypeError
from tailrace._load import Path
from tailrace._protocols import view_of, views_of
from tailrace._saving import wait_for_saves_to
from tailrace._state import METADATA_KEY, is_container, is_flat
from tailrace._state_describe import describe_state
from tailrace._streams import Stream, handle_of
from tailrace._view import View


def describe(name: str, view: View, fortran: bool | None = None) -> "_native.Tensor":
    """Unless the order is given, a view that is not dense in C order is in Fortran's."""
    type_name, shape, descr = view.dtype.name, view.shape, None
    if view.dtype.layout is not None:
        if view.dtype.layout.isbuiltin == 2:
            what = repr(name) if name else "the array"
            raise UnsupportedTypeError(f"{what}: no file format has the dtype {view.dtype}")
        descr = repr(np.lib.format.dtype_to_descr(view.dtype.layout))
    elif type_name == _dtypes.FLOAT4_PAIR and shape:
        type_name, shape = _dtypes.FLOAT4, (*shape[:-1], 2 * shape[-1])
    fortran = not view.is_dense() if fortran is None else fortran
    return name, type_name, descr, shape, fortran, view.nbytes, view.address


def check_name(path: Path, npy: bool, other_formats: tuple[str, ...] = ()) -> None:
    """Refuses to write a file whose name promises another format."""
    if not isinstance(path, str | bytes | os.PathLike):
        raise TypeError(f"the first argument is the file's path, not a {type(path).__name__}")
    name = os.fsdecode(path)
    lower = name.lower()
    if npy and lower.endswith(".safetensors"):
        raise InvalidArgumentError(f"{name} would hold a dict of arrays, not one array")
    if not npy and lower.endswith(".npy"):
        raise InvalidArgumentError(f"{name} would hold one array, not a dict of them")
    if lower.endswith((".npz", ".pt", ".pth", *other_formats)):
        raise InvalidArgumentError(
            f"{name} is named for a format that is not written: "
            f"end the name in {'.npy' if npy else '.safetensors'}"
        )


class Contents(NamedTuple):
    """What a safetensors file is to hold."""

    views: dict[str, View]
    metadata: list[tuple[str, str]]

    @staticmethod
    def of(data: Any, metadata: Mapping[str, str] | None, stream: int | None) -> "Contents":
        pairs = list((metadata or {}).items())
        for text in (text for pair in pairs for text in pair):
            if not isinstance(text, str):
                raise TypeError(f"names and metadata are strings, unlike {text!r}")
        if is_flat(data):
            flat = views_of(list(data.values()), stream, lambda: [f"data[{n!r}]" for n in data])
            return Contents(dict(zip(data, flat, strict=True)), pairs)
        if METADATA_KEY in (metadata or {}):
            raise InvalidArgumentError(f"the metadata {METADATA_KEY!r} is Tailrace's own")
        views, description = describe_state(data, stream)
        return Contents(views, [*pairs, (METADATA_KEY, description)])


def save(
    path: Path,
    data: Any,
    *,
    metadata: Mapping[str, str] | None = None,
    stream: Any = None,
    durable: bool = False,
) -> None:
    """Writes an array as a .npy file, or a dict as a safetensors file, from any memory.

    The dict may be a nested state, such as a model's with its optimizer's. The file appears whole
    or not at all. With `durable`, it is on the disk when this returns. Only safetensors has
    `metadata`.

    A dict of arrays with strings as keys becomes an ordinary safetensors file. There, `bytes` and
    NumPy's scalars count as arrays, and ties and `_metadata` are not kept. Any other dict, a list
    or a tuple is a nested state, whose tied arrays are stored once; docs/formats.md lists what it
    may hold. Anything else in it raises TypeError, with its path, before anything is written.

    `load` gives a nested state back with its types, except that no class is stored:
    - A named tuple, such as a state of optax, has its class if the program that loads it has
      already imported that, or passes one in `out`. Otherwise it is a tuple.
    - A defaultdict stays one if its factory is a built-in type such as list, or else is a dict.
    - Any other mapping is a dict, and any other subclass of a container, a string or a number is
      that type, without its attributes: `torch.__version__` is a str, and an IntEnum an int.
    - A NumPy scalar in a key or a set is the equal Python number.
    """
    # To NumPy a list is an array, so one that is to be a .npy file gets the error of an array.
    npy = not isinstance(data, Mapping) and (
        not is_container(data) or os.fsdecode(path).lower().endswith(".npy")
    )
    check_name(path, npy)
    if npy and metadata:
        raise InvalidArgumentError("a .npy file has no metadata")
    handle = handle_of(stream)
    if npy:
        views, pairs = Contents({"": view_of(data, handle, "data")}, [])
    else:
        views, pairs = Contents.of(data, metadata, handle)
    stream = Stream.behind(list(views.values()), handle)
    dense = {
        name: host_like(view)
        for name, view in views.items()
        if not view.is_dense() and not (npy and view.is_dense(fortran=True))
    }
    stream.copy((view, views[name]) for name, view in dense.items())
    described = [describe(name, view) for name, view in (views | dense).items()]
    wait_for_saves_to(path)
    _native.tensors_save(
        stream.device, stream.handle, os.fsencode(path), npy, described, pairs, durable
    )
