"""Batches that are on the device before they are asked for."""

import atexit
import math
import operator
import os
import queue
import sys
import threading
import warnings
from collections.abc import Callable, Generator, Iterable, Iterator
from typing import Any

from tailrace import _native
from tailrace._batch import BatchMover
from tailrace._errors import InvalidArgumentError
from tailrace._frameworks import check_framework
from tailrace._streams import choose_device

# How long a feeder that was told to stop is waited for. Its iterable may block for ever.
_PATIENCE_SECONDS = 0.5


def _ranks_that_repeat(loader: Any) -> int:
    """How many ranks each get all of a DataLoader's dataset; 1 if it is shared out, or may be."""
    distributed = sys.modules.get("torch.distributed")
    if not (distributed and distributed.is_available() and distributed.is_initialized()):
        return 1
    data = sys.modules.get("torch.utils.data")
    if not data or not isinstance(loader, data.DataLoader):
        return 1
    sampler = loader.sampler
    if loader.batch_sampler is not None:
        sampler = (
            loader.batch_sampler.sampler
            if type(loader.batch_sampler) is data.BatchSampler
            else None
        )
    if type(sampler) not in (
        data.SequentialSampler,
        data.RandomSampler,
        data.WeightedRandomSampler,
    ):
        return 1  # any other sampler, like an iterable dataset, may do its own sharing
    return int(distributed.get_world_size())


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
        self._mover = BatchMover(device, framework)
        self._batches = iter(source)  # here, as a DataLoader may fork and set signal handlers

    def _send(self, batch: Any) -> None:
        """The copy ends before the next batch is taken, which may reuse this one's memory."""
        if not self.stopping:
            job = self._mover.job(batch)
            _native.copy_wait(job.ordered_stream().start_copy(job.steps), math.inf)
            self.ready.put(job.finish)

    def run(self) -> None:
        try:
            # Else the iterable, and PyTorch as it restores a stream, would start on the first GPU.
            _native.device_select(self._mover.stream.device)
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
    """An exiting interpreter kills daemon threads, which aborts if one is inside PyTorch."""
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
        self._warned = False

    def __getattr__(self, name: str) -> Any:
        """Frameworks look for a loader's `sampler`, `dataset`, `batch_size` and more."""
        if name.startswith("__") or "_source" not in vars(self):  # as while it is being copied
            raise AttributeError(name)
        return getattr(self._source, name)

    def _new_pass(self) -> Generator[Any, None, None]:
        if not self._warned and (ranks := _ranks_that_repeat(self._source)) > 1:
            self._warned = True
            warnings.warn(
                f"each of the {ranks} ranks gets all of this loader's dataset. To share it out, "
                "give the loader a DistributedSampler: a framework cannot add one through prefetch",
                RuntimeWarning,
                stacklevel=3,
            )
        return self._start()

    def __iter__(self) -> Iterator[Any]:
        if isinstance(self._source, Iterator):
            return self
        self.close()
        self._stepped = None
        return self._new_pass()

    def __next__(self) -> Any:
        self._stepped = self._stepped or self._new_pass()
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

    A batch is an array, or dicts, lists and tuples of arrays. What has its own `.to` is moved
    by that. Text and other things are passed on, and so are the iterable's attributes.

    PyTorch's, CuPy's and JAX's arrays stay theirs and others become an `Array`, unless
    `framework` says otherwise. The iterable is advanced on another thread; its exception is raised
    here, after the batches before it.
    """
    if operator.index(depth) < 1:
        raise InvalidArgumentError(f"depth is at least 1, not {depth}")
    if not isinstance(iterable, Iterable) and not hasattr(iterable, "__getitem__"):
        raise TypeError(f"an object of type {type(iterable).__name__} is not iterable")
    check_framework(framework)
    target = choose_device(device, None)
    return Batches(iterable, lambda: _one_pass(iterable, depth, target, framework))
