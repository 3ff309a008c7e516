"""Copies of rows that are chosen by indices."""

import math
from typing import Any

import numpy as np

from tailrace import _native
from tailrace._array import spare_like
from tailrace._errors import InvalidArgumentError
from tailrace._protocols import is_array, view_of
from tailrace._streams import Stream, handle_of
from tailrace._transfer import can_be_enqueued, keep_until_done, release_finished
from tailrace._view import View

_INDEX_TYPES = ("int32", "int64")


def _rows_of(array: Any, stream: int | None, name: str) -> View:
    view = view_of(array, stream, name)
    if not view.shape:
        raise InvalidArgumentError(f"{name} has no dimensions, and so no rows")
    overtakes = view.shape[0] > 1 and view.strides[0] < _width(view)
    if view.nbytes and (overtakes or not view.rows(0, 1).is_dense()):
        raise InvalidArgumentError(
            f"{name} has the shape {view.shape} and strides {view.strides}, but each row must be "
            "dense, in C order, and lie after the one before it"
        )
    return view


def _width(view: View) -> int:
    return math.prod(view.shape[1:]) * view.dtype.itemsize


def _as_int64(indices: Any, name: str) -> Any:
    """Of a sequence, or of an array on the host."""
    found = np.asarray(indices)
    if found.size and found.dtype.kind != "i":
        # NumPy reads a list with a very large integer as floats or as objects.
        values = found.ravel().tolist() if is_array(indices) or found.ndim != 1 else indices
        for value in values:
            if isinstance(value, bool) or not isinstance(value, int | np.integer):
                raise TypeError(f"{name} holds {value!r}, which is no integer")
            if not -(1 << 63) <= value < 1 << 63:
                raise IndexError(f"{name}: index {value} is out of range for any array")
    return found.astype(np.int64)


def _indices_of(indices: Any, stream: int | None, name: str) -> View | None:
    if indices is None:
        return None
    view = view_of(indices if is_array(indices) else _as_int64(indices, name), stream, name)
    if len(view.shape) != 1:
        raise InvalidArgumentError(f"{name} has the shape {view.shape}, but needs one dimension")
    if view.dtype.name not in _INDEX_TYPES:
        if view.device is not None:
            raise TypeError(f"{name} has the dtype {view.dtype}: on a GPU it is int32 or int64")
        view = view_of(_as_int64(view.as_raw_numpy().view(view.dtype.numpy()), name), None, name)
    if view.is_dense() and view.address % view.dtype.itemsize == 0:
        return view
    dense = spare_like(view, view.device)
    Stream.behind([view], stream).copy([(dense, view)])
    return dense


def _end(array: View, indices: View | None) -> "_native.RowsEnd":
    rows = array.shape[0]
    pitch = array.strides[0] if rows > 1 and array.nbytes else 0
    if indices is None:
        return array.address, rows, pitch, 0, 0
    return array.address, rows, pitch, indices.address, indices.dtype.itemsize


def copy_rows(
    dst: Any,
    src: Any,
    dst_rows: Any = None,
    src_rows: Any = None,
    non_blocking: bool = False,
    *,
    stream: Any = None,
) -> None:
    """Does `dst[dst_rows] = src[src_rows]`, wherever the arrays and the indices are.

    A row is an index of the first axis, and None stands for all of them. A negative index counts
    from the end, and one out of range raises IndexError. `non_blocking` is as for `copy`; a bad
    index on the GPU is then skipped, and the next copy that blocks raises its error.

    Both arrays have one dtype and one shape of row. Each row is dense and in C order, but there may
    be gaps between rows. Indices are a list, a range or an array of one dimension; on a GPU they
    are int32 or int64. If several rows go to one place, one of them arrives whole. `dst` may be
    `src`: the rows then pass through temporary memory, and the call blocks until they have been
    read.
    """
    release_finished()
    handle = handle_of(stream)
    to, source = _rows_of(dst, handle, "dst"), _rows_of(src, handle, "src")
    to_indices = _indices_of(dst_rows, handle, "dst_rows")
    indices = _indices_of(src_rows, handle, "src_rows")
    to.require_writable("dst")
    count = (indices or source).shape[0]
    chosen = View(None, 0, ((to_indices or to).shape[0], *to.shape[1:]), to.strides, to.dtype)
    chosen.require_like(
        (count, *source.shape[1:]),
        source.dtype,
        "dst[dst_rows]" if to_indices else "dst",
        "src[src_rows]" if indices else "src",
    )

    views = [view for view in (to, source, to_indices, indices) if view]
    device, on, _ = ordered = Stream.behind(views, handle)
    width = _width(source)
    non_blocking = non_blocking and can_be_enqueued([(to, source)], ordered)
    if _native.overlapping([to, source]):
        spare = spare_like(chosen, source.device)
        _native.copy_rows(device, on, width, count, _end(spare, None), _end(source, indices), False)
        source, indices = spare, None
        views.append(spare)
    _native.copy_rows(
        device, on, width, count, _end(to, to_indices), _end(source, indices), non_blocking
    )
    if non_blocking:
        keep_until_done(ordered, stream, views)
