"""A record of a distributed checkpoint: what `torch.save` writes for one tensor.

It is a zip archive whose largest member is the tensor's storage, as it lies in memory. PyTorch
writes and reads all of the rest.
"""

# mypy: disable-error-code="import-not-found"

import functools
import io
import os
import struct
import sys
import zipfile
from typing import Any, NamedTuple

import torch

from tailrace import _dtypes
from tailrace._stored import Source, Stored
from tailrace._view import Shape

_LOCAL_HEADER = struct.Struct("<26xHH")  # with the lengths of the two fields that follow it


class _AroundHole(io.RawIOBase):
    """Collects what is written before and after the bytes that are skipped."""

    def __init__(self) -> None:
        self.before, self.after, self.hole = bytearray(), bytearray(), 0

    def write(self, data: Any) -> int:
        (self.after if self.hole else self.before).extend(data)
        return len(data)

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        if whence != os.SEEK_CUR or self.after:
            raise io.UnsupportedOperation("a record has one hole")
        self.hole += offset
        return len(self.before) + self.hole


@functools.lru_cache(maxsize=1024)
def frame(shape: Shape, dtype: Any) -> tuple[bytes, bytes]:
    """What stands before and after the elements of a dense tensor that is not empty."""
    untouched, record = torch.empty(shape, dtype=dtype, device="cpu"), _AroundHole()
    with torch.serialization.skip_data():
        torch.save(untouched, record)
    if record.hole != untouched.nbytes:
        raise RuntimeError(f"PyTorch {torch.__version__} lays a tensor out in an unknown way")
    return bytes(record.before), bytes(record.after)


class _Window(io.RawIOBase):
    """A range of an open file, as a file."""

    def __init__(self, descriptor: int, start: int, size: int) -> None:
        self._descriptor, self._start, self._size, self._at = descriptor, start, size, 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        self._at = max(0, offset + (0, self._at, self._size)[whence])
        return self._at

    def readinto(self, buffer: Any) -> int:
        room = memoryview(buffer).cast("B")[: max(0, self._size - self._at)]
        count = os.preadv(self._descriptor, [room], self._start + self._at)
        self._at += count
        return count


class _Layout(NamedTuple):
    before: bytes  # the record up to its storage, which says all that there is to know of it
    tensor: Stored  # with its offset in the record


class RecordFinder:
    """Finds the elements of the records in one file."""

    def __init__(self, descriptor: int, source: Source) -> None:
        self._descriptor, self._source = descriptor, source
        self._known: dict[int, list[_Layout]] = {}  # by the record's size

    def find(self, name: str, offset: int, size: int) -> Stored | None:
        """None for a record that only PyTorch can read, or can say what is wrong with."""
        known = self._known.setdefault(size, [])
        for layout in known:
            if os.pread(self._descriptor, len(layout.before), offset) == layout.before:
                return layout.tensor._replace(name=name, offset=offset + layout.tensor.offset)
        try:
            parsed = self._parse(_Window(self._descriptor, offset, size), size)
        except Exception:
            return None
        if parsed:
            known.append(parsed)
        return parsed and parsed.tensor._replace(name=name, offset=offset + parsed.tensor.offset)

    def _parse(self, record: Any, size: int) -> _Layout | None:
        with zipfile.ZipFile(record) as archive:
            members = {info.filename.partition("/")[2]: info for info in archive.infolist()}
            order = archive.read(members["byteorder"]) if "byteorder" in members else b"little"
        [storage] = [info for name, info in members.items() if name.startswith("data/")]
        record.seek(0)
        tensor = torch.load(record, map_location="meta", weights_only=True)
        record.seek(storage.header_offset)
        fields = sum(_LOCAL_HEADER.unpack(record.read(_LOCAL_HEADER.size)))
        start = storage.header_offset + _LOCAL_HEADER.size + fields

        dtype = _dtypes.from_torch(tensor.dtype)
        steps = tensor.stride()
        last = sum((extent - 1) * step for extent, step in zip(tensor.shape, steps, strict=True))
        end = (tensor.storage_offset() + last + 1) * dtype.itemsize
        if (
            type(tensor) is not torch.Tensor
            or tensor.is_conj()
            or tensor.is_neg()
            or order.decode() != sys.byteorder
            or storage.compress_type != zipfile.ZIP_STORED
            or members["data.pkl"].header_offset > start
            or end > min(storage.file_size, size - start)
        ):
            return None
        record.seek(0)
        first = start + tensor.storage_offset() * dtype.itemsize
        strides = tuple(step * dtype.itemsize for step in steps)
        stored = Stored("", tuple(tensor.shape), dtype, False, self._source, first, strides=strides)
        return _Layout(record.read(start), stored)
