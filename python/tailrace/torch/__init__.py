"""Whole jobs for PyTorch. Unlike `tailrace` itself, importing this imports PyTorch."""

from tailrace.torch._checkpoint import Reader, Stager, Writer
from tailrace.torch._loader import DataLoader
from tailrace.torch._move import move
from tailrace.torch._offload import Offload, offload
from tailrace.torch._pretrained import from_pretrained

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
