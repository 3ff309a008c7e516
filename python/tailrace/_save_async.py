"""Saving a checkpoint in the background."""

import os
import sys
import threading
import weakref
from collections.abc import Mapping
from typing import Any

from tailrace import _native
from tailrace._dtypes import FLOAT4_PAIR
from tailrace._load import Path
from tailrace._memory import bytes_in
from tailrace._save import Contents, check_name, describe
from tailrace._saving import Saving, report_failures
from tailrace._state import is_container
from tailrace._streams import Stream, handle_of

# `save` has always taken these names, and so has to go on taking them.
_OTHER_CHECKPOINTS = (".bin", ".ckpt", ".h5", ".pickle", ".pkl", ".tar")


class Save:
    """A save that is under way. It goes on if this is dropped, and a normal exit finishes it.

    A failure that `wait` has not raised is logged: by the next save, when this is dropped, or at
    exit.
    """

    __module__ = "tailrace"

    def __init__(self, saving: Saving) -> None:
        """Saves come from `save_async`."""
        self._saving = saving
        weakref.finalize(self, saving.abandon)

    def done(self) -> bool:
        """Whether `wait` would return at once."""
        return self._saving.ended.is_set()

    def wait(self, timeout: float | None = None) -> None:
        """Until the file is written, or raises why not. After TimeoutError the save goes on."""
        self._wait_for(self._saving.ended, timeout)
        if self._saving.error:
            self._saving.mark_heard()
            raise self._saving.error

    def wait_for_capture(self, timeout: float | None = None) -> None:
        """Until the state may be changed in any way, also what was left to `overlap`."""
        self._wait_for(self._saving.captured, timeout)

    def _wait_for(self, event: threading.Event, timeout: float | None) -> None:
        if self._saving.process != os.getpid():
            raise RuntimeError("the save is of the parent of this process")
        if not event.wait(None if timeout is None else min(timeout, threading.TIMEOUT_MAX)):
            raise TimeoutError(f"the save of {self._saving.path} is under way after {timeout} s")


def size_of(host_memory: int | str | None) -> int:
    """In bytes, with the default for None."""
    if host_memory is None:
        return _native.snapshot_default_budget()
    return bytes_in(host_memory, "host_memory")


def _optimizers(overlap: Any) -> list[Any]:
    if overlap is None:
        return []
    given = overlap if isinstance(overlap, list | tuple) else [overlap]
    # The wrappers of Accelerate and Lightning leave the step to the optimizer inside them.
    optimizers = [getattr(each, "optimizer", each) for each in given]
    for optimizer in optimizers:
        if not hasattr(optimizer, "register_step_pre_hook"):
            raise TypeError(f"overlap takes PyTorch's optimizers, not {type(optimizer).__name__}")
    return optimizers


def _stepped_memory(optimizer: Any) -> list[tuple[int, int]]:
    """The address and size of each tensor that its step changes."""
    tensor = sys.modules["torch"].Tensor
    parts = [group["params"] for group in optimizer.param_groups]
    parts += [state.values() for state in optimizer.state.values() if isinstance(state, dict)]
    return [(t.data_ptr(), t.nbytes) for part in parts for t in part if isinstance(t, tensor)]


def _hold_next_step(optimizer: Any, saving: Saving) -> None:
    """Only the host waits, while the GPU works on what the forward and backward passes left it."""

    def wait_for_capture(*_: Any) -> None:
        if saving.process == os.getpid():
            saving.captured.wait()

    # A hook cannot be removed while PyTorch loops over them, so the next save does that.
    earlier = _hooks.setdefault(optimizer, {})
    for done in [each for each in earlier if each.captured.is_set()]:
        earlier.pop(done).remove()
    earlier[saving] = optimizer.register_step_pre_hook(wait_for_capture)


_hooks: "weakref.WeakKeyDictionary[Any, dict[Saving, Any]]" = weakref.WeakKeyDictionary()


def save_async(
    path: Path,
    data: Any,
    *,
    metadata: Mapping[str, str] | None = None,
    stream: Any = None,
    durable: bool = True,
    host_memory: int | str | None = None,
    overlap: Any = None,
) -> Save:
    """Captures a dict or a nested state in host memory, and writes it in the background as `save`.

    On return anything in it may be changed: on the host at once, and on the GPU in the current
    stream's order. `host_memory`, such as "8G", caps what unwritten saves hold; past it, the call
    waits for the disk.

    `overlap` is an optimizer, or a list of them. Its parameters and state are captured while
    training goes on, and its next `step` waits for that. Nothing else may change them meanwhile.

    Saves to one name land in the order of their calls. `host_memory` is by default half of what is
    available, shared among the host's ranks, and a state that is larger is not overlapped. That
    memory is pinned as far as the budget allows, and is kept for the next save. `trim` gives back
    the pinned part, and the system takes the rest when it needs it.
    """
    check_name(path, False, _OTHER_CHECKPOINTS)
    if not is_container(data):
        raise TypeError(f"save_async takes a dict or a nested state, not {type(data).__name__}")
    budget, optimizers, handle = size_of(host_memory), _optimizers(overlap), handle_of(stream)
    report_failures()
    views, pairs = Contents.of(data, metadata, handle)
    stepped = set().union(*map(_stepped_memory, optimizers))
    sources = []
    for name, view in views.items():
        tensor = describe(name, view, fortran=False)
        # Strides cannot address half of a byte.
        halves = view.dtype.name == FLOAT4_PAIR and view.is_dense()
        sources.append(
            (tensor, () if halves else view.strides, (view.address, tensor[5]) in stepped)
        )
    ours = Stream.behind(list(views.values()), handle)
    snapshot = _native.snapshot_start(
        ours.device, ours.handle, os.fsencode(path), sources, pairs, budget, durable
    )
    saving = Saving(path, snapshot, views)
    del snapshot
    try:
        saving.start()
        for device, theirs in {(v.device, s) for v in views.values() for s in v.streams}:
            if device is not None:
                Stream(device, theirs).follow(ours)
        for optimizer in optimizers:
            _hold_next_step(optimizer, saving)
        return Save(saving)
    except BaseException:
        # After Ctrl-C here, the save may have no thread, and the next step no hook that holds it.
        saving.finish()
        raise
