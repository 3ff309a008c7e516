"""A copy that is ready to run: now, in a stream's order, or as a background job."""

import _thread
import collections
import contextlib
import dataclasses
import math
import os
import queue
import threading
from collections.abc import Callable, Sequence
from typing import Any, Generic, TypeVar

from tailrace import _native
from tailrace._array import Array, note_enqueued, note_idle
from tailrace._streams import PER_THREAD, Stream, current_streams
from tailrace._view import Pair, View

T = TypeVar("T")


@dataclasses.dataclass(slots=True)
class Job:
    steps: list[list[Pair]]  # batches, which run one after another
    finish: Callable[[], Any]  # gives the result, and holds no source
    stream: int | None
    device: int | None = None
    cast: bool = False  # whether a pair whose dtypes differ is converted
    made: Sequence[View] = ()  # the destinations that are new, if one maker has made them all

    def ordered_stream(self) -> Stream:
        """The stream that the copy follows, once that is behind all work on the arrays."""
        return Stream(*_native.stream_behind(self.steps, self.stream, self.device))

    def run(self) -> Any:
        if _enqueued:
            release_finished()
        try:
            device, stream = _native.stream_behind(self.steps, self.stream, self.device)
            for step in self.steps:
                _native.copy(device, stream, step, True, self.cast)
        finally:
            self.steps.clear()  # a traceback would keep the sources alive
        if self.made and type(self.made[0].owner) is Array:
            note_idle(self.made)
        return self.finish()

    def enqueue(self, stream_owner: object = None) -> Any:
        """As `run`, but does not wait for the stream, if the copies allow that."""
        pairs = [pair for step in self.steps for pair in step]
        stream = self.ordered_stream()
        if not can_be_enqueued(pairs, stream):
            return self.run()
        release_finished()
        try:
            for step in self.steps:
                stream.copy(step, False, self.cast)
        finally:
            self.steps.clear()
        keep_until_done(stream, stream_owner, [view for pair in pairs for view in pair])
        return self.finish()


# For each device and stream, in order: a mark, and the arrays that are in use until it is reached.
_enqueued: dict[tuple[int, int], collections.deque[tuple[object, list[View]]]] = {}
_enqueued_lock = threading.RLock()


def can_be_enqueued(pairs: list[Pair], stream: Stream) -> bool:
    """Not within the host's memory, nor with another GPU's, whose users would not know to wait."""
    ends = {(dst.device, src.device) for dst, src in pairs}
    return ends <= {(stream.device, None), (None, stream.device), (stream.device, stream.device)}


def keep_until_done(stream: Stream, stream_owner: object, views: list[View]) -> None:
    """Keeps arrays alive, and has later users of an `Array` wait, for the stream's work so far."""
    device, handle, _ = stream
    if stream_owner is None and handle > PER_THREAD:
        stream_owner = current_streams(device).get(handle)
    note_enqueued(views, Stream(device, handle, stream_owner))
    mark = _native.stream_mark(device, handle)
    with _enqueued_lock:
        _enqueued.setdefault((device, handle), collections.deque()).append((mark, views))


def release_finished(wait: bool = False) -> None:
    """Lets go of the arrays of enqueued copies that are done."""
    finished = []  # dropped outside the lock, since that may run any code
    with _enqueued_lock:
        for key, copies in list(_enqueued.items()):
            while copies and _native.mark_is_reached(copies[0][0], wait):
                finished.append(copies.popleft())
            if not copies:
                _enqueued.pop(key, None)


class _Unfinished:
    """The background copies that nobody has seen end. The interpreter waits for them at its exit.

    One thread waits for those whose Transfer was dropped, so that their arrays are freed.
    """

    def __init__(self) -> None:
        self.copies: set[object] = set()
        self._dropped: queue.SimpleQueue[object] = queue.SimpleQueue()
        self._has_thread = False

    def has_ended(self, copy: object) -> bool:
        ended = _native.copy_has_ended(copy)
        if ended:
            self.copies.discard(copy)
        return ended

    def wait(self, copy: object) -> None:
        with contextlib.suppress(Exception):  # nobody is left to tell
            _native.copy_wait(copy, math.inf)
        self.has_ended(copy)

    def adopt(self, copy: object) -> None:
        """A finaliser calls this, so it takes no lock, as `threading` would."""
        self._dropped.put(copy)
        if not self._has_thread:
            with contextlib.suppress(RuntimeError):  # the interpreter is exiting
                _thread.start_new_thread(self._wait_for_dropped, ())
                self._has_thread = True

    def _wait_for_dropped(self) -> None:
        while True:
            self.wait(self._dropped.get())


_unfinished = _Unfinished()


def _forget_in_child() -> None:
    global _unfinished, _enqueued_lock
    _unfinished = _Unfinished()
    _enqueued_lock = threading.RLock()


def wait_for_all() -> None:
    for copy in list(_unfinished.copies):
        _unfinished.wait(copy)
    release_finished(wait=True)


os.register_at_fork(after_in_child=_forget_in_child)


class Transfer(Generic[T]):
    """A copy that is under way. It keeps both sides alive until it is done, even if it is dropped.

    It began after the work that its stream had when it was started, and is no part of that stream.
    Leave both sides alone until `wait` has returned.
    """

    __module__ = "tailrace"
    _result: T
    _copy: object = None

    def __init__(self, job: Job) -> None:
        """Transfers come from `copy_async`, `to_device_async` and `to_host_async`."""
        release_finished()
        self._finish: Callable[[], T] | None = job.finish
        self._finishing = threading.Lock()
        self._copy = job.ordered_stream().start_copy(job.steps, job.cast)
        _unfinished.copies.add(self._copy)

    def __del__(self) -> None:
        if self._copy in _unfinished.copies and not self.done():
            _unfinished.adopt(self._copy)

    def done(self) -> bool:
        """Whether `wait` would return at once."""
        return _unfinished.has_ended(self._copy)

    def wait(self, timeout: float | None = None) -> T:
        """The result, or the copy's exception. After TimeoutError or Ctrl-C the copy goes on."""
        try:
            if not _native.copy_wait(self._copy, math.inf if timeout is None else timeout):
                raise TimeoutError(f"the copy is not done after {timeout} s")
        finally:
            self.done()  # which lets go of the sources
        with self._finishing:
            if self._finish:
                self._result = self._finish()
                self._finish = None
        return self._result
