"""Moves arrays between ordinary memory, files and an NVIDIA GPU at the speed of the link.

Arrays are whatever speaks the buffer protocol, DLPack or `__cuda_array_interface__`. A call returns
when its result is complete, and releases the GIL meanwhile. Importing starts no thread and no CUDA.
Without a GPU the CPU is the device.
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
