"""The small tensors of a batch, which cross the link as one copy.

On the device each gets memory of its own. Views of one buffer would be cheaper, but would share a
version counter, keep each other alive, and all be written by `torch.save` of any one.

A small training step is bound by Python, so this code avoids calls for each tensor.
"""

import ctypes
import functools
import sys
from typing import Any, NamedTuple

import numpy as np

from tailrace._protocols import view_of
from tailrace._streams import Stream, has_gpu

_FIELD_BYTES = 256 << 10
_TOTAL_BYTES = 1 << 20
_ALIGNMENT = 16

_Memory = ctypes.c_char * _FIELD_BYTES  # one class for all sizes, as making a class is slow
_NO_ARRAYS = frozenset({str, bytes, int, float, bool, type(None)})

_Layout = list[tuple[Any, tuple[int, ...], tuple[int, ...], int]]  # dtype, shape, strides, offset


class Field(int):
    """Stands in a batch for the small tensor of this number."""

    __slots__ = ()


@functools.cache
def _copied_as() -> dict[Any, Any]:
    """For each dtype that may be a field, one in which PyTorch's fused copy keeps every bit."""
    torch = sys.modules["torch"]
    exact = "bool", "uint8", "int8", "int16", "int32", "int64", "float32", "float64"
    dtypes = {getattr(torch, name): getattr(torch, name) for name in exact}
    return dtypes | {torch.float16: torch.int16, torch.bfloat16: torch.int16}


class SmallFields:
    """A batch whose small tensors have been copied out, end to end. It uses no GPU, and pickles."""

    def __init__(self, batch: Any) -> None:
        self.data = bytearray()
        self.layout: _Layout = []
        self.is_whole = True  # the outline holds nothing else that might have to move
        self.outline = self._outline_of(batch, sys.modules["torch"].Tensor)

    def _outline_of(self, node: Any, tensor: type) -> Any:
        kind, take = type(node), self.take
        if kind is dict:
            return {
                key: take(item) if type(item) is tensor else self._outline_of(item, tensor)
                for key, item in node.items()
            }
        if kind is list or kind is tuple:
            return kind([self._outline_of(item, tensor) for item in node])
        if kind is tensor:
            return take(node)
        if kind not in _NO_ARRAYS:
            self.is_whole = False
        return node

    def take(self, tensor: Any) -> Any:
        """A `Field` if the tensor is small and no more than its bytes, and else the tensor."""
        data, dtype = self.data, tensor.dtype
        if (
            tensor.is_cpu
            and tensor.layout is sys.modules["torch"].strided
            and dtype in _copied_as()
            and not (tensor.requires_grad or tensor.is_nested or tensor.is_neg())
            and tensor.is_contiguous()
            and 0 < (size := tensor.nbytes) <= _FIELD_BYTES
            and (offset := len(data)) + size <= _TOTAL_BYTES
            and tensor.storage_offset() * dtype.itemsize + size <= tensor.untyped_storage().nbytes()
            and (address := tensor.data_ptr())
        ):
            data += memoryview(_Memory.from_address(address))[:size]
            if size % _ALIGNMENT:
                data += bytes(-size % _ALIGNMENT)
            self.layout.append((dtype, tuple(tensor.shape), tensor.stride(), offset))
            return Field(len(self.layout) - 1)
        self.is_whole = False
        return tensor


def filled(outline: Any, tensors: list[Any]) -> Any:
    """The batch of an outline that is whole."""
    kind = type(outline)
    if kind is Field:
        return tensors[outline]
    if kind is dict:
        return {
            key: tensors[item] if type(item) is Field else filled(item, tensors)
            for key, item in outline.items()
        }
    if kind is list or kind is tuple:
        return kind([filled(item, tensors) for item in outline])
    return outline


@functools.cache
def _side_stream(device: int) -> Any:
    """Its kernels go before those of the loop that are waiting for room on the GPU."""
    return sys.modules["torch"].cuda.Stream(device, priority=-1)


class _Group(NamedTuple):
    """Fields of one dtype, which one kernel copies."""

    numbers: list[int]
    sources: list[Any]
    copied_as: Any  # None for their own dtype


class _Buffer:
    """Device memory that the fields arrive in. It serves as long as batches have one layout."""

    def __init__(self, fields: SmallFields, device: Any) -> None:
        torch = sys.modules["torch"]
        memory = torch.empty(len(fields.data), dtype=torch.uint8, device=device)
        self.layout = fields.layout
        self.view = view_of(memory, None, "the small tensors")
        typed = {dtype: memory.view(dtype) for dtype in {field[0] for field in self.layout}}
        self._fields = [
            typed[dtype].as_strided(shape, strides, offset // dtype.itemsize)
            for dtype, shape, strides, offset in self.layout
        ]
        self._groups = [self._group_of(dtype) for dtype in typed]

    def _group_of(self, dtype: Any) -> _Group:
        numbers = [i for i, field in enumerate(self.layout) if field[0] is dtype]
        sources = [self._fields[i] for i in numbers]
        if (other := _copied_as()[dtype]) is dtype:
            return _Group(numbers, sources, None)
        return _Group(numbers, [source.view(other) for source in sources], other)

    def split(self) -> list[Any]:
        torch = sys.modules["torch"]
        tensors = list(map(torch.empty_like, self._fields))
        for numbers, sources, copied_as in self._groups:
            places = [
                tensors[i] if copied_as is None else tensors[i].view(copied_as) for i in numbers
            ]
            torch._foreach_copy_(places, sources)
        return tensors


class FieldUploader:
    """Use it on the thread that uses the tensors."""

    def __init__(self, device: int) -> None:
        self._device = device
        self._buffer: _Buffer | None = None

    def upload(self, fields: SmallFields) -> list[Any]:
        """The tensors are complete on return, as after `.to`, but no earlier kernel is awaited."""
        if not fields.layout:
            return []
        if not has_gpu():
            return self._upload_on(Stream(self._device, 0), fields, "cpu")
        cuda = sys.modules["torch"].cuda
        current = cuda.current_stream(self._device)
        if current.query():  # as in a loop that is bound by the host, which needs the shorter way
            return self._upload_on(Stream(self._device, current.cuda_stream), fields, self._device)
        side = _side_stream(self._device)
        with cuda.stream(side):
            tensors = self._upload_on(Stream(self._device, side.cuda_stream), fields, self._device)
        for tensor in tensors:
            tensor.record_stream(current)
        return tensors

    def _upload_on(self, stream: Stream, fields: SmallFields, device: Any) -> list[Any]:
        if self._buffer is None or self._buffer.layout != fields.layout:
            self._buffer = _Buffer(fields, device)
        source = view_of(np.frombuffer(fields.data, np.uint8), None, "the small tensors")
        try:
            # Without a GPU, PyTorch's copies are no part of the stream.
            stream.copy([(self._buffer.view, source)], wait=not has_gpu())
            return self._buffer.split()
        finally:
            stream.copy([])  # waits, so that the buffer is free for any stream
