"""Taking a file's tensors one at a time, by the interface of the safetensors library."""

import contextlib
import importlib
import math
import os
import re
import sys
import weakref
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from tailrace import _dtypes
from tailrace._errors import InvalidArgumentError, UnsupportedError, add_name
from tailrace._frameworks import Maker
from tailrace._load import Path, open_tensors
from tailrace._read_ahead import Prepared, ReadAhead
from tailrace._stored import Stored, Target, read_parts
from tailrace._streams import Stream, choose_device, is_cpu

_FRAMEWORKS = {
    **dict.fromkeys(("pt", "torch", "pytorch"), "torch"),
    **dict.fromkeys(("np", "numpy"), "numpy"),
    **dict.fromkeys(("flax", "jax"), "jax"),
    "cupy": "cupy",
}
_SHORT_NAMES = {"bfloat": "bf", "float": "f", "uint": "u", "int": "i", "complex": "c"}


def size_of(tensor: Stored) -> int:
    return math.prod(tensor.shape) * tensor.dtype.itemsize


class OpenFiles:
    """Files that stay open for as long as anything refers to this, so never close under a read."""

    def __init__(self, paths: Iterable[Path]) -> None:
        with contextlib.ExitStack() as opened:
            self.files = [opened.enter_context(open_tensors(path)) for path in paths]
            weakref.finalize(self, opened.pop_all().close).atexit = False
        self.tensors = {tensor.name: tensor for file in self.files for tensor in file.stored}

    def prepare(self, parts: list[Stored], maker: Maker) -> Prepared:
        """Views of new arrays, and the call that reads the parts into them."""
        views = [maker.empty(*part.shape_and_dtype(), part.fortran) for part in parts]
        stream = None if maker.kind == "pageable" else Stream.behind(views, None, maker.device)
        return views, lambda: self._read(zip(parts, views, strict=True), stream)

    def _read(self, targets: Iterable[Target], stream: Stream | None) -> None:
        """A method, so that a read that is yet to run refers to the files."""
        read_parts(targets, stream)

    def read_ahead(self, names: Iterable[str], maker: Maker) -> ReadAhead[str]:
        return ReadAhead(
            {name: size_of(self.tensors[name]) for name in names},
            lambda batch: self.prepare([self.tensors[name] for name in batch], maker),
        )


@contextlib.contextmanager
def _errors_as_safetensors() -> Iterator[None]:
    try:
        yield
    except (ValueError, LookupError) as error:
        if sys.modules.get("safetensors") is None:
            raise
        errors = importlib.import_module("tailrace._safetensors_errors")
        if not (both := getattr(errors, type(error).__name__, None)):
            raise
        raise both(*error.args).with_traceback(error.__traceback__) from None


def _maker_for(framework: str, device: Any) -> Maker:
    if framework not in _FRAMEWORKS:
        raise UnsupportedError(f"a framework is one of {', '.join(_FRAMEWORKS)}; not {framework!r}")
    framework = _FRAMEWORKS[framework]
    if device is None or is_cpu(device):
        return Maker("numpy" if framework == "jax" else framework, "pageable", 0, False)
    if framework == "numpy":
        raise InvalidArgumentError(f"NumPy has no arrays on the device {device!r}")
    return Maker(framework, "device", choose_device(device, None), False)


class safe_open:
    """A safetensors file, its index or its folder, as the safetensors library opens a file.

    Every array has memory of its own. On a GPU, a loop that takes them in the order of `keys` or
    `offset_keys` is read ahead, by at most 768 MiB. `backend` changes nothing.

    The frameworks are "pt", "np", "flax" and "cupy". In all of them a slice is indexed as a PyTorch
    tensor is, and a list or an array as an index reads the whole tensor first.

    Unlike the library, it does not map the file on the CPU, and `metadata` gives None for empty
    metadata too. Its errors are KeyError, IndexError, BadFileError and so on; if the program has
    imported safetensors, `except SafetensorError` catches them as well.
    """

    __module__ = "tailrace"

    def __init__(
        self, filename: Path, framework: str = "pt", device: Any = "cpu", *, backend: str = "mmap"
    ) -> None:
        self._path = os.fsdecode(filename)
        with _errors_as_safetensors():
            if backend not in ("mmap", "pread"):
                raise InvalidArgumentError(f'a backend is "mmap" or "pread", not {backend!r}')
            self._maker = _maker_for(framework, device)
            self._files: OpenFiles | None = OpenFiles([filename])
        self._framework = _FRAMEWORKS[framework]
        self._in_file_order = False
        self._ahead: ReadAhead[str] | None = None

    def __enter__(self) -> "safe_open":
        return self

    def __exit__(self, *_: object) -> None:
        ahead, self._ahead, self._files = self._ahead, None, None
        if ahead:
            ahead.close()

    def keys(self) -> list[str]:
        """The tensors' names, sorted."""
        self._in_file_order = False
        return sorted(self._open().tensors)

    def offset_keys(self) -> list[str]:
        """The tensors' names, in the order in which they are stored."""
        self._in_file_order = True
        return list(self._open().tensors)

    def metadata(self) -> dict[str, str] | None:
        return dict(self._open().files[0].metadata) or None

    def get_tensor(self, name: str) -> Any:
        return self._read(self._open(), self._find(name), whole=True)

    def get_tensors(self) -> dict[str, Any]:
        files = self._open()
        views = self._read_now(files, list(files.tensors.values()))
        return {name: self._finish(view) for name, view in zip(files.tensors, views, strict=True)}

    def get_slice(self, name: str) -> "Slice":
        """Reads nothing until it is indexed."""
        return Slice(self, self._open(), self._find(name))

    def _open(self) -> OpenFiles:
        if files := self._files:
            return files
        with _errors_as_safetensors():
            raise InvalidArgumentError(f"{self._path} is closed")

    def _find(self, name: str) -> Stored:
        if not isinstance(name, str):
            raise TypeError(f"a tensor's name is a str, not {type(name).__name__}")
        if tensor := self._open().tensors.get(name):
            return tensor
        with _errors_as_safetensors():
            raise KeyError(f"{self._path} does not contain tensor {name!r}")

    def _read(self, files: OpenFiles, part: Stored, whole: bool) -> Any:
        if not (whole and self._files and self._maker.kind == "device" and files.files[0].seekable):
            return self._finish(self._read_now(files, [part])[0])
        ahead = self._ahead
        if not ahead:
            names = files.tensors if self._in_file_order else sorted(files.tensors)
            ahead = self._ahead = files.read_ahead(names, self._maker)
        with _errors_as_safetensors():
            array = self._finish(ahead.take(part.name))
        if self._framework == "torch" and array.is_cuda:  # it may have been made on another stream
            array.record_stream(sys.modules["torch"].cuda.current_stream(array.device))
        return array

    def _read_now(self, files: OpenFiles, parts: list[Stored]) -> list[Any]:
        with _errors_as_safetensors():
            views, fill = files.prepare(parts, self._maker)
            fill()
        return views

    def _finish(self, view: Any) -> Any:
        array = self._maker.finish(view)
        if self._framework != self._maker.framework:  # as in safetensors, JAX chooses the device
            return importlib.import_module("jax.numpy").asarray(array)
        return array


def _chooses_by_array(item: Any) -> bool:
    is_array = hasattr(item, "shape") and not isinstance(item, np.integer)
    return is_array or isinstance(item, bool | list | tuple | range)


class Slice:
    """A tensor that has not been read. It keeps its file open."""

    def __init__(self, opened: safe_open, files: OpenFiles, tensor: Stored) -> None:
        self._opened, self._files, self._tensor = opened, files, tensor

    def get_shape(self) -> list[int]:
        shape = list(self._tensor.shape)
        if self._tensor.dtype.name == _dtypes.FLOAT4_PAIR:
            shape[-1] *= 2
        return shape

    def get_dtype(self) -> str:
        """As the file names it, such as "BF16"."""
        name = re.sub(r"(?<=float4).*|fnu?$", "", self._tensor.dtype.name)
        return re.sub("|".join(_SHORT_NAMES), lambda word: _SHORT_NAMES[word[0]], name).upper()

    def __getitem__(self, index: Any) -> Any:
        """Integers, slices, `...` and None read only what they choose; an array reads all."""
        items = index if isinstance(index, tuple) else (index,)
        if any(map(_chooses_by_array, items)):
            return self[...][index]
        with _errors_as_safetensors():
            try:
                if any(isinstance(i, slice) and i.step is not None and i.step < 1 for i in items):
                    raise InvalidArgumentError("a slice's step must be greater than zero")
                part = self._tensor.sliced(index)
            except (IndexError, TypeError, ValueError) as error:
                add_name(error, f"{self._opened._path}: tensor {self._tensor.name!r}")
                raise
        return self._opened._read(self._files, part, part.shape == self._tensor.shape)
