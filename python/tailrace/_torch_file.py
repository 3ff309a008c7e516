"""The files that `torch.save` writes.

PyTorch's own `weights_only` reader parses them, over a mapping of the file whose pages stay
untouched. That tells where each storage lies, and Tailrace then reads the bytes.
"""

import collections
import contextlib
import copy
import functools
import importlib
import itertools
import os
import pickle
import re
import tempfile
import zipfile
from collections.abc import Callable
from pathlib import Path
from typing import IO, Any, NamedTuple

from tailrace import _dtypes
from tailrace._dtypes import DType
from tailrace._errors import BadFileError, UnsupportedError
from tailrace._stored import Stored, TensorFile
from tailrace._zip import MAGICS, Archive, blaming, open_archive

# A pickled number at the start of the files that PyTorch wrote before 1.6.
LEGACY_MAGIC = bytes.fromhex("8a0a6cfc9c46f9206aa85019")

# Protocol 3 stores bytes with the first two, and every later one starts with the last.
_NEWER_OPCODES = (pickle.BINBYTES, pickle.SHORT_BINBYTES, pickle.FRAME)

_MAX_CONTAINERS = 1 << 22
_MAX_DEPTH = 128


def is_torch_archive(archive: Archive) -> bool:
    return any(name.partition("/")[2] == "data.pkl" for name in archive.zip.namelist())


def _import_torch(path: str) -> Any:
    try:
        torch = importlib.import_module("torch")
    except ImportError:
        raise UnsupportedError(f"{path}: reading PyTorch's format needs PyTorch") from None
    if torch.__version__ < (2, 6):
        raise UnsupportedError(f"{path}: a PyTorch older than 2.6 may run code from the file")
    return torch


def _name_of(file: IO[bytes]) -> str:
    """Leads to the same file, even once its path has been replaced."""
    return f"/proc/self/fd/{file.fileno()}"


def _unpickle(file: IO[bytes], path: str, location: Any, mmap: bool = False) -> Any:
    torch = _import_torch(path)
    try:
        return torch.load(_name_of(file), map_location=location, weights_only=True, mmap=mmap)
    except (MemoryError, torch.cuda.OutOfMemoryError):
        raise
    except Exception as error:  # a damaged pickle can raise any
        text = str(error)
        if isinstance(error, pickle.UnpicklingError) and (needed := re.search(r"GLOBAL \S+", text)):
            raise UnsupportedError(
                f"{path}: the pickle needs code, which is never run: {needed[0][7:200]!r}"
            ) from None
        if any(f"Unsupported operand {code[0]}" in text for code in _NEWER_OPCODES):
            raise UnsupportedError(
                f"{path}: PyTorch cannot safely read its pickle_protocol: save it with the default"
            ) from None
        cause = text.rpartition("WeightsUnpickler error:")[2].strip().partition("\n")[0]
        sound = "TorchScript" in text or "not in the zipfile format" in text
        kind = UnsupportedError if sound else BadFileError
        raise kind(f"{path}: PyTorch cannot read it: {cause[:300] or type(error)!r}") from None


class _Mapped(NamedTuple):
    """A file whose storages lie in it as they do in memory."""

    archive: Archive
    contents: Any  # with tensors that look at the mapping
    storages: list[Any]  # in the order in which the pickle names them
    base: int  # the address of the file's first byte

    def stored_bytes(self) -> list[tuple[Stored, DType]]:
        source, byte = self.archive.source, _dtypes.from_name("uint8")
        return [
            (Stored("", (s.nbytes(),), byte, False, source, max(s.data_ptr() - self.base, 0)), byte)
            for s in self.storages
        ]


def _map(file: IO[bytes], path: str, closing: contextlib.ExitStack) -> _Mapped | None:
    """None where only PyTorch itself can get at the bytes."""
    if not os.pread(file.fileno(), len(MAGICS[0]), 0).startswith(MAGICS):
        return None
    archive = open_archive(file, path, closing)
    records = set()
    for member in archive.zip.infolist():
        name = member.filename.partition("/")[2]
        if name == "byteorder":
            with blaming(path), archive.zip.open(member) as order:
                if order.read(16) != b"little":
                    return None
        elif name.startswith("data/") and member.file_size:
            if (member.compress_type, member.compress_size) != (
                zipfile.ZIP_STORED,
                member.file_size,
            ):
                return None
            records.add((archive.offset_of(member), member.file_size))

    storages = []

    def keep(storage: Any, _location: str) -> Any:
        storages.append(storage)
        return storage

    try:
        contents = _unpickle(file, path, keep, mmap=True)
    except BadFileError:  # some subclasses refuse a function as the location
        return None
    found = {(storage.data_ptr(), storage.nbytes()) for storage in storages if storage.nbytes()}
    base = min(found)[0] - min(records)[0] if found and records else 0
    if {(address - base, size) for address, size in found} != records:
        return None
    return _Mapped(archive, contents, storages, base)


def _rewrite(file: IO[bytes], path: str, closing: contextlib.ExitStack) -> _Mapped:
    """Has PyTorch write a file that cannot be mapped as a temporary one that can."""
    contents = _unpickle(file, path, "cpu")
    rewritten = closing.enter_context(tempfile.TemporaryFile())  # noqa: SIM115
    _import_torch(path).save(contents, _name_of(rewritten))
    if mapped := _map(rewritten, path, closing):
        return mapped
    raise UnsupportedError(f'{path}: it can only be loaded whole, with framework="torch"')


class _Replacer:
    """A recursive closure would be a cycle, and keep the arrays until the collector runs."""

    def __init__(
        self, path: str, replace: Callable[[str, Any], Any], other: Callable[[Any], Any]
    ) -> None:
        self.path, self.replace, self.other = path, replace, other
        self.tensor_class = _import_torch(path).Tensor
        self.containers = itertools.count()

    def visit(self, item: Any, keys: tuple[object, ...]) -> Any:
        if isinstance(item, self.tensor_class):
            return self.replace(".".join(map(str, keys)), item)
        if not isinstance(item, dict | list) and type(item) is not tuple:
            return self.other(item)
        if len(keys) == _MAX_DEPTH or next(self.containers) == _MAX_CONTAINERS:
            raise UnsupportedError(
                f"{self.path}: its dicts and lists are too many, or nest too deep"
            )
        if not isinstance(item, dict):
            return type(item)(self.visit(value, (*keys, n)) for n, value in enumerate(item))
        made = copy.copy(item)  # which keeps a state dict's attributes
        for key, value in item.items():
            made[key] = self.visit(value, (*keys, key))
        return made


def _replace_tensors(
    contents: Any,
    path: str,
    replace: Callable[[str, Any], Any],
    other: Callable[[Any], Any] = lambda item: item,
) -> Any:
    """The same nesting. A tensor's name is the keys and indices that lead to it, with dots.

    `other` replaces what is neither a tensor, nor a dict, list or tuple.
    """
    return _Replacer(path, replace, other).visit(contents, ())


def _is_plain(tensor: Any) -> bool:
    """Whether its elements are its storage's bytes."""
    special = tensor.is_nested or tensor.is_quantized or tensor.is_conj() or tensor.is_neg()
    return str(tensor.layout) == "torch.strided" and not (special or tensor.is_meta)


def _is_state_dict(contents: Any, torch: Any) -> bool:
    """Whether it is a dict of tensors that are no more than views of their storages."""
    return (
        type(contents) in (dict, collections.OrderedDict)
        and set(getattr(contents, "__dict__", ())) <= {"_metadata"}
        and all(type(key) is str for key in contents)
        and all(
            type(t) is torch.Tensor
            and _is_plain(t)
            and t.numel()
            and not (t.requires_grad or vars(t))
            for t in contents.values()
        )
    )


def _rebuild(file: IO[bytes], path: str, mapped: _Mapped, filled: list[Any]) -> Any:
    """The file's contents over `filled`, which has a tensor of bytes for each storage."""
    if not _is_state_dict(mapped.contents, _import_torch(path)):
        # Some tensors are rebuilt from their values, so the storages had to be full first.
        remaining = (own for own in filled if own.numel())

        def place(storage: Any, _location: str) -> Any:
            # Some versions of PyTorch ask again each time that the pickle names an empty storage.
            own = next(remaining) if storage.nbytes() else filled[0].new_empty(0)
            return own.untyped_storage()

        return _unpickle(file, path, place, mmap=True)

    by_address = {s.data_ptr(): t for s, t in zip(mapped.storages, filled, strict=True)}
    moved = {}  # by the identity of the tensor
    for t in mapped.contents.values():
        own = by_address[t.untyped_storage().data_ptr()]
        moved[id(t)] = own.new_empty(0, dtype=t.dtype).set_(
            own.untyped_storage(), t.storage_offset(), t.shape, t.stride()
        )
    contents = copy.copy(mapped.contents)
    contents.update({name: moved[id(t)] for name, t in mapped.contents.items()})
    return contents


def _list_tensor(name: str, tensor: Any, homes: dict[int, _Mapped], first: _Mapped) -> Stored:
    """`homes` has the file of each storage, by its address."""
    mapped = None
    if _is_plain(tensor):
        mapped = homes.get(tensor.untyped_storage().data_ptr()) if tensor.numel() else first
    if mapped is None:
        return Stored(
            name, (), DType("a special kind of tensor", 0), False, first.archive.source, 0
        )
    source = mapped.archive.source
    try:
        dtype = _dtypes.from_torch(tensor.dtype)
    except TypeError:
        dtype = DType(str(tensor.dtype), 0)
    strides = None if tensor.is_contiguous() else tuple(n * dtype.itemsize for n in tensor.stride())
    offset = max(tensor.data_ptr() - mapped.base, 0)
    return Stored(name, tuple(tensor.shape), dtype, False, source, offset, 0, strides)


class TorchFiles(NamedTuple):
    """One file, or the shards of a checkpoint."""

    path: str
    shards: list[str]
    homes: dict[str, str] | None = None  # the shard of each name that an index lists

    def _join(self, contents: list[Any]) -> Any:
        """The index settles which shard a tensor comes from. One that it leaves out is kept too."""
        if self.homes is None:
            return contents[0]
        joined = {}
        for shard, own in zip(self.shards, contents, strict=True):
            if not isinstance(own, dict):
                raise BadFileError(f"{self.path}: the shard {shard!r} holds no dict")
            joined.update({k: v for k, v in own.items() if self.homes.get(k, shard) == shard})
        for name, shard in self.homes.items():
            if name not in joined:
                raise BadFileError(f"{self.path}: the shard {shard!r} has no tensor {name!r}")
        return joined

    def _open(self, closing: contextlib.ExitStack) -> list[tuple[IO[bytes], str]]:
        return [(closing.enter_context(Path(s).open("rb")), s) for s in self.shards]

    def load(self, device: str, read: Callable[[list[tuple[Stored, DType]]], list[Any]]) -> Any:
        """As `torch.load` to `device`. `read` gives a tensor there for each run of bytes."""
        with contextlib.ExitStack() as closing:
            files = self._open(closing)
            maps = [_map(*file, closing) for file in files]
            filled = iter(read([part for m in maps if m for part in m.stored_bytes()]))
            return self._join(
                [
                    _rebuild(*file, mapped, [next(filled) for _ in mapped.storages])
                    if mapped
                    else _unpickle(*file, device)
                    for file, mapped in zip(files, maps, strict=True)
                ]
            )

    def listed(self, closing: contextlib.ExitStack) -> TensorFile:
        maps = [_map(*file, closing) or _rewrite(*file, closing) for file in self._open(closing)]
        joined = self._join([mapped.contents for mapped in maps])
        homes = {storage.data_ptr(): mapped for mapped in maps for storage in mapped.storages}
        stored: dict[str, Stored] = {}

        def add(name: str, tensor: Any) -> None:
            if name in stored:
                raise UnsupportedError(f"{self.path}: two tensors have the name {name!r}")
            stored[name] = _list_tensor(name, tensor, homes, maps[0])

        _replace_tensors(joined, self.path, add)
        alone = isinstance(joined, _import_torch(self.path).Tensor)
        nest = functools.partial(_nest, joined, self.path)
        return TensorFile(None, alone, True, list(stored.values()), {}, nest)


def _nest(contents: Any, path: str, arrays: dict[str, Any]) -> Any:
    """Other objects are copied, since a tensor inside one would go on looking at the file."""
    copied = functools.partial(copy.deepcopy, memo={})
    return _replace_tensors(contents, path, lambda name, _tensor: arrays[name], copied)
