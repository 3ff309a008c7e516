"""Batches that are on the device before they are asked for."""

import atexit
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


class Feeder(threading.Thread):
    """Calls `take` as often as it is asked to, until that raises. `answer` gives the results."""

    def __init__(self, source: object, take: Callable[[], Any], device: int) -> None:
        super().__init__(name="tailrace-prefetch", daemon=True)
        self.source = source
        self.stopping = False
        self.has_raised = False  # `answer` has given the exception that ended the thread
        self._take = take
        self._device = device
        self._process = os.getpid()
        self._asked: queue.SimpleQueue[int] = queue.SimpleQueue()
        self._answers: queue.SimpleQueue[Any] = queue.SimpleQueue()

    def run(self) -> None:
        try:
            # Else the iterable, and PyTorch as it restores a stream, would start on the first GPU.
            _native.device_select(self._device)
            owed = 0
            while (owed := owed or self._asked.get()) and not self.stopping:
                self._answers.put(self._take())
                owed -= 1
        except BaseException as error:
            self._answers.put(error)
        finally:
            del self._take
            self.source = None
            if self.stopping:
                self._answers = queue.SimpleQueue()

    def ask(self, count: int = 1) -> None:
        self._asked.put(count)

    def answer(self) -> Any:
        if os.getpid() != self._process:
            raise RuntimeError("the batches were under way when this process was forked")
        item = self._answers.get()
        if not isinstance(item, BaseException):
            return item
        self.has_raised = True
        try:
            raise item
        finally:
            del item  # its traceback holds this frame

    def stop(self) -> None:
        """Drops the results that are left."""
        if self.stopping or os.getpid() != self._process:
            return
        self.stopping = True
        self.ask()
        if self.is_alive() and self is not threading.current_thread():
            self.join(_PATIENCE_SECONDS)
        self._answers = queue.SimpleQueue()


def _feeders() -> list[Feeder]:
    return [thread for thread in threading.enumerate() if isinstance(thread, Feeder)]


def wait_for_stopped_feeders(source: object) -> None:
    """A DataLoader with persistent workers has one iterator, which two threads must not share."""
    for feeder in _feeders():
        if feeder.source is source and feeder.stopping:
            feeder.join()


@atexit.register
def _stop_feeders() -> None:
    """An exiting interpreter kills daemon threads, which aborts if one is inside PyTorch."""
    for feeder in _feeders():
        feeder.stop()


def _feeder_of(source: Iterable[Any], device: int, framework: str | None) -> Feeder:
    wait_for_stopped_feeders(source)
    mover = BatchMover(device, framework)
    batches = iter(source)  # here, as a DataLoader may fork and set signal handlers

    def take() -> Callable[[], Any] | None:
        batch = next(batches)
        return None if feeder.stopping else mover.send(batch)

    feeder = Feeder(source, take, device)
    return feeder


def _next_batch(feeder: Feeder) -> Any:
    batch = feeder.answer()()  # before the feeder wakes and contends for the GIL
    feeder.ask()
    return batch


def _one_pass(
    source: Iterable[Any], depth: int, device: int, framework: str | None
) -> Generator[Any, None, None]:
    feeder = _feeder_of(source, device, framework)
    try:
        feeder.ask(depth)
        feeder.start()
        while True:
            yield _next_batch(feeder)
    except StopIteration:
        return
    finally:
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
                "give the loader a DistributedSampler, or use tailrace.torch.DataLoader: a "
                "framework cannot add a sampler through prefetch",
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

    That thread's current device is `device`. The iterable may reuse its buffers, but without a GPU
    an object's own `.to` may copy nothing. An iterable that shares random numbers with the loop
    does not repeat from a seed.

    The result has the iterable's `len`, and can be looped over again if the iterable can. Leaving a
    loop early stops the thread and drops the batches that were taken ahead. An iterator's are kept
    for a later loop, until `close()` or until the result is dropped. A loader's `state_dict()`
    counts them as used.

    The result is not a DataLoader, so Lightning sets the epoch of its DistributedSampler but cannot
    add one. A loader that gives every rank all of the data causes one RuntimeWarning.
    """
    if operator.index(depth) < 1:
        raise InvalidArgumentError(f"depth is at least 1, not {depth}")
    if not isinstance(iterable, Iterable) and not hasattr(iterable, "__getitem__"):
        raise TypeError(f"an object of type {type(iterable).__name__} is not iterable")
    check_framework(framework)
    target = choose_device(device, None)
    return Batches(iterable, lambda: _one_pass(iterable, depth, target, framework))
