"""Moving a training batch to the device, with the result that its `.to(device)` would give.

Small tensors go as one copy, and the other plain arrays as one job. Whatever has a meaning beyond
its bytes is moved by its own `.to`.
"""

import contextlib
import dataclasses
import functools
import sys
import threading
import warnings
from collections.abc import Callable
from typing import Any

import numpy as np

from tailrace import _tree
from tailrace._copy import job_into_new
from tailrace._frameworks import Maker
from tailrace._protocols import framework_of, is_array, is_plain_tensor
from tailrace._small_fields import Field, FieldUploader, SmallFields, filled
from tailrace._streams import Stream, has_gpu


class _Moved:
    """Hides what its own `.to` has moved from the job that copies the rest."""

    def __init__(self, value: Any) -> None:
        self.value = value


def _is_numeric_array(leaf: Any) -> bool:
    """Text, such as the names of files, stays on the host."""
    if isinstance(leaf, np.ndarray | np.generic):
        return leaf.dtype.kind not in "SUT"
    return not isinstance(leaf, bytes) and is_array(leaf)


def _is_only_data(leaf: Any) -> bool:
    """Whether it is one of PyTorch's tensors that means no more than its elements."""
    is_tensor = type(leaf) is sys.modules["torch"].Tensor
    return is_tensor and is_plain_tensor(leaf) and not leaf.requires_grad


def _moves_itself(node: Any) -> bool:
    if framework_of(node) == "torch":
        return not _is_only_data(node)
    if isinstance(node, type) or not callable(getattr(type(node), "to", None)) or is_array(node):
        return False
    # The `.to` of these only moves their tensors, which one job does faster.
    return not (_tree.is_packed_sequence(node) or type(node).__module__.startswith("transformers."))


class BatchMover:
    """Make it on the thread that uses the batches. `send` may then be called on another."""

    def __init__(
        self, device: int, framework: str | None, moves: Callable[[Any], bool] = _is_numeric_array
    ) -> None:
        """Arrays that `moves` rejects stay where they are."""
        self.device = device
        self._stream = Stream.create(device)
        self._framework = framework
        self._moves = moves
        self._uploader = FieldUploader(device)
        self._warned: set[type] = set()
        self._device: Any = f"cuda:{device}" if has_gpu() else "cpu"
        self._users_thread = threading.get_ident()
        self._users_stream = None
        if torch := sys.modules.get("torch"):
            self._device = torch.device(self._device)
            if has_gpu() and torch.cuda.is_initialized():
                self._users_stream = torch.cuda.current_stream(device)

    def send(
        self, batch: Any, prepare: Callable[[Any], None] = lambda _: None
    ) -> Callable[[], Any]:
        """Copies the batch, whose memory may then be reused. It may be `SmallFields` already.

        `prepare` first gets each of PyTorch's tensors that is to be copied and is no `Field` yet.
        Call the result on the thread that uses the batch, to get it.
        """
        if self._framework not in (None, "torch"):
            return self._send_arrays(batch)
        if type(batch) is not SmallFields and hasattr(sys.modules.get("torch"), "Tensor"):
            batch = SmallFields(batch)
        fields = batch if type(batch) is SmallFields else None
        if fields:
            if fields.is_whole:
                return lambda: filled(fields.outline, self._uploader.upload(fields))
            batch, fields.outline = fields.outline, None  # the result must hold no source
        take_out = functools.partial(self._take_out, fields, prepare)
        finish = self._send_arrays(_tree.transform(batch, "batch", take_out, _moves_itself))

        def put_back() -> Any:
            tensors = self._uploader.upload(fields) if fields else []
            return _tree.transform(finish(), "batch", functools.partial(_put_back, tensors))

        return put_back

    def _send_arrays(self, batch: Any) -> Callable[[], Any]:
        stream = self._stream.handle
        job = job_into_new(batch, "batch", stream, self.device, self._maker_for, self._moves)
        dataclasses.replace(job, finish=lambda: None).run()
        return job.finish

    def _maker_for(self, array: Any, device: int) -> Maker:
        strides = None
        if framework_of(array) == "torch":  # keeps channels_last and its like
            strides = sys.modules["torch"].empty_like(array, device="meta").stride()
        framework = self._framework or framework_of(array)
        return Maker(framework, "device", device, ahead=True, strides=strides)

    def _take_out(
        self, fields: SmallFields | None, prepare: Callable[[Any], None], leaf: Any, path: str
    ) -> Any:
        """Puts a stand-in for what the job is not to copy."""
        if _moves_itself(leaf):
            return self._move_by_its_own_to(leaf, path)
        if not (fields and framework_of(leaf) == "torch"):
            return leaf
        prepare(leaf)
        return fields.take(leaf)

    def _move_by_its_own_to(self, leaf: Any, path: str) -> _Moved:
        with contextlib.ExitStack() as scope:
            # PyTorch reuses memory in the order of the stream that it was allocated on.
            if self._users_stream is not None and threading.get_ident() != self._users_thread:
                scope.enter_context(sys.modules["torch"].cuda.stream(self._users_stream))
            try:
                moved = leaf.to(self._device)
            except (TypeError, ValueError, AttributeError) as error:  # as from a `.to(unit)`
                self._warn_once(type(leaf), f"{path} is not moved, as its .to() failed: {error}")
                return _Moved(leaf)
            if moved is leaf and framework_of(leaf) == "torch":
                moved = leaf.clone()  # the producer may reuse its memory
                vars(moved).update(vars(leaf) | vars(moved))
        return _Moved(leaf if moved is None else moved)

    def _warn_once(self, kind: type, message: str) -> None:
        if kind not in self._warned:
            self._warned.add(kind)
            warnings.warn(message, RuntimeWarning, stacklevel=2)


def _put_back(tensors: list[Any], leaf: Any, _: str) -> Any:
    if type(leaf) is Field:
        return tensors[leaf]
    return leaf.value if isinstance(leaf, _Moved) else leaf
