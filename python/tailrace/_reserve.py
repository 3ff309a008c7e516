"""Having PyTorch ask the driver once for many large tensors, and not once for each.

PyTorch keeps a block that is freed, and cuts the next tensors from it. Each of them still has a
storage of its own.
"""

import contextlib
import importlib
import math

from tailrace._stored import Parts

# PyTorch keeps tensors up to this size in a pool of their own, and rounds sizes up to the second.
SMALL_BYTES = 1 << 20
_ROUNDING = 512

# One tensor keeps its whole block from the driver, so the blocks of a load are moderate.
_BLOCK_BYTES = 512 << 20


def _spare_bytes(device: int) -> float:
    """What PyTorch has ready for large tensors. Infinite if it would not cut up every block."""
    cuda = importlib.import_module("torch").cuda
    cuda.init()  # before which it has no statistics
    stats = cuda.memory_stats(device) if cuda.get_allocator_backend() == "native" else {}
    if stats.get("max_split_size") not in (-1, 2**64 - 1):  # either stands for no limit
        return math.inf
    return float(
        stats["reserved_bytes.large_pool.current"] - stats["active_bytes.large_pool.current"]
    )


def _add_block(size: int, device: int) -> None:
    torch = importlib.import_module("torch")
    with contextlib.suppress(torch.cuda.OutOfMemoryError):
        torch.empty(size, dtype=torch.uint8, device=f"cuda:{device}")


def reserve_at_once(size: int, device: int) -> None:
    """For tensors that will be freed together, as a model's are."""
    if _spare_bytes(device) < size:
        _add_block(size, device)


class Reserve:
    """Adds a block whenever the tensors of `parts` have used up the one before."""

    def __init__(self, parts: Parts, device: int) -> None:
        self.parts, self.device = parts, device
        self.spare: float | None = None

    def _size(self, number: int) -> int:
        part, dtype = self.parts[number]
        size = math.prod(part.shape) * dtype.itemsize
        return size + -size % _ROUNDING if size > SMALL_BYTES else 0

    def before(self, number: int) -> None:
        """Call this before the tensor of each large part is made."""
        size = self._size(number)
        if self.spare is None:
            self.spare = _spare_bytes(self.device)
        if self.spare < size:
            block = 0
            for later in range(number, len(self.parts)):
                if block + self._size(later) > _BLOCK_BYTES:
                    break
                block += self._size(later)
            _add_block(block, self.device)
            self.spare = block
        self.spare = max(self.spare - size, 0)
