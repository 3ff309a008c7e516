"""Serving a caller that asks for arrays one at a time, at the speed of one job for them all."""

import collections
import os
import threading
from collections.abc import Callable, Hashable, Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, Generic, NamedTuple, TypeVar

Key = TypeVar("Key", bound=Hashable)
Prepared = tuple[list[Any], Callable[[], None]]  # new arrays, and the call that fills them

SMALLEST_BATCH = 16 << 20
LARGEST_BATCH = 256 << 20


class _Batch(NamedTuple):
    unclaimed: dict[Any, Any]
    filled: Future[bool]


def _succeeds(fill: Callable[[], None]) -> bool:
    try:
        fill()
    except Exception:
        return False
    return True


class ReadAhead(Generic[Key]):
    """While arrays are taken in the order of `sizes`, a thread fills the next ones in batches.

    It holds at most three batches: the one being taken, the next, and what is left of the one
    before, for a thread that is late. A batch is at most twice what has been taken in order, so
    little is wasted on a caller that wants only a few arrays. An array larger than any batch is
    made when it is taken. So are those of a batch that fails, so that an error reaches only the
    call that it concerns.

    `prepare` runs on the thread that takes, and so allocates on that thread's current stream.
    """

    def __init__(self, sizes: Mapping[Key, int], prepare: Callable[[list[Key]], Prepared]) -> None:
        self._keys = [key for key, size in sizes.items() if size <= LARGEST_BATCH]
        self._sizes = [sizes[key] for key in self._keys]
        self._positions = {key: n for n, key in enumerate(self._keys)}
        self._prepare = prepare
        self._process = os.getpid()
        self._thread = ThreadPoolExecutor(1, "tailrace-read-ahead")
        self._lock = threading.Lock()
        self._batches: collections.deque[_Batch] = collections.deque(maxlen=3)
        self._last = -1  # the position that was taken last
        self._next = 0  # the first position after the batches
        self._taken_in_order = 0  # bytes

    def size_of_next(self, room: int) -> int:
        """The bytes of the next arrays that fit in `room`."""
        return sum(self._sizes[self._next : self._end_of_next_batch(room)])

    def begin(self, room: int) -> None:
        """Starts a first batch of any size, for a caller that will take everything."""
        with self._lock:
            self._start(self._next, self._end_of_next_batch(room))
            self._taken_in_order = LARGEST_BATCH

    def take(self, key: Key) -> Any:
        """A filled array that nobody else gets. Several threads may take at once."""
        if os.getpid() == self._process:  # a forked child does not have the thread
            with self._lock:
                array, filled = self._claim(key)
            if filled and filled.result():
                return array
            del array
        (array,), fill = self._prepare([key])
        fill()
        return array

    def close(self) -> None:
        """Frees what was not taken. From now on, `take` does not read ahead."""
        if os.getpid() == self._process:
            with self._lock:
                self._positions.clear()
                self._batches.clear()
            self._thread.shutdown()

    def _claim(self, key: Key) -> tuple[Any, Future[bool] | None]:
        position = self._positions.get(key)
        if position is None:
            return None, None
        previous, self._last = self._last, position
        batch = next((batch for batch in self._batches if key in batch.unclaimed), None)
        if batch is None and position in (previous + 1, self._next):
            if position != self._next:
                self._taken_in_order = 0
            batch = self._start(position, position + 1)
        if batch is None:
            return None, None
        self._taken_in_order += self._sizes[position]
        if batch is self._batches[-1]:
            room = min(max(2 * self._taken_in_order, SMALLEST_BATCH), LARGEST_BATCH)
            self._start(self._next, self._end_of_next_batch(room))
        return batch.unclaimed.pop(key), batch.filled

    def _end_of_next_batch(self, room: int) -> int:
        end = self._next
        while end < len(self._sizes) and self._sizes[end] <= room:
            room -= self._sizes[end]
            end += 1
        return end

    def _start(self, first: int, end: int) -> _Batch | None:
        keys, self._next = self._keys[first:end], end
        if not keys:
            return None
        try:
            arrays, fill = self._prepare(keys)
            filled = self._thread.submit(_succeeds, fill)
        except Exception:
            return None
        self._batches.append(_Batch(dict(zip(keys, arrays, strict=True)), filled))
        return self._batches[-1]
