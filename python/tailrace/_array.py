"""Memory that Tailrace has allocated, and how other libraries take it without a copy."""

import dataclasses
import functools
import math
import operator
import sys
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import numpy as np
import numpy.typing as npt

from tailrace import _native
from tailrace._dtypes import DType
from tailrace._errors import InvalidArgumentError
from tailrace._streams import DEFAULT, PER_THREAD, Stream, current_streams, handle_of, has_gpu
from tailrace._view import Shape, View, dense_strides

DL_CPU, DL_CUDA, DL_PINNED, DL_MANAGED = 1, 2, 3, 13

HOST_KINDS = ("auto", "pageable", "pinned", "write-combined")
GPU_KINDS = ("device", "pitched", "mapped", "managed")

_MAX_DIMENSIONS = 64
_MAX_BYTES = 1 << 56  # of a buffer


def check_kind(kind: str) -> str:
    if kind not in HOST_KINDS + GPU_KINDS:
        raise InvalidArgumentError(
            f"a kind is one of {', '.join(HOST_KINDS + GPU_KINDS)}; not {kind!r}"
        )
    return kind


@dataclasses.dataclass(slots=True)
class _Memory:
    owner: object
    kind: str
    device: int
    host: int  # the address for the CPU; 0 if there is none
    gpu: int  # the address that other libraries get for kernels; 0 if there is none
    streams: dict[int, object]  # those that may have work on it, each with its owner
    shared: bool = False  # whether it was handed out for kernels

    def all_streams(self) -> tuple[int, ...]:
        """The streams that may have work on it, the frameworks' current ones included."""
        if self.shared:
            self.streams.update(current_streams(self.device))
        return (*filter(None, self.streams), DEFAULT)

    def share_on(self, stream: int | None) -> None:
        """Makes `stream` wait for the work of the libraries that took the memory earlier."""
        if self.shared and stream is not None:
            for earlier in self.all_streams():
                Stream(self.device, stream).follow(Stream(self.device, earlier))
        self.streams.update({DEFAULT: None, **current_streams(self.device)})
        self.shared = True

    def __del__(self, exiting: Callable[[], bool] = sys.is_finalizing) -> None:
        """Notes the current streams, which may just have been given work on the memory."""
        if (self.shared or self.kind in ("pinned", "write-combined")) and not exiting():
            self.streams.update(current_streams(self.device))


class Array:
    """An array in memory that kernels can use. It has no arithmetic of its own.

    Pass it to `torch.from_dlpack`, `cupy.asarray` or `jax.dlpack.from_dlpack`, which keep it alive.
    `numpy.asarray` takes it too, if the CPU can reach it. Slices and transposes are views.

    DLPack does not get a view with negative strides, since PyTorch would end the process. JAX
    narrows 64-bit types unless `jax_enable_x64` is set.

    When it is dropped, its memory is reused only after the work of the default stream, and of the
    streams that were current in PyTorch and CuPy when they took it or that are current now. The
    same holds for a pinned array. If any other stream uses it, keep it until that stream is done:
    `Tensor.record_stream` works only on PyTorch's own memory.
    """

    __slots__ = ("__weakref__", "_dtype", "_memory", "_offset", "_shape", "_strides")
    __module__ = "tailrace"

    def __init__(
        self, memory: _Memory, offset: int, shape: Shape, strides: Shape, dtype: DType
    ) -> None:
        """Arrays come from `empty`, `to_device` and `load`."""
        self._memory = memory
        self._offset = offset
        self._shape = shape
        self._strides = strides
        self._dtype = dtype

    @property
    def shape(self) -> tuple[int, ...]:
        return self._shape

    @property
    def strides(self) -> tuple[int, ...]:
        """In bytes."""
        return self._strides

    @property
    def dtype(self) -> np.dtype[Any] | str:
        """NumPy's; or its name, such as "bfloat16" without ml_dtypes, where NumPy has none."""
        return self._dtype.numpy_or_name()

    @property
    def ndim(self) -> int:
        return len(self._shape)

    @property
    def size(self) -> int:
        return math.prod(self._shape)

    @property
    def nbytes(self) -> int:
        return self.size * self._dtype.itemsize

    @property
    def kind(self) -> str:
        return self._memory.kind

    @property
    def device(self) -> int:
        return self._memory.device

    @property
    def T(self) -> "Array":
        return self.transpose()

    def transpose(self, *axes: Any) -> "Array":
        return self._like(view_of_array(self).as_raw_numpy().transpose(*axes))

    def __getitem__(self, index: Any) -> "Array":
        parts = [
            part if part is None or part is ... or isinstance(part, slice) else _as_index(part)
            for part in (index if isinstance(index, tuple) else (index,))
        ]
        if ... not in parts:
            parts.append(...)  # so that NumPy gives a view, and reads no element
        return self._like(view_of_array(self).as_raw_numpy()[tuple(parts)])

    def _like(self, raw: npt.NDArray[np.void]) -> "Array":
        start = self._memory.host or self._memory.gpu
        offset = raw.ctypes.data - start if raw.size else self._offset
        return Array(self._memory, offset, raw.shape, raw.strides, self._dtype)

    def __len__(self) -> int:
        if not self._shape:
            raise TypeError("len() of an array with no dimensions")
        return self._shape[0]

    def __iter__(self) -> Iterator["Array"]:
        return map(self.__getitem__, range(len(self)))

    def __bool__(self) -> bool:
        raise TypeError("an Array has no truth: look at its values with tailrace.to_host")

    def __reduce__(self) -> tuple[Any, ...]:
        """By value, for `pickle` and `copy`."""
        raw = view_of_array(self._copied("pageable")).as_raw_numpy()
        return _restore, (raw, self._dtype, self.kind, self.device)

    def _copied(self, kind: str) -> "Array":
        return _new_from(view_of_array(self), kind, self.device)

    def __repr__(self) -> str:
        return (
            f"tailrace.Array(shape={self._shape}, dtype={self._dtype}, kind={self.kind!r}, "
            f"device={self.device})"
        )

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> npt.NDArray[Any]:
        if not self._memory.host:
            raise TypeError(f"the CPU cannot reach {self.kind} memory: use tailrace.to_host")
        if self._memory.shared:
            Stream.behind([view_of_array(self)], None).copy([])
        shared = view_of_array(self).as_raw_numpy().view(self._dtype.numpy())
        return shared.copy() if copy else shared

    @property
    def __cuda_array_interface__(self) -> dict[str, Any]:
        dtype = self.dtype
        if not self._memory.gpu or isinstance(dtype, str) or dtype.isbuiltin == 2:
            raise AttributeError(f"the CUDA array interface cannot describe {self!r}")
        stream = 1 if self._memory.shared else None
        self._memory.share_on(DEFAULT)
        return {
            "version": 3,
            "data": (self._memory.gpu + self._offset if self.size else 0, False),
            "shape": self._shape,
            "strides": None if view_of_array(self).is_dense() else self._strides,
            "typestr": dtype.str,
            "descr": dtype.descr,
            "stream": stream,
        }

    def __dlpack_device__(self) -> tuple[int, int]:
        return (DL_CUDA, self.device) if self._memory.gpu else (DL_CPU, 0)

    def __dlpack__(
        self,
        *,
        stream: int | None = None,
        max_version: tuple[int, int] | None = None,
        dl_device: tuple[int, int] | None = None,
        copy: bool | None = None,
    ) -> Any:
        self._dtype.dlpack()  # refuses a type that DLPack lacks, before any copy
        device = self.__dlpack_device__()
        moves = dl_device is not None and tuple(dl_device) != device
        if moves and (copy is False or dl_device != (DL_CPU, 0)):
            raise BufferError(f"the array is on DLPack's device {device}, not on {dl_device}")
        if moves or copy:
            kind = "device" if device[0] == DL_CUDA and not moves else "pageable"
            return self._copied(kind)._export(stream, max_version, copied=True)
        return self._export(stream, max_version, copied=False)

    def _export(self, stream: int | None, max_version: tuple[int, int] | None, copied: bool) -> Any:
        # DLPack allows negative strides, but PyTorch ends the process.
        if any(n > 1 and stride < 0 for n, stride in zip(self._shape, self._strides, strict=True)):
            raise BufferError("a view with negative strides is not handed out: copy it first")
        if self._memory.gpu:
            self._memory.share_on(None if stream == -1 else handle_of(stream) or DEFAULT)
        elif stream not in (None, -1):
            raise InvalidArgumentError("an array on the CPU takes no stream")
        return _native.dlpack_export(
            self,
            (self._memory.gpu or self._memory.host) + self._offset,
            self.__dlpack_device__(),
            self._dtype.dlpack(),
            self._shape,
            tuple(abs(stride) // self._dtype.itemsize for stride in self._strides),
            max_version is not None and max_version[0] >= 1,
            copied,
        )


def _new_from(source: View, kind: str, device: int) -> Array:
    made = allocate(source.shape, source.dtype, kind, device)
    Stream.behind([source], None, device).copy([(view_of_array(made), source)])
    return made


def _restore(raw: npt.NDArray[np.void], dtype: DType, kind: str, device: int) -> Array:
    return _new_from(View(raw, raw.ctypes.data, raw.shape, raw.strides, dtype), kind, device)


def _as_index(part: Any) -> int:
    if isinstance(part, bool) or not isinstance(part, int | np.integer):
        raise IndexError(f"only integers, slices, ... and None index an Array, not {part!r}")
    return operator.index(part)


def view_of_array(array: Array, fresh: bool = False) -> View:
    """A `fresh` array has just been allocated, so no stream has work on it."""
    memory = array._memory
    address = (memory.host or memory.gpu) + array._offset
    memory.streams[DEFAULT] = None  # whoever has the view may enqueue work
    device = memory.device if memory.gpu else None
    streams = memory.all_streams() if memory.gpu and not fresh else ()
    return View(array, address, array._shape, array._strides, array._dtype, True, device, streams)


def note_idle(fresh: Iterable[View]) -> None:
    """Of new arrays whose only copy is done. If nobody takes one, dropping it needs no event."""
    for view in fresh:
        view.owner._memory.streams.clear()


def note_enqueued(views: Iterable[View], stream: Stream) -> None:
    """Of arrays that a copy in the stream has yet to finish with: later users will follow it."""
    for view in views:
        if type(view.owner) is Array and view.device == stream.device:
            memory = view.owner._memory
            # A thread's own stream precedes the default one, which all threads can name.
            if stream.handle > PER_THREAD and memory.streams.get(stream.handle) is None:
                memory.streams[stream.handle] = stream.owner
            memory.shared = True


def spare_like(view: View, device: int | None) -> View:
    """A new dense array with the view's shape and dtype, on that GPU or else on the host."""
    if device is None:
        return host_like(view)
    return view_of_array(allocate(view.shape, view.dtype, "device", device), fresh=True)


def host_like(view: View, fortran: bool = False) -> View:
    """A new dense array in ordinary memory, with the view's shape and dtype."""
    empty = np.empty(view.nbytes, np.uint8)
    strides = dense_strides(view.shape, view.dtype.itemsize, fortran)
    return View(empty, empty.ctypes.data, view.shape, strides, view.dtype)


@functools.lru_cache(maxsize=256)
def _as_rows(shape: Shape, dtype: DType) -> tuple[int, int, Shape]:
    """The size of a row, the number of rows, and the strides if no row is padded."""
    if math.prod(max(extent, 1) for extent in shape) * dtype.itemsize > sys.maxsize:
        raise InvalidArgumentError(f"an array of {dtype} with the shape {shape} is too big")
    if len(shape) > _MAX_DIMENSIONS:
        raise InvalidArgumentError(
            f"{len(shape)} dimensions are past the limit of {_MAX_DIMENSIONS}"
        )
    if math.prod(shape) * dtype.itemsize > _MAX_BYTES:
        raise MemoryError(f"cannot allocate an array of {dtype} with the shape {shape}")
    row_bytes = math.prod(shape[-1:]) * dtype.itemsize if all(shape) else 0
    return row_bytes, math.prod(shape[:-1]), _strides(shape, dtype, row_bytes)


def _strides(shape: Shape, dtype: DType, pitch: int) -> Shape:
    return (*dense_strides(shape[:-1], pitch), dtype.itemsize) if shape else ()


def allocate(
    shape: Shape, dtype: DType, kind: str, device: int, fortran: bool = False, pooled: bool = True
) -> Array:
    """Memory that is not `pooled` goes back to the system as soon as it is dropped."""
    if fortran:
        return allocate(shape[::-1], dtype, kind, device, pooled=pooled).T
    row_bytes, rows, strides = _as_rows(shape, dtype)
    streams: dict[int, object] = {DEFAULT: None}
    owner, actual_kind, host, gpu, pitch = _native.allocate(
        device, kind, row_bytes, rows, streams, pooled
    )
    if not has_gpu():
        host, gpu = host or gpu, 0
    if pitch != row_bytes:
        strides = _strides(shape, dtype, pitch)
    memory = _Memory(owner, actual_kind, device, host, gpu if kind in GPU_KINDS else 0, streams)
    return Array(memory, 0, shape, strides, dtype)
