"""Whole jobs for PyTorch. Unlike `tailrace` itself, importing this imports PyTorch."""

import importlib
from typing import TYPE_CHECKING, Any

from tailrace.torch._loader import DataLoader
from tailrace.torch._move import move
from tailrace.torch._offload import Offload, offload
from tailrace.torch._pretrained import from_pretrained

if TYPE_CHECKING:
    from tailrace.torch._checkpoint import Reader, Stager, Writer

__all__ = [
    "DataLoader",
    "Offload",
    "Reader",
    "Stager",
    "Writer",
    "from_pretrained",
    "move",
    "offload",
]


def __getattr__(name: str) -> Any:
    """These three need torch.distributed.checkpoint, which takes a second to import."""
    if name not in ("Reader", "Stager", "Writer"):
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module("tailrace.torch._checkpoint"), name)
