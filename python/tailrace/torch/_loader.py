"""PyTorch's DataLoader, with its batches on the device."""

# mypy: disable-error-code="import-not-found, misc"

import contextlib
import copy
import fcntl
import functools
import mmap
import threading
import traceback
import warnings
import weakref
from collections.abc import Callable, Iterator
from typing import Any, TypeVar

import torch
from torch.utils.data import dataloader

from tailrace._batch import BatchMover
from tailrace._prefetch import Feeder, wait_for_stopped_feeders
from tailrace._small_fields import SmallFields
from tailrace._streams import choose_device, has_gpu, is_cpu

T_co = TypeVar("T_co", covariant=True)
# What gives a batch, and whether taking it was work enough for another thread.
_Taken = tuple[Callable[[], Any], bool]

_PIPE_BYTES = 1 << 20  # the most that Linux gives an ordinary user
_STOP_CHECK_SECONDS = 0.1
_MIN_REMAPPED_BYTES = 1 << 20


def _collate_in_worker(collate: Callable[[Any], Any], pipe_bytes: int, samples: Any) -> SmallFields:
    """PyTorch would hand over a file descriptor for each tensor, which costs more than its copy."""
    fields = SmallFields(collate(samples))
    if len(fields.data) > pipe_bytes:
        fields.data = torch.frombuffer(fields.data, dtype=torch.uint8)  # goes by shared memory
    return fields


class _Workers(dataloader._MultiProcessingDataLoaderIter):
    """Lets a batch be taken early, unseen by the sampler and the workers.

    When PyTorch gives out a batch, it also draws the next indices and sends them to a worker.
    Here that waits for `hand_over`, so random numbers are drawn in PyTorch's order, on the loop's
    thread. This class holds all that we use of the iterator's private parts.
    """

    _owed: tuple[Any, ...] | None = None

    def __init__(self, loader: Any) -> None:
        super().__init__(loader)
        self.passes: weakref.WeakSet[_Pass] = weakref.WeakSet()
        with contextlib.suppress(OSError):  # a smaller pipe is only slower
            fcntl.fcntl(self._worker_result_queue._reader, fcntl.F_SETPIPE_SZ, _PIPE_BYTES)

    @classmethod
    def fits_pytorch(cls) -> bool:
        return all(hasattr(cls.__base__, name) for name in ("_process_data", "_try_get_data"))

    def _reset(self, *args: Any, **kwargs: Any) -> None:
        self._owed = None
        super()._reset(*args, **kwargs)

    def _try_get_data(self, timeout: float = _STOP_CHECK_SECONDS) -> Any:
        thread = threading.current_thread()
        if isinstance(thread, Feeder) and thread.stopping:
            raise StopIteration
        return super()._try_get_data(timeout)

    def _process_data(self, data: Any, *rest: Any) -> SmallFields:
        if isinstance(data, SmallFields):
            self._owed = (None, *rest)
            return data
        self._owed = (data, *rest)  # a worker's exception
        return SmallFields(None)

    def hand_over(self) -> None:
        """Raises the worker's exception, if it had one. No other thread may be taking a batch."""
        owed, self._owed = self._owed, None
        try:
            if owed:
                super()._process_data(*owed)
        except Exception as error:
            # One of PyTorch's frames holds the exception, and that cycle would keep the workers.
            traceback.clear_frames(error.__traceback__)
            raise


def _remap(mappings: dict[int, Any], tensor: Any) -> None:
    """Points a worker's large tensor at a mapping of our own, of the same shared memory.

    PyTorch holds the GIL while it frees that memory, which would stop the training step for longer
    than the copy took. Python's mappings let go of the GIL. Each holds a descriptor, so the views
    of one storage share theirs through `mappings`.
    """
    if not tensor.is_cpu or tensor.nbytes < _MIN_REMAPPED_BYTES:
        return
    storage = tensor.untyped_storage()
    with contextlib.suppress(RuntimeError, OSError):  # it has no descriptor, or we get none
        if (descriptor := storage._get_shared_fd()) >= 0:
            if descriptor not in mappings:
                mappings[descriptor] = mmap.mmap(descriptor, storage.nbytes())
            memory = torch.frombuffer(mappings[descriptor], dtype=torch.uint8)
            layout = tensor.storage_offset(), tensor.shape, tensor.stride()
            tensor.set_(memory.untyped_storage(), *layout)


def _take(batches: Iterator[Any], mover: BatchMover) -> _Taken:
    batch = next(batches)
    if not isinstance(batches, _Workers):
        return mover.send(batch), False
    if is_shared := not isinstance(batch.data, bytearray):
        batch.data = bytearray(batch.data.numpy())
    return mover.send(batch, functools.partial(_remap, {})), is_shared or not batch.is_whole


class _Pass(Iterator[Any]):
    """One loop over a loader.

    Without workers nothing is taken ahead, since the dataset may share the loop's random numbers.
    Nor are small batches, for which a thread's turns at the GIL would cost more than they save.
    """

    _feeder: Feeder | None = None
    _is_ahead = False  # the feeder has been asked for the next batch

    def __init__(self, batches: Any, device: int) -> None:
        self._batches = batches
        self._device = device
        mover = BatchMover(device, "torch", torch.is_tensor)
        self._take: Callable[[], _Taken] = functools.partial(_take, batches, mover)

    def __len__(self) -> int:
        return len(self._batches)

    def __next__(self) -> Any:
        try:
            finish, is_large = self._next_taken()
            batch = finish()
        finally:
            if isinstance(self._batches, _Workers) and not self._is_ahead:
                self._batches.hand_over()
        if is_large:
            if not self._feeder:
                self._feeder = Feeder(self._batches, self._take, self._device)
                self._feeder.start()
            self._is_ahead = True
            self._feeder.ask()
        return batch

    def _next_taken(self) -> _Taken:
        if not (self._feeder and self._is_ahead):
            return self._take()
        try:
            taken: _Taken = self._feeder.answer()
        except BaseException:
            if self._feeder.has_raised:  # otherwise only the wait was interrupted
                self._stop_feeder()
            raise
        self._is_ahead = False
        return taken

    def _stop_feeder(self) -> None:
        feeder, self._feeder, self._is_ahead = self._feeder, None, False
        if feeder:
            feeder.stop()

    __del__ = _stop_feeder

    def end(self) -> None:
        """Leaves the persistent workers to a later loop."""
        self._stop_feeder()
        self._batches = ()
        self._take = iter(()).__next__


class DataLoader(dataloader.DataLoader[T_co]):
    """PyTorch's DataLoader, whose batches are on the device as `.to(device)` would give them.

    `device` is by default the one that is current when a loop starts, or the CPU if there is no
    GPU. The other arguments are PyTorch's. Batches that go to the device are not pinned first.

    Only tensors move, and they keep their memory format. Small ones cross the link together, but
    each gets memory of its own. Subclasses, sparse tensors, tensors that need a gradient and
    objects that have their own `.to` are moved by that method. The copy of plain tensors does not
    wait for the loop's earlier kernels.

    With workers, the next batch is copied on another thread during the step, and a worker's
    exception is raised in its batch's turn. When a loop ends, also by an exception or Ctrl-C, that
    thread stops and the batch that was taken ahead is dropped.
    """

    __module__ = "tailrace.torch"

    # Lightning rebuilds a loader from the attributes that have the names of its arguments.
    def __init__(self, dataset: Any, *args: Any, device: Any = None, **kwargs: Any) -> None:
        super().__init__(dataset, *args, **kwargs)
        self.device = device

    def __getstate__(self) -> dict[str, Any]:
        """A copy starts workers of its own."""
        return vars(self) | {"_iterator": None}

    def _target(self) -> int | None:
        """None if the batches stay on the host though there is a GPU."""
        if self.device is None and has_gpu():
            return int(torch.cuda.current_device()) if torch.cuda.is_available() else None
        if is_cpu(self.device) and has_gpu():
            return None
        return choose_device(self.device, None)

    def _get_iterator(self) -> Any:
        if self._target() is None:
            return super()._get_iterator()
        unpinned = copy.copy(self)
        unpinned.pin_memory = False
        if self.num_workers > 0:
            if _Workers.fits_pytorch():
                self.check_worker_number_rationality()
                # The batches that are under way fit the pipe, so no worker stops in mid-write.
                share = _PIPE_BYTES * 3 // 4 // max(self.prefetch_factor * self.num_workers, 1)
                unpinned.collate_fn = functools.partial(_collate_in_worker, self.collate_fn, share)
                return _Workers(unpinned)
            warnings.warn(
                f"with PyTorch {torch.__version__}, this Tailrace cannot take batches ahead",
                RuntimeWarning,
                stacklevel=2,
            )
        return super(DataLoader, unpinned)._get_iterator()

    def __iter__(self) -> Iterator[Any]:
        device = self._target()
        if isinstance(self._iterator, _Workers):
            for earlier in self._iterator.passes:
                earlier.end()
            wait_for_stopped_feeders(self._iterator)
        batches: Iterator[Any] = super().__iter__()
        if device is None:
            return batches
        this = _Pass(batches, device)
        if isinstance(batches, _Workers):
            batches.passes.add(this)
        return this
