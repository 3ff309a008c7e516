"""Memory of every kind, and what the pools keep of it."""

import operator
import os
import sys
import warnings
from collections.abc import Iterable
from typing import Any, NamedTuple, SupportsIndex

from tailrace import _dtypes, _native
from tailrace._errors import InvalidArgumentError
from tailrace._frameworks import Maker
from tailrace._streams import choose_device
from tailrace._transfer import release_finished


def positive(value: SupportsIndex, name: str, or_zero: bool = False) -> int:
    number = operator.index(value)
    if not (0 if or_zero else 1) <= number <= sys.maxsize:
        wanted = "positive or 0" if or_zero else "positive"
        raise InvalidArgumentError(f"{name} must be {wanted}, and fit 63 bits; not {number}")
    return number


def bytes_in(size: int | str, name: str, or_zero: bool = False) -> int:
    """Of a number, or of a text such as "8G"."""
    return positive(_native.parse_size(size) if isinstance(size, str) else size, name, or_zero)


def empty(
    shape: SupportsIndex | Iterable[SupportsIndex],
    dtype: Any = float,
    kind: str = "auto",
    *,
    device: Any = None,
    framework: str | None = None,
) -> Any:
    """A new array whose memory is not cleared.

    The kinds "pageable", "pinned" and "write-combined" give a NumPy array. So does "auto": the kind
    that suits data which the CPU and this GPU both use, of those that a forked child gets too. The
    kinds "device", "pitched", "mapped" and "managed" give an `Array`. `dtype` may be NumPy's,
    PyTorch's, or a name such as "bfloat16".

    Pinned pages cannot be inherited, so each fork copies the pinned and mapped arrays for the
    child, up to 256 MiB of them in the order in which they were made. The child lacks those past
    that, the write-combined and managed ones, and on a Jetson Nano or TX2 all pinned ones. The fork
    then gives a RuntimeWarning, and a child that touches such an array crashes. Start workers that
    need them with "spawn".
    """
    try:
        extents = (operator.index(shape),)  # type: ignore[arg-type]
    except TypeError:
        extents = tuple(operator.index(n) for n in shape)  # type: ignore[assignment, union-attr]
    if min(extents, default=0) < 0:
        raise InvalidArgumentError(f"the shape {extents} has a negative extent")
    element = _dtypes.from_user(dtype)
    if element.layout is not None and element.layout.shape:
        return empty(
            extents + element.layout.shape,
            element.layout.base,
            kind,
            device=device,
            framework=framework,
        )
    release_finished()
    maker = Maker(framework, kind, choose_device(device, None))
    return maker.finish(maker.empty(extents, element))


class MemoryStats(NamedTuple):
    """In bytes."""

    used: int  # by arrays
    kept: int  # for reuse, until `trim`
    budget: int


def memory_stats(kind: str = "device", *, device: Any = None) -> MemoryStats:
    """Of Tailrace's pool of "device" or of "pinned" memory."""
    if kind not in ("device", "pinned"):
        raise InvalidArgumentError(f'the pools are "device" and "pinned", not {kind!r}')
    release_finished()
    return MemoryStats(*_native.pool_describe(choose_device(device, None), kind == "pinned"))


def trim(*, device: Any = None) -> None:
    """Gives back the memory that the pools keep for reuse. It may wait for the device."""
    release_finished()
    _native.trim(choose_device(device, None))


def _warn_before_fork() -> None:
    """Warns ahead, since a DataLoader's worker handles the crash itself and hides its cause."""
    if _native.child_lacks_arrays():
        warnings.warn(
            "a forked child crashes if it touches one of Tailrace's write-combined or managed "
            "arrays, or a pinned or mapped one past the first 256 MiB. If it needs them, use "
            'kind="auto" or the start method "spawn"',
            RuntimeWarning,
            stacklevel=2,
        )


os.register_at_fork(before=_warn_before_fork)
