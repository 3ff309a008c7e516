"""A copy that is ready to run: here and now, or on a thread of its own."""

import dataclasses
import os
import threading
from collections.abc import Callable
from typing import Any, Generic, TypeVar

from tailrace._streams import Lane
from tailrace._view import Pair

T = TypeVar("T")


@dataclasses.dataclass(slots=True)
class Job:
    steps: list[list[Pair]]  # batches, which run one after another
    finish: Callable[[], Any]  # gives the result, and holds no source
    stream: int | None
    device: int | None = None

    def lane(self) -> Lane:
        views = [view for step in self.steps for pair in step for view in pair]
        return Lane.behind(views, self.stream, self.device)

    def copy_on(self, lane: Lane) -> None:
        """Lets go of the sources, however it ends."""
        try:
            for step in self.steps:
                lane.copy(step)
        finally:
            self.steps.clear()

    def run(self) -> Any:
        self.copy_on(self.lane())
        return self.finish()


class Transfer(Generic[T]):
    """A copy that is under way. It keeps both sides alive until it is done, even if it is dropped.

    It began after the work that its stream had when it was started, and is no part of that stream.
    Leave both sides alone until `wait` has returned.
    """

    __module__ = "tailrace"
    _result: T

    def __init__(self, job: Job) -> None:
        """Transfers come from `copy_async`, `to_device_async` and `to_host_async`."""
        turn = job.lane()
        lane = Lane.create(turn.device)
        lane.follow(turn)
        self._finish: Callable[[], T] | None = job.finish
        self._error: BaseException | None = None
        self._process = os.getpid()
        self._ended = threading.Event()
        self._finishing = threading.Lock()
        # No daemon, so that the interpreter lets it end before it exits.
        threading.Thread(None, self._run, "tailrace-copy", (job, lane), daemon=False).start()

    def _run(self, job: Job, lane: Lane) -> None:
        try:
            job.copy_on(lane)
        except BaseException as error:
            self._error = error
        finally:
            self._ended.set()

    def done(self) -> bool:
        """Whether `wait` would return at once."""
        return self._ended.is_set() or self._process != os.getpid()

    def wait(self, timeout: float | None = None) -> T:
        """The result, or the copy's exception. After TimeoutError or Ctrl-C the copy goes on."""
        if self._process != os.getpid() and not self._ended.is_set():
            raise RuntimeError("the copy was under way when this process was forked")
        if not self._ended.is_set() and not self._ended.wait(timeout):
            raise TimeoutError(f"the copy is not done after {timeout} s")
        if self._error:
            raise self._error
        with self._finishing:
            if self._finish:
                self._result = self._finish()
                self._finish = None
        return self._result
