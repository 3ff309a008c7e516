"""Arrays that are packed once on the host, and then sent many times in fewer bytes."""

from typing import Any

import numpy as np

from tailrace import _native, _tree
from tailrace._array import host_like
from tailrace._errors import InvalidArgumentError
from tailrace._protocols import is_array, view_of
from tailrace._streams import Stream, handle_of
from tailrace._view import View, dense_strides

_KINDS = ("auto", "pinned", "pageable")


class Packed:
    """An array's bytes, compressed without loss: a source for `copy`, `to_device` and `to_host`.

    It never changes, so many threads may send it at once.

    It cannot be saved or pickled. A destination that is not dense, or that has another dtype, is
    filled through a temporary array.
    """

    __slots__ = ("__weakref__", "_kind", "_stored_bytes", "_view")
    __module__ = "tailrace"

    def __init__(self, source: View, kind: str) -> None:
        """These come from `pack`."""
        shape, dtype = source.shape, source.dtype
        stored, self._stored_bytes, self._kind = _native.pack(
            source.address, source.nbytes, dtype, kind
        )
        strides = dense_strides(shape, dtype.itemsize)
        self._view = PackedView(None, 0, shape, strides, dtype, False, storage=stored)

    @property
    def shape(self) -> tuple[int, ...]:
        return self._view.shape

    @property
    def dtype(self) -> np.dtype[Any] | str:
        """As an `Array`'s."""
        return self._view.dtype.numpy_or_name()

    @property
    def nbytes(self) -> int:
        """Of the array that was packed."""
        return self._view.nbytes

    @property
    def stored_bytes(self) -> int:
        """That it takes on the host, and that cross the link."""
        return self._stored_bytes

    @property
    def kind(self) -> str:
        return self._kind

    def __reduce__(self) -> tuple[Any, ...]:
        raise TypeError("a Packed cannot be pickled: its layout may change with any version")

    def __repr__(self) -> str:
        return (
            f"tailrace.Packed(shape={self.shape}, dtype={self._view.dtype}, "
            f"stored_bytes={self.stored_bytes}, kind={self.kind!r})"
        )


class PackedView(View):
    """It has no address, and can be copied only into a dense array of its own dtype."""

    __slots__ = ()


def is_source(thing: Any) -> bool:
    return is_array(thing) or isinstance(thing, Packed)


def view_of_source(source: Any, stream: int | None, name: str) -> View:
    return source._view if isinstance(source, Packed) else view_of(source, stream, name)


def pack(array: Any, *, kind: str = "auto", stream: Any = None) -> Any:
    """A `Packed` of the array; for a structure, the same structure of them.

    Only bfloat16, float16 and float32 shrink. The kind "auto" is "pinned" while the budget has
    room, and else "pageable".
    """
    if kind not in _KINDS:
        raise InvalidArgumentError(f"a Packed's kinds are {', '.join(_KINDS)}; not {kind!r}")
    handle = handle_of(stream)

    def pack_leaf(leaf: Any, path: str) -> Any:
        if isinstance(leaf, Packed) or not (leaf is array or is_array(leaf)):
            return leaf
        view = view_of(leaf, handle, path)
        dense = view if view.device is None and view.is_dense() else host_like(view)
        Stream.behind([view], handle).copy([] if dense is view else [(dense, view)])
        return Packed(dense, kind)

    return _tree.transform(array, "array", pack_leaf)
