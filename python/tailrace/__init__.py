"""Moves arrays between ordinary memory, files and an NVIDIA GPU at the speed of the link.

Arrays are whatever speaks the buffer protocol, DLPack or `__cuda_array_interface__`. A call returns
when its result is complete, and releases the GIL meanwhile. Importing starts no thread and no CUDA.
Without a GPU the CPU is the device.

An array has up to 64 dimensions, any strides, and any dtype that holds no Python objects. A bare
DLPack capsule will do. NumPy needs `ml_dtypes` to hold bfloat16 and fp8; without it, ask for
`framework="torch"`. float4 is PyTorch's `float4_e2m1fn_x2`, and no array type holds float6.

A `device` is a number, a name such as "cuda:1", or PyTorch's or CuPy's object. By default it is
that of the stream, else that of the arrays, else the current one. Without a GPU it may be "cpu". A
`stream` is one of `torch.cuda`, `torch.accelerator`, CuPy or `cuda.core`, or a handle. One that is
being captured into a graph is refused, and stays valid.

Shapes and dtypes are checked before any byte moves. Besides this module's own exceptions, which are
kinds of ValueError, a call may raise:

- TypeError for dtypes that differ, an object or masked array, or something that is no array;
- IndexError for a row that is out of range, and KeyError for a tensor that is missing;
- OSError, with `errno` and `filename`, for a file that cannot be read or written;
- MemoryError when the device, the host or a budget has no room;
- RuntimeError for a GPU that is missing or has failed.

Ctrl-C ends any wait for a pipe, and a call within a gigabyte of copying, but not a wait for earlier
kernels. A signal whose handler returns fails nothing. At exit, a `Transfer` is allowed to finish,
and the calls of daemon threads are stopped.

The first call starts CUDA, even for arrays on the host, and from then on the calls of a forked
child raise RuntimeError. The exception is a `load` into ordinary memory. Without a GPU, everything
works after a fork.
"""

import atexit as _atexit

from tailrace import _native, _transfer
from tailrace._array import Array
from tailrace._copy import copy, copy_async, to_device, to_device_async, to_host, to_host_async
from tailrace._errors import BadFileError, InvalidArgumentError, UnsupportedError
from tailrace._load import load
from tailrace._map import map
from tailrace._memory import MemoryStats, empty, memory_stats, trim
from tailrace._packed import Packed, pack
from tailrace._prefetch import prefetch
from tailrace._rows import copy_rows
from tailrace._safe_open import safe_open
from tailrace._save import save
from tailrace._save_async import Save, save_async
from tailrace._streams import has_gpu
from tailrace._transfer import Transfer

__all__ = [
    "Array",
    "BadFileError",
    "InvalidArgumentError",
    "MemoryStats",
    "Packed",
    "Save",
    "Transfer",
    "UnsupportedError",
    "copy",
    "copy_async",
    "copy_rows",
    "empty",
    "has_gpu",
    "load",
    "map",
    "memory_stats",
    "pack",
    "prefetch",
    "safe_open",
    "save",
    "save_async",
    "to_device",
    "to_device_async",
    "to_host",
    "to_host_async",
    "trim",
]
__version__: str = _native.version

# These run in the reverse order.
_atexit.register(_native.stop_other_threads)
_atexit.register(_transfer.wait_for_all)
