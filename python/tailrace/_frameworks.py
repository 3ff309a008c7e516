"""Making results that are a framework's own. None is imported until it is asked for."""

import dataclasses
import functools
import importlib
import sys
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


@functools.cache
def _torch_options(dtype: DType, device: int | None) -> tuple[Any, Any, Any]:
    """The module, and its objects for the dtype and the device. None stands for the CPU."""
    torch = importlib.import_module("torch")
    if not hasattr(torch, dtype.name):
        raise TypeError(f"PyTorch {torch.__version__} has no dtype {dtype}")
    place = torch.device("cpu") if device is None else torch.device("cuda", device)
    return torch, getattr(torch, dtype.name), place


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
            if self.ahead and self.kind == "device" and has_gpu():
                with importlib.import_module("torch").cuda.stream(_torch_stream_ahead(self.device)):
                    return self._empty_tensor(shape, dtype, fortran)
            return self._empty_tensor(shape, dtype, fortran)
        array = allocate(shape, dtype, self.kind, self.device, fortran, self.pooled)
        if self.kind != "device" and array.kind in ("pinned", "write-combined") and has_gpu():
            _start_torch_on_gpu()
        return view_of_array(array, fresh=True)

    def _empty_tensor(self, shape: Shape, dtype: DType, fortran: bool) -> View:
        on_gpu = self.kind == "device" and has_gpu()
        torch, element, place = _torch_options(dtype, self.device if on_gpu else None)
        if self.strides or fortran:
            strides = self.strides or dense_strides(shape, 1, fortran)
            tensor = torch.empty_strided(shape, strides, dtype=element, device=place)
        else:
            tensor = torch.empty(shape, dtype=element, device=place)
        return _native.describe([tensor], True)[0][0] or view_of(tensor, None, "a result")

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
