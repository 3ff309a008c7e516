"""Whole jobs for PyTorch. Unlike `tailrace` itself, importing this imports PyTorch."""

from tailrace.torch._loader import DataLoader
from tailrace.torch._move import move
from tailrace.torch._pretrained import from_pretrained

__all__ = ["DataLoader", "from_pretrained", "move"]
