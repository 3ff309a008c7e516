"""A copy that is ready to run: here and now, or as a background job of the C library."""

import _thread
import contextlib
import dataclasses
import math
import os
import queue
import threading
from collections.abc import Callable
from typing import Any, Generic, TypeVar

from tailrace import _native
from tailrace._streams import Stream
from tailrace._view import Pair

T = TypeVar("T")


@dataclasses.dataclass(slots=True)
class Job:
    steps: list[list[Pair]]  # batches, which run one after another
    finish: Callable[[], Any]  # gives the result, and holds no source
    stream: int | None
    device: int | None = None

    def ordered_stream(self) -> Stream:
        """The stream that the copy follows, once that is behind all work on the arrays."""
        views = [view for step in self.steps for pair in step for view in pair]
        return Stream.behind(views, self.stream, self.device)

    def run(self) -> Any:
        try:
            stream = self.ordered_stream()
            for step in self.steps:
                stream.copy(step)
        finally:
            self.steps.clear()  # a traceback would keep the sources alive
        return self.finish()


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
    global _unfinished
    _unfinished = _Unfinished()


def wait_for_all() -> None:
    for copy in list(_unfinished.copies):
        _unfinished.wait(copy)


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
        self._finish: Callable[[], T] | None = job.finish
        self._finishing = threading.Lock()
        self._copy = job.ordered_stream().start_copy(job.steps)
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
