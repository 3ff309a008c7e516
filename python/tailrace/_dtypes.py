"""Types of elements, some of which NumPy lacks."""

import functools
import importlib
import re
import sys
from typing import Any, NamedTuple

import numpy as np

FLOAT4 = "float4_e2m1fn"
FLOAT4_PAIR = "float4_e2m1fn_x2"  # PyTorch's name for two to a byte

_FLOAT8 = ("e3m4", "e4m3", "e4m3b11fnuz", "e4m3fn", "e4m3fnuz", "e5m2", "e5m2fnuz", "e8m0fnu")

# By the name that NumPy, ml_dtypes and PyTorch share: DLPack's code, bits and lanes.
_DLPACK: dict[str, tuple[int, int, int]] = {
    **{f"int{bits}": (0, bits, 1) for bits in (8, 16, 32, 64)},
    **{f"uint{bits}": (1, bits, 1) for bits in (8, 16, 32, 64)},
    **{f"float{bits}": (2, bits, 1) for bits in (16, 32, 64)},
    "bfloat16": (4, 16, 1),
    **{f"complex{bits}": (5, bits, 1) for bits in (32, 64, 128)},
    "bool": (6, 8, 1),
    **{f"float8_{name}": (code, 8, 1) for code, name in enumerate(_FLOAT8, 7)},
    FLOAT4_PAIR: (17, 4, 2),
}
_NAMES = {code: name for name, code in _DLPACK.items()}


class DType(NamedTuple):
    name: str
    itemsize: int
    layout: np.dtype[Any] | None = None  # of a type that only NumPy has, or of another byte order

    def __str__(self) -> str:
        return self.name

    def numpy_or_name(self) -> np.dtype[Any] | str:
        if self.layout is not None:
            return self.layout
        try:
            if self.name.startswith(("bfloat", "float8")):
                importlib.import_module("ml_dtypes")  # which teaches NumPy these names
            return np.dtype(self.name)
        except (ImportError, TypeError):
            return self.name

    def numpy(self) -> np.dtype[Any]:
        found = self.numpy_or_name()
        if isinstance(found, str):
            raise TypeError(f'NumPy has no {found}: install ml_dtypes, or pass framework="torch"')
        return found

    @property
    def word_bytes(self) -> int:
        """Of the parts of an element that each have a byte order."""
        kind = self.numpy().kind
        return {"c": self.itemsize // 2, "U": 4}.get(kind, self.itemsize)

    @property
    def family(self) -> str:
        """Is "float" or "int" for real floats and for signed integers, and else its own name."""
        name = self.name if self.layout is None else self.layout.name
        return next((f for f in ("float", "int") if name.startswith((f, "b" + f))), name)

    def dlpack(self) -> tuple[int, int, int]:
        if self.name not in _DLPACK:
            raise BufferError(f"DLPack has no {self.name}")
        return _DLPACK[self.name]


@functools.cache
def from_name(name: str) -> DType:
    if name not in _DLPACK:
        raise TypeError(f"the dtype {name} is not supported")
    _, bits, lanes = _DLPACK[name]
    return DType(name, bits * lanes // 8)


@functools.cache
def from_dlpack(code: tuple[int, int, int]) -> DType:
    return from_name(_NAMES.get(code, f"with DLPack's code, bits and lanes {code}"))


@functools.lru_cache(maxsize=256)
def from_numpy(dtype: np.dtype[Any]) -> DType:
    if dtype.hasobject:
        raise TypeError(f"an array of {dtype} holds Python objects, which are more than its bytes")
    if dtype.isnative and dtype.names is None and dtype.name in _DLPACK:
        return from_name(dtype.name)
    return DType(str(dtype), dtype.itemsize, dtype)


def from_torch(dtype: object) -> DType:
    return from_name(str(dtype).removeprefix("torch."))


def from_user(dtype: Any) -> DType:
    if isinstance(dtype, str) and dtype in _DLPACK:
        return from_name(dtype)
    if isinstance(dtype, getattr(sys.modules.get("torch"), "dtype", ())):
        return from_torch(dtype)
    try:
        layout = np.dtype(dtype)
    except TypeError:
        # NumPy's reading comes first: to it, "f16" is a float of 16 bytes.
        if isinstance(dtype, str) and (name := _usual_spelling(dtype)) in _DLPACK:
            return from_name(name)
        raise
    return from_numpy(layout)


def _usual_spelling(text: str) -> str:
    """Turns "fp16", "FP16" and "torch.float16" into "float16", and so on."""
    name = text.lower().removeprefix("torch.")
    name = re.sub(r"^(b?)fp?(?=\d)", r"\1float", name)
    return {"half": "float16", "double": "float64"}.get(name, name)
