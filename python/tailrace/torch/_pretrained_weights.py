"""A checkpoint's tensors in the forms that the loaders of transformers and diffusers take."""

import math
import threading
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import torch

from tailrace import _read_ahead
from tailrace._frameworks import Maker
from tailrace._load import load
from tailrace._read_ahead import ReadAhead
from tailrace._reserve import reserve_at_once
from tailrace._safe_open import OpenFiles, size_of
from tailrace._streams import has_gpu
from tailrace.torch._move import copies_of, is_plain

_CAST_ON_THE_WAY = (torch.float16, torch.bfloat16, torch.float32)


def _numbered(device: Any) -> torch.device:
    device = torch.device(device)
    if device.type == "cuda" and device.index is None:
        return torch.device("cuda", torch.cuda.current_device())
    return device


class Checkpoint:
    """The files of a transformers model. Its loader takes them in the order of `sort_key`.

    Tensors go to the GPU as they are stored and are cast there, so that reading ahead need not know
    which dtype each will get. A large one is cast on the way instead, to spare the GPU's memory.
    """

    def __init__(
        self,
        files: list[str],
        sort_key: Callable[[str], Any],
        map_pickled: Callable[[str], Mapping[str, Any]],
    ) -> None:
        self.files = files
        self.early_bytes = 0
        self._lock = threading.Lock()
        self._readers: dict[torch.device, ReadAhead[str]] = {}
        self._open = OpenFiles(files if str(files[0]).endswith(".safetensors") else [])
        self._mapped: dict[str, Any] = {}
        if not self._open.files:
            self._mapped = {k: v for file in files for k, v in map_pickled(file).items()}
        plain = [name for name, value in self._mapped.items() if is_plain(value)]
        self._names = sorted([*self._open.tensors, *plain], key=sort_key)

    def state_dict(self) -> dict[str, Any]:
        return self._mapped | {name: _Unread(self, name) for name in self._names}

    def count_elements(self) -> int:
        tensors = self._mapped or self._open.tensors
        return sum(math.prod(tensors[name].shape) for name in self._names)

    def begin(self, device: torch.device, room: int) -> None:
        """Starts to read the first tensors, as many as fit in `room` bytes."""
        device = _numbered(device)
        reader = self._reader(device)
        self.early_bytes = reader.size_of_next(room)
        if device.type == "cuda":
            reserve_at_once(self.early_bytes, device.index)
        reader.begin(room)

    def close(self) -> None:
        with self._lock:
            for reader in self._readers.values():
                reader.close()

    def take(self, name: str, device: torch.device, dtype: torch.dtype | None) -> torch.Tensor:
        if name in self._mapped:
            mapped = self._mapped[name]
            if mapped.nbytes > _read_ahead.LARGEST_BATCH and dtype not in (None, mapped.dtype):
                return mapped.to(device, dtype)
            return self._reader(device).take(name).to(dtype=dtype)
        stored = self._open.tensors[name]
        if size_of(stored) > _read_ahead.LARGEST_BATCH and dtype in _CAST_ON_THE_WAY:
            found = load(stored.source.path, "torch", keys=[name], dtype=dtype, device=device)
            return found[name].to(dtype=dtype)
        return self._reader(device).take(name).owner.to(dtype=dtype)

    def _reader(self, device: torch.device) -> ReadAhead[str]:
        with self._lock:
            if device not in self._readers:
                self._readers[device] = self._new_reader(device)
            return self._readers[device]

    def _new_reader(self, device: torch.device) -> ReadAhead[str]:
        if self._mapped:
            return copies_of({name: self._mapped[name] for name in self._names}, device)
        kind = "pageable" if device.type == "cpu" and has_gpu() else "device"
        return self._open.read_ahead(self._names, Maker("torch", kind, device.index or 0, False))


class _Unread:
    """Stands for a tensor, of which transformers asks only `tensor[...].to(device, dtype)`."""

    def __init__(self, checkpoint: Checkpoint, name: str) -> None:
        self._checkpoint, self._name = checkpoint, name

    def __getitem__(self, index: Any) -> "_Unread":
        if index is not ...:
            raise TypeError(f"{self._name} was indexed with {index!r}")
        return self

    def to(self, device: Any, dtype: torch.dtype | None = None) -> torch.Tensor:
        return self._checkpoint.take(self._name, _numbered(device), dtype)


class Uploaded(dict[str, Any]):
    """A file that diffusers has mapped. As it goes through `items`, they are on the device."""

    def __init__(
        self,
        mapped: Mapping[str, Any],
        wanted: Mapping[str, torch.Tensor],
        device: torch.device,
    ) -> None:
        super().__init__(mapped)
        self.was_listed = False
        # A large tensor that is to be cast stays, for diffusers to cast on the host.
        self._moving = {
            name: tensor
            for name, tensor in mapped.items()
            if name in wanted
            and is_plain(tensor)
            and (tensor.nbytes <= _read_ahead.LARGEST_BATCH or tensor.dtype == wanted[name].dtype)
        }
        self._copies = copies_of(self._moving, device)

    def items(self) -> Iterator[tuple[str, Any]]:  # type: ignore[override]
        self.was_listed = True
        for name, tensor in super().items():
            yield name, self._copies.take(name) if name in self._moving else tensor

    def close(self) -> None:
        self._copies.close()
