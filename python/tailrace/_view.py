"""Where an array's elements are, whichever library's it is."""

import dataclasses
import math
import types
from typing import Any

import numpy as np
import numpy.typing as npt

from tailrace import _native
from tailrace._dtypes import DType, from_name
from tailrace._errors import InvalidArgumentError

Shape = tuple[int, ...]


def dense_strides(shape: Shape, itemsize: int, fortran: bool = False) -> Shape:
    strides = []
    for extent in shape if fortran else reversed(shape):
        strides.append(itemsize)
        itemsize *= max(extent, 1)
    return tuple(strides if fortran else reversed(strides))


@dataclasses.dataclass(init=False)
class View(_native.View):
    """Its fields are kept in C, which makes and reads thousands of them in one call."""

    __slots__ = ()

    owner: Any  # keeps the memory alive
    address: int
    shape: Shape
    strides: Shape  # in bytes
    dtype: DType
    writable: bool  # this and the rest are optional
    device: int | None  # None for memory that no GPU's streams work on
    streams: tuple[int, ...]  # of that device, which may have work on it
    storage: object  # keeps the memory alive even if the owner is given another

    @property
    def nbytes(self) -> int:
        return math.prod(self.shape) * self.dtype.itemsize

    @property
    def layout(self) -> tuple[int, Shape, Shape, DType]:
        """Equal for two views of the very same elements."""
        return self.address, self.shape, self.strides, self.dtype

    @property
    def span(self) -> tuple[int, int]:
        """From the lowest byte to just past the highest."""
        reaches = [(n - 1) * stride for n, stride in zip(self.shape, self.strides, strict=True)]
        below, above = sum(r for r in reaches if r < 0), sum(r for r in reaches if r > 0)
        return self.address + below, self.address + above + self.dtype.itemsize

    def is_dense(self, fortran: bool = False) -> bool:
        dense = dense_strides(self.shape, self.dtype.itemsize, fortran)
        axes = zip(self.shape, self.strides, dense, strict=True)
        return self.nbytes == 0 or all(n == 1 or found == wanted for n, found, wanted in axes)

    def rows(self, first: int, count: int) -> "View":
        address = self.address + first * self.strides[0]
        return dataclasses.replace(self, address=address, shape=(count, *self.shape[1:]))

    def as_bytes(self, step: int = 1) -> "View":
        """With two more axes: an element's words, and their bytes, backwards if `step` is -1."""
        word = self.dtype.word_bytes
        return dataclasses.replace(
            self,
            address=self.address + (word - 1 if step < 0 else 0),
            shape=(*self.shape, self.dtype.itemsize // word, word),
            strides=(*self.strides, word, step),
            dtype=from_name("uint8"),
        )

    def as_raw_numpy(self) -> npt.NDArray[np.void]:
        """The same elements, untyped. For a GPU's memory it serves only to compute addresses."""
        interface = {
            "version": 3,
            "data": (self.address or 1, False),
            "shape": self.shape,
            "strides": self.strides,
            "typestr": f"|V{self.dtype.itemsize}",
        }
        return np.asarray(types.SimpleNamespace(__array_interface__=interface, owner=self.owner))

    def require_writable(self, name: str) -> None:
        if not self.writable:
            raise InvalidArgumentError(f"{name} is read-only")

    def require_like(self, shape: Shape, dtype: DType, name: str, other: str) -> None:
        if self.shape != shape:
            raise InvalidArgumentError(
                f"{name} has the shape {self.shape}, but {other} has {shape}"
            )
        if self.dtype != dtype:
            raise TypeError(f"{name} has the dtype {self.dtype}, but {other} has {dtype}")


Pair = tuple[View, View]  # a destination and its source
