"""Keeping Python's cycle collector out of jobs with thousands of arrays."""

import contextlib
import gc
from collections.abc import Iterator

MANY_ARRAYS = 2000


@contextlib.contextmanager
def collector_paused(arrays: int) -> Iterator[None]:
    """The objects that describe arrays have no cycles, but would set off full collections. With
    PyTorch imported, those take longer than the job."""
    pause = arrays >= MANY_ARRAYS and gc.isenabled()
    try:
        if pause:
            gc.disable()
        yield
    finally:
        if pause:
            gc.enable()
