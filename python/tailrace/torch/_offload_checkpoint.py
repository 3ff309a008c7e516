"""Finding a model's tensors in its checkpoint, without reading them."""

import mmap
import os
import pathlib
import warnings
from collections.abc import Iterator
from typing import Any, NamedTuple

import torch

from tailrace._errors import InvalidArgumentError, UnsupportedError
from tailrace._load import Path
from tailrace._stored import Stored, TensorFile

# Without it, Linux refuses a private mapping that is larger than RAM. Python names it from 3.13.
_MAP_NORESERVE = 0x4000

_MUCH_RAM = 256 << 20


class InFile(NamedTuple):
    stored: Stored
    mapping: mmap.mmap

    def is_cut_short(self) -> bool:
        """Touching the mapping would then end the process."""
        return self.mapping.size() < len(self.mapping)


class Found(NamedTuple):
    values: Any  # a tensor on the CPU
    in_file: InFile | None = None  # if the file has exactly its bytes


class _Lookup:
    def __init__(self, file: TensorFile, path: Path, model: Any) -> None:
        # Only in safetensors does every tensor lie as it does in memory.
        if file.handle is None or file.npy or not file.seekable:
            raise UnsupportedError(f"{os.fsdecode(path)} is no safetensors file, index or folder")
        self._stored = {stored.name: stored for stored in file.stored}
        self._mappings: dict[str, mmap.mmap] = {}
        # A transformers checkpoint may have been saved with or without the model's head.
        self._prefix = f"{getattr(model, 'base_model_prefix', '')}."

    def _mapped(self, stored: Stored) -> Any:
        """It takes no RAM of its own until it is written to, which never changes the file."""
        shape, dtype = stored.shape_and_dtype()
        like = torch.empty(shape, dtype=getattr(torch, dtype.name), device="meta")
        if like.numel() == 0:
            return torch.empty_like(like, device="cpu")
        path = stored.source.path
        if path not in self._mappings:
            with pathlib.Path(path).open("rb") as file:
                flags = mmap.MAP_PRIVATE | _MAP_NORESERVE
                self._mappings[path] = mmap.mmap(file.fileno(), 0, flags)
        mapping = self._mappings[path]
        flat = torch.frombuffer(mapping, dtype=like.dtype, count=like.numel(), offset=stored.offset)
        return flat.view(shape)

    def find(self, names: list[str], tensor: Any) -> Found | None:
        """`names` are all those of one tensor."""
        others = [
            n for name in names for n in (name.removeprefix(self._prefix), self._prefix + name)
        ]
        present = [self._stored[name] for name in names if name in self._stored]
        present = present or [self._stored[name] for name in others if name in self._stored]
        if not present:
            return None
        first = present[0]
        values = self._mapped(first)
        if values.shape != tensor.shape:
            raise InvalidArgumentError(
                f"{names[0]} has the shape {tuple(tensor.shape)} in the model, "
                f"and {first.shape} in the checkpoint"
            )
        for other in present[1:]:
            if not same_bytes(values, self._mapped(other)):
                raise InvalidArgumentError(
                    f"the model ties {first.name} to {other.name}, which differ in the checkpoint"
                )
        if values.dtype == tensor.dtype and tensor.is_contiguous() and values.numel() > 0:
            return Found(values, InFile(first, self._mappings[first.source.path]))
        return Found(torch.empty_like(tensor, device="cpu").copy_(values))


def same_bytes(a: Any, b: Any) -> bool:
    if (a.shape, a.dtype) != (b.shape, b.dtype):
        return False
    return bool(torch.equal(*(t.reshape(-1).view(torch.uint8) for t in (a, b))))


def members(model: Any, kind: str) -> Iterator[tuple[str, Any, str, Any]]:
    """Each name of each of the "_parameters" or "_buffers", with its module, key and tensor."""
    for prefix, module in model.named_modules(remove_duplicate=False):
        for key, tensor in getattr(module, kind).items():
            if tensor is not None:
                yield f"{prefix}.{key}".removeprefix("."), module, key, tensor


def _computed_buffers(model: Any, module: Any) -> dict[int, Found]:
    """The meta buffers of a module that no checkpoint has, as far as its own code fills them in.

    That code runs on meta copies of the module's other tensors, which so keep their values.
    """
    stand_in = object.__new__(type(module))
    stand_in.__dict__.update(module.__dict__, _modules={})
    unsaved = module._non_persistent_buffers_set
    stand_in._parameters, stand_in._buffers = (
        {
            key: t if t is None else torch.empty_like(t, device="cpu" if key in unsaved else "meta")
            for key, t in table.items()
        }
        for table in (module._parameters, module._buffers)
    )
    blank = dict(stand_in._buffers)
    with torch.no_grad():
        if hasattr(model, "_init_weights"):
            model._init_weights(stand_in)
        elif hasattr(stand_in, "reset_parameters"):
            stand_in.reset_parameters()
    return {
        id(module._buffers[key]): Found(made.to(module._buffers[key].dtype))
        for key, made in stand_in._buffers.items()
        if key in unsaved and made is not None and not made.is_meta
        if made is not blank[key] or made._version > 0
    }


def find_in_checkpoint(model: Any, file: TensorFile, path: Path) -> dict[int, Found]:
    """By the ids of the model's tensors. One that the checkpoint lacks keeps its own values."""
    lookup = _Lookup(file, path, model)
    tensors: dict[int, tuple[Any, list[str]]] = {}
    found: dict[int, Found] = {}
    for name, module, key, tensor in (*members(model, "_parameters"), *members(model, "_buffers")):
        tensors.setdefault(id(tensor), (tensor, []))[1].append(name)
        if tensor.is_meta and key in module._non_persistent_buffers_set and id(tensor) not in found:
            found |= _computed_buffers(model, module)
    unsaved = {
        id(module._buffers.get(key))
        for module in model.modules()
        for key in module._non_persistent_buffers_set
    }
    lacking = []
    for identity, (tensor, names) in tensors.items():
        if identity in found or (identity in unsaved and not tensor.is_meta):
            continue
        if one := lookup.find(names, tensor):
            found[identity] = one
        elif tensor.is_meta or isinstance(tensor, torch.nn.Parameter):
            lacking.append(names[0])
    if lacking:
        more = f" and {len(lacking) - 3} more" if len(lacking) > 3 else ""
        raise KeyError(f"{os.fsdecode(path)} lacks {', '.join(lacking[:3])}{more}")
    if (size := sum(one.values.nbytes for one in found.values() if not one.in_file)) > _MUCH_RAM:
        warnings.warn(
            f"{size >> 20} MiB of weights were converted in RAM: to stream them from "
            f"{os.fsdecode(path)}, give the model the checkpoint's dtype",
            RuntimeWarning,
            stacklevel=4,
        )
    return found
