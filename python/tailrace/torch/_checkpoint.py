"""The parts for torch.distributed.checkpoint. PyTorch plans, and these move the bytes."""

from tailrace.torch._checkpoint_files import Reader, Writer
from tailrace.torch._checkpoint_stager import Stager

__all__ = ["Reader", "Stager", "Writer"]
