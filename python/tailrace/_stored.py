"""Tensors that lie in open files, and reading any part of them into any array."""

import ast
import contextlib
import math
import operator
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

import numpy as np

from tailrace import _dtypes, _native
from tailrace._dtypes import DType
from tailrace._errors import UnsupportedTypeError
from tailrace._streams import Stream
from tailrace._view import Shape, View, dense_strides

_NO_DEVICE = -1


class Source(NamedTuple):
    """An open file."""

    handle: object  # for `_native`; it is valid only while the tensors' file is open
    path: str
    # A compressed member of an archive has no handle. This makes one that serves a single read.
    inflated: Callable[[], contextlib.AbstractContextManager[object]] | None = None


class Stored(NamedTuple):
    """A tensor in a file, or a slice of one."""

    name: str
    shape: Shape
    dtype: DType  # its itemsize is 0 if no array can hold it
    fortran: bool
    source: Source
    offset: int  # in the source, of the element whose indices are all 0
    swap_unit: int = 0  # the bytes of a word, if the file is big-endian
    strides: Shape | None = None  # in bytes; None if it is dense

    def shape_and_dtype(self) -> tuple[Shape, DType]:
        """Of an array that holds it."""
        if self.dtype.itemsize == 0 and self.dtype.layout is None:
            raise UnsupportedTypeError(
                f"{self.source.path}: {self.name!r} is {self.dtype}, which no array can hold"
            )
        return self.shape, self.dtype

    def strides_in_file(self) -> Shape:
        return self.strides or dense_strides(self.shape, self.dtype.itemsize, self.fortran)

    def sliced(self, index: Any) -> "Stored":
        """The part that NumPy would choose by integers, slices, `...` and None."""
        axes = list(zip(self.shape_and_dtype()[0], self.strides_in_file(), strict=True))
        offset, axis = self.offset, 0
        shape, strides = [], []
        for item in _for_each_axis(index, len(axes)):
            if item is None:
                shape.append(1)
                strides.append(0)
                continue
            extent, stride = axes[axis]
            if isinstance(item, slice):
                chosen = range(extent)[item]
                shape.append(len(chosen))
                strides.append(stride * chosen.step if len(chosen) > 1 else stride)
                offset += stride * chosen.start if chosen else 0
            elif -extent <= item < extent:
                offset += stride * (item % extent)
            else:
                raise IndexError(
                    f"index {item} is out of bounds for axis {axis} with size {extent}"
                )
            axis += 1
        return self._replace(shape=tuple(shape), offset=offset, strides=tuple(strides))


def _for_each_axis(index: Any, dimensions: int) -> list[int | slice | None]:
    """Checks an index, and puts whole slices in place of the axes that it leaves out."""
    items = []
    for item in index if isinstance(index, tuple) else (index,):
        if isinstance(item, int | np.integer) and not isinstance(item, bool):
            item = operator.index(item)
        elif not (item is None or item is ... or isinstance(item, slice)):
            raise IndexError(f"only integers, slices, ... and None index a file, not {item!r}")
        items.append(item)
    if items.count(...) > 1:
        raise IndexError("an index can only have a single ellipsis ('...')")
    given = len(items) - items.count(None) - items.count(...)
    if given > dimensions:
        raise IndexError(f"too many indices: {given} for {dimensions} dimensions")
    at = items.index(...) if ... in items else len(items)
    items[at : at + 1] = [slice(None)] * (dimensions - given)
    return items


def list_stored(listed: "Iterable[_native.Listed]", sources: list[Source]) -> list[Stored]:
    """From the library's description of a header."""
    stored = []
    make = tuple.__new__  # Stored's own constructor takes three times as long
    for name, type_name, descr, shape, fortran, source, offset, swap_unit in listed:
        if descr is not None:
            layout = np.lib.format.descr_to_dtype(ast.literal_eval(descr))
            shape, dtype = shape + layout.shape, _dtypes.from_numpy(layout.base)
        elif not type_name.startswith(("float4_", "float6_")):
            dtype = _dtypes.from_name(type_name)
        elif type_name == _dtypes.FLOAT4 and shape and shape[-1] % 2 == 0:
            shape, dtype = (*shape[:-1], shape[-1] // 2), _dtypes.from_name(_dtypes.FLOAT4_PAIR)
        else:
            dtype = DType(type_name, 0)
        fields = name, shape, dtype, fortran, sources[source], offset, swap_unit, None
        stored.append(make(Stored, fields))
    return stored


class TensorFile(NamedTuple):
    """An open file of tensors, or all shards of a checkpoint."""

    handle: object
    npy: bool  # it has one array, whose name is ""
    seekable: bool  # otherwise each read must come later in the file than the one before
    stored: list[Stored]  # in the order of the files
    metadata: dict[str, str]
    nest: Callable[[dict[str, Any]], Any] | None = None  # puts all arrays in their places


Target = tuple[Stored, View]  # a tensor or a slice, and where it goes
Parts = list[tuple[Stored, DType]]  # each with the dtype that it is to have


Progress = Callable[[int], object] | None  # gets the number of bytes since its last call
Read = tuple[int, Source, "_native.FileArray"]  # the bytes that it counts for, and what it reads


def counted_bytes(part: Stored, dtype: DType) -> int:
    """Progress counts the bytes of the narrower type."""
    return math.prod(part.shape) * min(part.dtype.itemsize, dtype.itemsize)


def describe(part: Stored, address: int, dtype: DType, strides: Shape | None = None) -> Read:
    """With no `strides`, the destination is dense and in the part's order."""
    _, shape, stored, fortran, source, offset, swap_unit, in_file = part
    if strides is None and in_file is None and dtype is stored:
        size = math.prod(shape) * stored.itemsize
        return size, source, (source.handle, offset, address, size, swap_unit)
    return (
        counted_bytes(part, dtype),
        source,
        (
            source.handle,
            offset,
            address,
            stored.itemsize,
            swap_unit,
            dtype.name,
            stored.name,
            shape,
            strides or dense_strides(shape, dtype.itemsize, fortran),
            part.strides_in_file(),
        ),
    )


def read_described(reads: list[Read], stream: Stream | None, progress: Progress) -> None:
    device, handle = (stream.device, stream.handle) if stream else (_NO_DEVICE, 0)
    plain = [array for _, source, array in reads if not source.inflated]
    _native.arrays_read(device, handle, plain, progress)
    for _, source, array in reads if len(plain) < len(reads) else ():
        if source.inflated:
            with source.inflated() as pipe:
                _native.arrays_read(device, handle, [(pipe, *array[1:])], progress)


def read_parts(targets: Iterable[Target], stream: Stream | None, progress: Progress = None) -> None:
    """Fills the views as one job, which is complete on return. Any thread may call this.

    A view has its part's shape, and any strides. If its dtype differs, the elements are converted.
    With no stream, all views are host memory that no stream is using, and CUDA is not started.
    """
    reads = [describe(part, view.address, view.dtype, view.strides) for part, view in targets]
    read_described(reads, stream, progress)
