"""Batches that are on the device before they are asked for."""

import atexit
import math
import operator
import os
import queue
import threading
from collections.abc import Callable, Generator, Iterable, Iterator
from typing import Any

import numpy as np

from tailrace import _native
from tailrace._copy import job_into_new
from tailrace._frameworks import Maker, check_framework
from tailrace._protocols import framework_of, is_array
from tailrace._streams import Stream, choose_device

# How long a feeder that was told to stop is waited for. Its iterable may block for ever.
_PATIENCE_SECONDS = 0.5


def _travels(leaf: Any) -> bool:
    """Text, such as the names of files, stays on the host."""
    if isinstance(leaf, np.ndarray | np.generic):
        return leaf.dtype.kind not in "SUT"
    return not isinstance(leaf, bytes) and is_array(leaf)


class _Feeder(threading.Thread):
    """Takes batches from the iterable and copies them, at most `depth` ahead of their use."""

    def __init__(self, source: Iterable[Any], depth: int, device: int, framework: str | None):
        super().__init__(name="tailrace-prefetch", daemon=True)
        # A DataLoader with persistent workers has one iterator, which two threads must not share.
        for earlier in _feeders():
            if earlier.source is source and earlier.stopping:
                earlier.join()
        self.source: object = source
        self.stopping: bool = False
        self.room = threading.Semaphore(depth)
        self.ready: queue.SimpleQueue[Callable[[], Any] | BaseException | None]
        self.ready = queue.SimpleQueue()
        self._stream = Stream.create(device)
        self._framework = framework
        self._batches = iter(source)  # here, as a DataLoader may fork and set signal handlers

    def _maker_for(self, array: Any, device: int) -> Maker:
        return Maker(self._framework or framework_of(array), "device", device, ahead=True)

    def _send(self, batch: Any) -> None:
        """The copy ends before the next batch is taken, which may reuse this one's memory."""
        if not self.stopping:
            device, stream, _ = self._stream
            job = job_into_new(batch, "batch", stream, device, self._maker_for, _travels)
            _native.copy_wait(job.turn().start_copy(job.steps), math.inf)
            self.ready.put(job.finish)

    def run(self) -> None:
        try:
            # Else the iterable, and PyTorch as it restores a stream, would start on the first GPU.
            _native.device_select(self._stream.device)
            while self.room.acquire() and not self.stopping:
                self._send(next(self._batches))
        except StopIteration:
            self.ready.put(None)
        except BaseException as error:
            self.ready.put(error)
        finally:
            self._batches = iter(())
            self.source = None

    def stop(self) -> None:
        self.stopping = True
        self.room.release()
        if self.is_alive() and self is not threading.current_thread():
            self.join(_PATIENCE_SECONDS)
        self.ready = queue.SimpleQueue()


def _feeders() -> list[_Feeder]:
    return [thread for thread in threading.enumerate() if isinstance(thread, _Feeder)]


@atexit.register
def _stop_feeders() -> None:
    """An interpreter that exits kills a daemon where it stands, which inside PyTorch aborts."""
    for feeder in _feeders():
        feeder.stop()


def _one_pass(
    source: Iterable[Any], depth: int, device: int, framework: str | None
) -> Generator[Any, None, None]:
    feeder = _Feeder(source, depth, device, framework)
    process = os.getpid()
    try:
        feeder.start()
        while (item := feeder.ready.get()) is not None:
            if isinstance(item, BaseException):
                raise item
            feeder.room.release()
            yield item()
            if os.getpid() != process:
                raise RuntimeError("the batches were under way when this process was forked")
    finally:
        item = None  # an exception's traceback holds this frame
        if os.getpid() == process and not feeder.stopping:
            feeder.stop()


class Batches:
    """What `prefetch` gives. Like its iterable, it can be run through once or many times."""

    def __init__(self, source: Iterable[Any], start: Callable[[], Generator[Any, None, None]]):
        self._source = source
        self._start = start
        self._stepped: Generator[Any, None, None] | None = None  # the pass that `next` takes from

    def __iter__(self) -> Iterator[Any]:
        if isinstance(self._source, Iterator):
            return self
        self.close()
        self._stepped = None
        return self._start()

    def __next__(self) -> Any:
        self._stepped = self._stepped or self._start()
        return next(self._stepped)

    def __len__(self) -> int:
        return len(self._source)  # type: ignore[arg-type]

    def __bool__(self) -> bool:
        return True

    def close(self) -> None:
        """Drops the batches that were taken ahead, as dropping this object does."""
        if self._stepped:
            self._stepped.close()


def prefetch(
    iterable: Iterable[Any], depth: int = 2, *, device: Any = None, framework: str | None = None
) -> Batches:
    """The iterable's batches on the device, while up to `depth` more are taken and copied.

    A batch is an array, or dicts, lists and tuples of arrays. Text and other things are passed
    on. PyTorch's, CuPy's and JAX's arrays stay theirs and others become an `Array`, unless
    `framework` says otherwise. The iterable is advanced on another thread; its exception is raised
    here, after the batches before it.
    """
    if operator.index(depth) < 1:
        raise ValueError(f"depth is at least 1, not {depth}")
    if not isinstance(iterable, Iterable) and not hasattr(iterable, "__getitem__"):
        raise TypeError(f"an object of type {type(iterable).__name__} is not iterable")
    check_framework(framework)
    chosen = choose_device(device, None)
    return Batches(iterable, lambda: _one_pass(iterable, depth, chosen, framework))
