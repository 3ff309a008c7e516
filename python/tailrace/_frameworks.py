"""Making results that are a framework's own. None is imported until it is asked for."""

import contextlib
import dataclasses
import functools
import importlib
import operator
import sys
from collections.abc import Iterator
from typing import Any

import numpy as np

from tailrace import _native
from tailrace._array import HOST_KINDS, allocate, check_kind, view_of_array
from tailrace._dtypes import DType
from tailrace._errors import InvalidArgumentError
from tailrace._protocols import view_of
from tailrace._streams import DEFAULT, Stream, has_gpu
from tailrace._view import Shape, View, dense_strides

FRAMEWORKS = ("numpy", "torch", "cupy", "jax")


def check_framework(framework: str | None) -> None:
    if framework is not None and framework not in FRAMEWORKS:
        raise InvalidArgumentError(
            f"a framework is one of {', '.join(FRAMEWORKS)}; not {framework!r}"
        )


def current_stream(framework: str | None, device: int) -> Stream:
    """Where the framework's next kernel will run."""
    stream = DEFAULT
    if framework == "torch" and has_gpu():
        stream = importlib.import_module("torch").cuda.current_stream(device).cuda_stream
    elif framework == "cupy":
        stream = importlib.import_module("cupy").cuda.get_current_stream(device).ptr
    return Stream(device, stream)


def _start_torch_on_gpu() -> None:
    """PyTorch recognises pinned memory only after it has started CUDA."""
    cuda = sys.modules.get("torch.cuda")
    if cuda and not cuda.is_initialized() and cuda.is_available():
        cuda.init()


@functools.cache
def _torch_stream_ahead(device: int) -> Any:
    """Always the same stream, since PyTorch keeps freed memory apart for each stream."""
    return importlib.import_module("torch").cuda.Stream(device)


class _TorchKeywords(dict[DType, dict[str, Any]]):
    """For each dtype, the keywords with which PyTorch allocates it on one device."""

    def __init__(self, kind: str, device: int) -> None:
        self.torch = importlib.import_module("torch")
        self.on_gpu = kind == "device" and has_gpu()
        self._device = self.torch.device(f"cuda:{device}" if self.on_gpu else "cpu")

    def __missing__(self, dtype: DType) -> dict[str, Any]:
        if dtype.layout is not None:
            raise TypeError(f"torch has no dtype {dtype}")
        if not hasattr(self.torch, dtype.name):
            raise TypeError(f"PyTorch {self.torch.__version__} has no dtype {dtype}")
        self[dtype] = {"dtype": getattr(self.torch, dtype.name), "device": self._device}
        return self[dtype]


_torch_keywords = functools.cache(_TorchKeywords)
_AS_IT_IS = contextlib.nullcontext()
_OWNER = operator.attrgetter("owner")


@dataclasses.dataclass(frozen=True, slots=True)
class Maker:
    """Makes new arrays in two steps: `empty`, and `finish` once that has been filled."""

    framework: str | None
    kind: str
    device: int
    pooled: bool = True
    ahead: bool = False  # they are filled on another thread, without waiting for earlier kernels
    strides: Shape | None = None  # of PyTorch's tensors, in elements, if not the dense ones
    _gives_numpy: bool = dataclasses.field(init=False, repr=False)
    _torch_allocates: bool = dataclasses.field(init=False, repr=False)

    def __post_init__(self) -> None:
        check_framework(self.framework)
        on_host = check_kind(self.kind) in HOST_KINDS
        if self.framework == "cupy" and on_host:
            raise InvalidArgumentError(f"CuPy has no arrays in {self.kind} memory")
        if self.framework == "cupy" and not has_gpu():
            raise RuntimeError("CuPy needs a GPU, and Tailrace has none")
        if self.framework == "numpy" and self.kind in ("device", "pitched") and has_gpu():
            raise InvalidArgumentError(
                f"NumPy has no arrays in {self.kind} memory, only in the host's"
            )
        gives_numpy = self.framework == "numpy" or (self.framework is None and on_host)
        torch_allocates = self.framework == "torch" and self.kind in ("device", "pageable")
        object.__setattr__(self, "_gives_numpy", gives_numpy)
        object.__setattr__(self, "_torch_allocates", torch_allocates)

    def empty(self, shape: Shape, dtype: DType, fortran: bool = False) -> View:
        if self._gives_numpy:
            layout = dtype.numpy()
            if self.kind == "pageable" or not has_gpu():
                return view_of(np.empty(shape, layout, "F" if fortran else "C"), None, "a result")
        elif self.framework is not None and dtype.layout is not None:
            raise TypeError(f"{self.framework} has no dtype {dtype}")
        elif self._torch_allocates:
            return self._empty_tensor(shape, dtype, fortran)
        array = allocate(shape, dtype, self.kind, self.device, fortran, self.pooled)
        if self.kind != "device" and array.kind in ("pinned", "write-combined") and has_gpu():
            _start_torch_on_gpu()
        return view_of_array(array, fresh=True)

    def _empty_tensor(self, shape: Shape, dtype: DType, fortran: bool) -> View:
        keywords = _torch_keywords(self.kind, self.device)
        torch, ahead = keywords.torch, self.ahead and keywords.on_gpu
        strides = self.strides or dense_strides(shape, 1, fortran)
        with torch.cuda.stream(_torch_stream_ahead(self.device)) if ahead else _AS_IT_IS:
            tensor = torch.empty_strided(shape, strides, **keywords[dtype])
            return _native.describe([tensor], True)[0][0] or view_of(tensor, None, "a result")

    def empty_like(self, views: list[View]) -> list[View]:
        """As `empty` for the shape and dtype of each, in less time."""
        if self._torch_allocates and not (self.ahead or self.strides):
            keywords = _torch_keywords(self.kind, self.device)
            if made := _native.tensors_like(views, keywords.torch.empty_strided, keywords):
                return made
        return [self.empty(view.shape, view.dtype) for view in views]

    def finish_all(self, views: list[View]) -> Iterator[Any]:
        as_made = not (self._gives_numpy or self.ahead) and (
            self._torch_allocates or not self.framework
        )
        return map(_OWNER if as_made else self.finish, views)

    def finish(self, view: View) -> Any:
        """Gives the filled array. Call this on the thread that will use it."""
        array = view.owner
        if self._gives_numpy:
            return np.asarray(array)
        if self._torch_allocates and self.ahead and array.is_cuda:
            array.record_stream(sys.modules["torch"].cuda.current_stream(self.device))
        if self.framework is None or self._torch_allocates:
            return array
        if self.framework == "cupy":
            cupy = importlib.import_module("cupy")
            with cupy.cuda.Device(self.device):
                return cupy.from_dlpack(array)
        module = "jax.dlpack" if self.framework == "jax" else "torch"
        return importlib.import_module(module).from_dlpack(array)
