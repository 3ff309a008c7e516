"""Moving a module between the host and a GPU."""

import contextlib
import threading
from collections.abc import Callable, Iterator, Mapping
from typing import Any, TypeVar

import torch

from tailrace import _dtypes
from tailrace._protocols import is_plain_tensor, view_of
from tailrace._read_ahead import Key, Prepared, ReadAhead
from tailrace._streams import Stream, has_gpu

Module = TypeVar("Module", bound=torch.nn.Module)

_FREE_LATER_BYTES = 64 << 20


def is_plain(tensor: Any) -> bool:
    """Whether a copy of its elements is all that its `.to(device)` would make."""
    if not is_plain_tensor(tensor):
        return False
    try:
        _dtypes.from_torch(tensor.dtype)
    except TypeError:
        return False
    return True


def crosses_the_link(source: torch.device, target: torch.device) -> bool:
    return {source.type, target.type} == {"cpu", "cuda"} and has_gpu()


def copies_of(tensors: Mapping[Key, torch.Tensor], device: torch.device) -> ReadAhead[Key]:
    """Gives what `.to(device)` would of each plain tensor, fastest in the mapping's order."""

    def prepare(keys: list[Key]) -> Prepared:
        copies = [torch.empty_like(tensors[key], device=device) for key in keys]
        pairs = [
            (view_of(copy, None, "a result"), view_of(tensors[key], None, "a tensor"))
            for key, copy in zip(keys, copies, strict=True)
        ]
        stream = Stream.behind([view for pair in pairs for view in pair], None)
        return copies, lambda: stream.copy(pairs)

    return ReadAhead({key: tensor.nbytes for key, tensor in tensors.items()}, prepare)


def _tensors_of(module: torch.nn.Module) -> Iterator[torch.Tensor]:
    """In the order in which `Module.to` visits them."""
    for child in module.children():
        yield from _tensors_of(child)
    for parameter in module.parameters(recurse=False):
        yield parameter
        if parameter.grad is not None:
            yield parameter.grad
    yield from module.buffers(recurse=False)


class _AnswerTo(torch.overrides.TorchFunctionMode):  # type: ignore[misc]
    """Answers the calls of `Tensor.to` that `Module.to` makes, and lets all others pass."""

    def __init__(self, module: torch.nn.Module, device: torch.device) -> None:
        super().__init__()
        self._arguments = (device, None, False)
        tensors = {
            id(tensor): tensor
            for tensor in _tensors_of(module)
            if is_plain(tensor) and crosses_the_link(tensor.device, device)
        }
        self._addresses = {key: tensor.data_ptr() for key, tensor in tensors.items()}
        self.copies = copies_of(tensors, device)
        self.left_on_host: list[torch.Tensor] = []

    def __torch_function__(
        self, function: Callable[..., Any], _: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        if function is torch.Tensor.to and not kwargs and self._is_expected(*args):
            if args[0].is_cpu:
                self.left_on_host.append(args[0].detach())
            return self.copies.take(id(args[0]))
        return function(*args, **(kwargs or {}))

    def _is_expected(self, tensor: torch.Tensor, *arguments: Any) -> bool:
        return (
            id(tensor) in self._addresses
            and arguments == self._arguments
            and tensor.data_ptr() == self._addresses[id(tensor)]  # a tied one has moved already
            and not (tensor.requires_grad and torch.is_grad_enabled())
        )


def move(module: Module, device: torch.device | str | int) -> Module:
    """`module.to(device)`, with the copies between the host and a GPU at the speed of the link.

    The module's own `to` runs, so ties, gradients, strides and the identity of parameters are what
    PyTorch makes them. Sparse tensors and subclasses of tensors are copied by PyTorch. The host
    memory that a large module leaves is freed by a thread, just after the call returns.
    """
    if not isinstance(module, torch.nn.Module):
        raise TypeError(
            f"move takes a torch.nn.Module, not {type(module).__name__}: "
            "for tensors, see tailrace.to_device and tailrace.to_host"
        )
    device = torch.device(device)
    with _AnswerTo(module, device) as mode, contextlib.closing(mode.copies):
        module.to(device)
    left = mode.left_on_host
    del mode  # which refers to the old buffers
    # Giving pages back to the system can take longer than copying them did.
    if sum(tensor.nbytes for tensor in left) >= _FREE_LATER_BYTES:
        threading.Thread(target=left.clear, name="tailrace-free").start()
    return module
