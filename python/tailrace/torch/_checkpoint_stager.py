"""Copying a state to the host, for `torch.distributed.checkpoint.async_save`."""

# mypy: disable-error-code="import-not-found, misc"

import copy
import dataclasses
import threading
import weakref
from collections import OrderedDict
from collections.abc import Callable
from typing import Any

import torch
from torch.distributed.checkpoint.staging import AsyncStager, DefaultStager, StagingOptions

from tailrace import _dtypes, _native
from tailrace._protocols import is_plain_tensor, views_of
from tailrace._save_async import size_of
from tailrace._streams import Stream
from tailrace._view import View, dense_strides

_ALIGNMENT = 256

# A save lets go of its state a moment after its future is done.
_GRACE_SECONDS = 0.02


def is_plain(tensor: Any) -> bool:
    return is_plain_tensor(tensor) and tensor.device.type in ("cpu", "cuda")


def _rebuild(node: Any, leaf: Callable[[Any], Any]) -> Any:
    """A copy of the containers, and of wrappers such as DTensor, around new leaves."""
    kind = type(node)
    if kind in (dict, OrderedDict):
        made = copy.copy(node)
        made.update((key, _rebuild(item, leaf)) for key, item in node.items())
        return made
    if kind in (list, tuple):
        return kind(_rebuild(item, leaf) for item in node)
    if isinstance(node, torch.Tensor) and hasattr(node, "__tensor_flatten__"):
        names, context = node.__tensor_flatten__()
        inner = {name: getattr(node, name) for name in names}
        inner |= {k: _rebuild(v, leaf) for k, v in inner.items() if isinstance(v, torch.Tensor)}
        return kind.__tensor_unflatten__(inner, context, node.size(), node.stride())
    return leaf(node)


def _plain_tensors(node: Any, found: dict[int, Any]) -> dict[int, Any]:
    """Those that `_rebuild` reaches, by their identity."""
    if type(node) in (dict, OrderedDict, list, tuple):
        for item in node.values() if isinstance(node, dict) else node:
            _plain_tensors(item, found)
    elif is_plain(node):
        found[id(node)] = node
    elif isinstance(node, torch.Tensor) and hasattr(node, "__tensor_flatten__"):
        for name in node.__tensor_flatten__()[0]:
            _plain_tensors(getattr(node, name), found)
    return found


class _Staged(dict[str, Any]):
    """Unlike a dict, it can be watched by a weak reference."""

    def __reduce__(self) -> tuple[Any, ...]:
        return dict, (dict(self),)


@dataclasses.dataclass(eq=False)
class _Block:
    memory: View  # of bytes
    free: threading.Event = dataclasses.field(default_factory=threading.Event)


def _others_may_be_saving() -> bool:
    ours = (threading.current_thread(), threading.main_thread())
    return any(not thread.daemon and thread not in ours for thread in threading.enumerate())


class Stager(AsyncStager):
    """An `async_stager` for `async_save`. Keep one for the whole run, since it reuses its memory.

    That memory is pinned if the pinned budget has room. A staged state is valid while the dict that
    `stage` gave is alive. If earlier ones hold so much that another would pass `host_memory`, then
    `stage` waits for their saves. It always takes room for one whole state.
    """

    __module__ = "tailrace.torch"
    _synchronize_after_execute = False

    def __init__(self, host_memory: int | str | None = None) -> None:
        self._budget = size_of(host_memory)
        self._blocks: list[_Block] = []
        self._lock = threading.Lock()

    def stage(self, state_dict: dict[str, Any]) -> dict[str, Any]:
        """A copy of the state on the CPU, which is complete on return."""
        state = dict(state_dict)
        tensors = _plain_tensors(state, {})
        described = views_of(list(tensors.values()), None, lambda: ["a tensor"] * len(tensors))
        views = dict(zip(tensors, described, strict=True))
        offsets, size = {}, 0
        for view in views.values():
            if view.layout not in offsets:  # tied tensors are copied once
                offsets[view.layout] = size, view
                size += -(-view.nbytes // _ALIGNMENT) * _ALIGNMENT
        stream = Stream.behind(described, None)
        block = self._take(max(size, 1), stream.device)
        staged = _Staged()
        weakref.finalize(staged, block.free.set)

        start = block.memory.address
        pairs = [
            (View(None, start + at, v.shape, dense_strides(v.shape, v.dtype.itemsize), v.dtype), v)
            for at, v in offsets.values()
        ]
        memory = block.memory.as_raw_numpy().view("u1")

        def on_host(leaf: Any) -> Any:
            if leaf is None or type(leaf) in (bool, int, float, str, bytes):
                return leaf
            if id(leaf) not in views:
                return DefaultStager(StagingOptions(False, False, False, False)).stage(leaf)
            at, view = offsets[views[id(leaf)].layout]
            if not view.nbytes:
                return torch.empty(view.shape, dtype=leaf.dtype, device="cpu")
            # Each has a storage of just its own bytes, or PyTorch's writer would copy it again.
            flat = torch.frombuffer(memory[at : at + view.nbytes], dtype=leaf.dtype)
            return flat.view(view.shape)

        # The new tensors are made while the link works.
        stream.copy(pair for pair in pairs if pair[1].device is None)
        try:
            stream.copy((pair for pair in pairs if pair[1].device is not None), wait=False)
            with torch.no_grad():
                staged.update(_rebuild(state, on_host))
        finally:
            stream.copy([])
        return staged

    def _take(self, size: int, device: int) -> _Block:
        with self._lock:
            while self._blocks:
                if not any(block.free.is_set() for block in self._blocks):
                    self._blocks[0].free.wait(_GRACE_SECONDS)
                for block in [block for block in self._blocks if block.free.is_set()]:
                    self._blocks.remove(block)
                    if block.memory.nbytes >= size:
                        return self._use(block.memory)
                held = sum(block.memory.nbytes for block in self._blocks)
                if held + size <= self._budget or not _others_may_be_saving():
                    break
            owner, address = _native.host_block(device, size)
            return self._use(View(owner, address, (size,), (1,), _dtypes.from_name("uint8")))

    def _use(self, memory: View) -> _Block:
        self._blocks.append(_Block(memory))
        return self._blocks[-1]

    def synchronize_staging(self) -> None:
        """There is nothing to wait for."""

    def close(self) -> None:
        """Lets go of the memory. Staged states keep their part of it."""
        with self._lock:
            self._blocks.clear()
