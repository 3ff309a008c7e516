"""The saves that are under way in the background, and the failures that nobody has heard of."""

import contextlib
import logging
import os
import threading

from tailrace import _native
from tailrace._load import Path


class Saving:
    """Follows one snapshot on a thread, which a normal exit waits for."""

    def __init__(self, path: Path, snapshot: object, sources: object) -> None:
        self.path = os.path.realpath(os.fsdecode(path))
        self.captured = threading.Event()
        self.ended = threading.Event()
        self.error: Exception | None = None
        self.process = os.getpid()
        self._snapshot = snapshot
        self._sources = sources
        self._abandoned = False

    def start(self) -> None:
        _unheard.add(self)
        # Once the interpreter has begun to exit, it would not wait for a new thread.
        if threading.main_thread().is_alive():
            with contextlib.suppress(RuntimeError):
                threading.Thread(target=self._follow, name="tailrace-save", daemon=False).start()
                return
        self.finish()

    def finish(self) -> None:
        """Follows it on this thread, whether or not another one does."""
        self.abandon()
        self._follow()

    def _follow(self) -> None:
        if (snapshot := self._snapshot) is None:
            return
        with contextlib.suppress(Exception):  # the next wait gives the same error
            _native.snapshot_wait(snapshot, False)
        self._sources = None
        self.captured.set()
        try:
            _native.snapshot_wait(snapshot, True)
            self.mark_heard()
        except Exception as error:
            self.error = error
        self._snapshot = snapshot = None
        self.ended.set()
        if self._abandoned:
            self.report()

    def mark_heard(self) -> bool:
        """True for only the first of the threads that call it."""
        try:
            _unheard.remove(self)
        except KeyError:
            return False
        return True

    def abandon(self) -> None:
        """Nobody can wait for it any more."""
        self._abandoned = True
        self.report()

    def report(self) -> None:
        if self.error and self.mark_heard():
            logging.getLogger("tailrace").error(
                "tailrace.save_async did not write %r: %s", self.path, self.error
            )


_unheard: set[Saving] = set()  # under way, or failed
os.register_at_fork(after_in_child=_unheard.clear)


def report_failures() -> None:
    for saving in list(_unheard):
        saving.report()


def wait_for_saves_to(path: Path) -> None:
    """So that an earlier save does not land on top of a later one."""
    for saving in list(_unheard):
        if saving.path == os.path.realpath(os.fsdecode(path)):
            saving.ended.wait()
    report_failures()
