"""Saving arrays to files."""

import os
from collections.abc import Mapping
from typing import Any

import numpy as np

from tailrace import _dtypes, _native
from tailrace._array import host_like
from tailrace._errors import InvalidArgumentError, UnsupportedTypeError
from tailrace._load import Path
from tailrace._protocols import view_of
from tailrace._streams import Stream, handle_of
from tailrace._view import View


def describe(name: str, view: View) -> "_native.Tensor":
    type_name, shape, descr = view.dtype.name, view.shape, None
    if view.dtype.layout is not None:
        if view.dtype.layout.isbuiltin == 2:
            what = repr(name) if name else "the array"
            raise UnsupportedTypeError(f"{what}: no file format has the dtype {view.dtype}")
        descr = repr(np.lib.format.dtype_to_descr(view.dtype.layout))
    elif type_name == _dtypes.FLOAT4_PAIR and shape:
        type_name, shape = _dtypes.FLOAT4, (*shape[:-1], 2 * shape[-1])
    return name, type_name, descr, shape, not view.is_dense(), view.nbytes, view.address


def check_suffix(path: Path, npy: bool) -> None:
    """Refuses to write a file whose name promises another format."""
    name = os.fsdecode(path)
    lower = name.lower()
    if npy and lower.endswith(".safetensors"):
        raise InvalidArgumentError(f"{name} would hold a dict of arrays, not one array")
    if not npy and lower.endswith(".npy"):
        raise InvalidArgumentError(f"{name} would hold one array, not a dict of them")
    if lower.endswith((".npz", ".pt", ".pth")):
        raise InvalidArgumentError(f"{name} is named for a format that is not written")


def save(
    path: Path,
    data: Any,
    *,
    metadata: Mapping[str, str] | None = None,
    stream: Any = None,
    durable: bool = False,
) -> None:
    """Writes an array as a .npy file, or a dict of arrays as a safetensors file, from any memory.

    The file appears whole or not at all. With `durable`, it is on the disk when this returns.
    Only safetensors has `metadata`.
    """
    npy = not isinstance(data, Mapping)
    check_suffix(path, npy)
    if npy and metadata:
        raise InvalidArgumentError("a .npy file has no metadata")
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
    dense = {
        name: host_like(view)
        for name, view in views.items()
        if not view.is_dense() and not (npy and view.is_dense(fortran=True))
    }
    stream.copy((view, views[name]) for name, view in dense.items())
    described = [describe(name, view) for name, view in (views | dense).items()]
    _native.tensors_save(
        stream.device, stream.handle, os.fsencode(path), npy, described, pairs, durable
    )
