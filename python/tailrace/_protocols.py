"""Taking any library's array, by the rules of the protocol that it speaks."""

import sys
from collections.abc import Callable
from typing import Any

import numpy as np
import numpy.typing as npt

from tailrace import _dtypes, _native
from tailrace._array import DL_CPU, DL_CUDA, DL_MANAGED, DL_PINNED, Array, view_of_array
from tailrace._errors import InvalidArgumentError, add_name
from tailrace._streams import DEFAULT, choose_device, current_streams, handle_of, has_gpu
from tailrace._view import View, dense_strides

# The classes of tensors that C describes, each with its DLPack exchange API.
_TENSORS: dict[type, object] = {}
_native.describe_with(View, np.ndarray, _TENSORS, _dtypes.from_numpy, _dtypes.from_dlpack)


def framework_of(array: object) -> str | None:
    for name, type_name in ("torch", "Tensor"), ("cupy", "ndarray"), ("jax", "Array"):
        if isinstance(array, getattr(sys.modules.get(name), type_name, ())):
            return name
    return None


def is_plain_tensor(thing: Any) -> bool:
    """Whether it is a tensor or a parameter of PyTorch's that is no more than strided elements."""
    torch = sys.modules["torch"]
    return (
        type(thing) in (torch.Tensor, torch.nn.Parameter)
        and thing.layout == torch.strided
        and not (thing.is_nested or thing.is_quantized)
    )


def _is_dlpack_capsule(thing: object) -> bool:
    return type(thing).__name__ == "PyCapsule" and "dltensor" in repr(thing)


def is_array(thing: Any) -> bool:
    if type(thing) is np.ndarray or type(thing) in _TENSORS or _is_dlpack_capsule(thing):
        return True
    if hasattr(thing, "__dlpack__") or hasattr(thing, "__cuda_array_interface__"):
        return not isinstance(thing, type)
    try:
        memoryview(thing).release()
    except TypeError:
        return False
    except ValueError:  # it has the protocol, but cannot describe itself in it
        pass
    return True


def view_of(array: Any, stream: int | None, name: str) -> View:
    """`stream` is the one that the job was given, and `name` is for messages."""
    try:
        return _native.describe([array])[0][0] or _view_of(array, stream, name)
    except (TypeError, ValueError, BufferError) as error:
        add_name(error, name)
        raise


def views_of(
    arrays: list[Any],
    stream: int | None,
    names: Callable[[], list[str]],
    other_view: Callable[[Any, int | None, str], View] = view_of,
) -> list[View]:
    """As `other_view` of each. The names are made only if C cannot describe every array."""
    views, complete = _native.describe(arrays)
    if complete:
        return views
    return [
        view or other_view(array, stream, name)
        for view, array, name in zip(views, arrays, names(), strict=True)
    ]


def _view_of(array: Any, stream: int | None, name: str) -> View:
    if _is_dlpack_capsule(array):
        view = _from_capsule(array, name)
        if view.device is not None:  # a bare capsule does not say which stream has work on it
            view.streams = (*current_streams(view.device), DEFAULT)
        return view
    if isinstance(array, getattr(sys.modules.get("numpy.ma"), "MaskedArray", ())):
        raise TypeError(f"{name} has a mask, which would be lost: pass its .data or .filled()")
    if isinstance(array, np.ndarray | np.generic):
        return _from_numpy(np.asarray(array), not isinstance(array, np.generic))
    if isinstance(array, Array):
        return view_of_array(array)
    framework = framework_of(array)
    if framework == "torch":
        return _from_torch(array, name)
    view = _by_protocol(array, stream, name)
    view.writable &= framework != "jax"  # whatever its capsule says
    return view


def _by_protocol(array: Any, stream: int | None, name: str) -> View:
    # Before its version 3 the array interface says nothing of streams, and it never names the
    # types that NumPy lacks. Otherwise it is the one that can describe any strides.
    interface = getattr(array, "__cuda_array_interface__", None)
    suffices = interface and interface["version"] >= 3 and interface["typestr"][1] != "V"
    if hasattr(array, "__dlpack__") and not suffices:
        try:
            return _from_dlpack(array, stream, name)
        except BufferError:
            if not interface:
                raise
    if interface:
        return _from_cuda_interface(array, interface, name)
    if not is_array(array):
        raise TypeError(
            f"{name} is of type {type(array).__name__}, which speaks neither the buffer "
            "protocol, DLPack nor __cuda_array_interface__"
        )
    return _from_numpy(np.asarray(memoryview(array)))


def _from_numpy(array: npt.NDArray[Any], writable: bool = True) -> View:
    _dtypes.from_numpy(array.dtype)  # which says why C would refuse it
    (view,), _ = _native.describe([array])
    view.writable &= writable
    return view


def _require_gpu(name: str) -> None:
    if not has_gpu():
        raise InvalidArgumentError(f"{name} is on a GPU, but Tailrace runs on its host back end")


def _lies_in_storage(tensor: Any, view: View) -> bool:
    """False where the storage has been shrunk, as sharded training does."""
    reach = view.nbytes if tensor.is_contiguous() else view.span[1] - view.address
    end = tensor.storage_offset() * view.dtype.itemsize + reach
    return bool(end <= tensor.untyped_storage().nbytes())


def _from_torch(tensor: Any, name: str) -> View:
    """For what C does not describe: a subclass, a lazy view, and any tensor of an old PyTorch.

    Its `__dlpack__` would refuse parameters, and tensors of any but the current device.
    """
    torch = sys.modules["torch"]
    if not _TENSORS and (api := getattr(torch.Tensor, "__dlpack_c_exchange_api__", None)):
        _TENSORS.update({torch.Tensor: api, torch.nn.Parameter: api})
    if tensor.layout != torch.strided or tensor.is_nested:
        raise TypeError(f"{name} is a sparse or nested tensor")
    if tensor.device.type not in ("cpu", "cuda"):
        raise TypeError(f"{name} is on the device {tensor.device}")
    plain = tensor.detach()
    lazy = plain.is_conj() or plain.is_neg()
    if lazy:
        plain = plain.resolve_conj().resolve_neg()
    dtype = _dtypes.from_torch(plain.dtype)
    strides = tuple(stride * dtype.itemsize for stride in plain.stride())
    view = View(plain, plain.data_ptr(), tuple(plain.shape), strides, dtype, not lazy)
    if view.nbytes and not (view.address and _lies_in_storage(plain, view)):
        raise TypeError(
            f"{name} is a {type(tensor).__name__} with no storage of its own, or with too little"
        )
    if plain.is_cuda:
        _require_gpu(name)
        view.device = plain.device.index
        view.streams = (torch.cuda.current_stream(plain.device).cuda_stream,)
    return view


def _is_on_gpu(kind: int, name: str) -> bool:
    """Refuses a device type of DLPack's that Tailrace cannot reach."""
    on_gpu = kind in (DL_CUDA, DL_MANAGED)
    if not on_gpu and kind not in (DL_CPU, DL_PINNED):
        raise TypeError(f"{name} is on DLPack's device type {kind}, which is neither CPU nor CUDA")
    if on_gpu:
        _require_gpu(name)
    return on_gpu


def _from_dlpack(array: Any, stream: int | None, name: str) -> View:
    kind, device = array.__dlpack_device__()
    on_gpu = _is_on_gpu(kind, name)
    if stream is None or choose_device(None, stream) != device:
        stream = DEFAULT
    consumer = {"stream": stream or 1} if on_gpu else {}
    try:
        capsule = array.__dlpack__(**consumer, max_version=(1, 1))
    except TypeError:
        capsule = array.__dlpack__(**consumer)
    view = _from_capsule(capsule, name)
    if on_gpu:
        view.device, view.streams = device, (stream,)
    return view


def _from_capsule(capsule: object, name: str) -> View:
    owner, address, (kind, device), code, shape, steps, read_only = _native.dlpack_import(capsule)
    dtype = _dtypes.from_dlpack(code)
    strides = tuple(step * dtype.itemsize for step in steps or dense_strides(shape, 1))
    view = View(owner, address, shape, strides, dtype, not read_only)
    if _is_on_gpu(kind, name):
        view.device = device
    return view


def _from_cuda_interface(array: Any, interface: dict[str, Any], name: str) -> View:
    _require_gpu(name)
    if interface.get("mask") is not None:
        raise TypeError(f"{name} has a mask")
    layout = np.dtype(interface["typestr"])
    if layout.kind == "V" and any(field[0] for field in interface.get("descr") or ()):
        layout = np.lib.format.descr_to_dtype(interface["descr"])
    dtype = _dtypes.from_numpy(layout)
    address, read_only = interface["data"]
    shape = tuple(int(extent) for extent in interface["shape"])
    strides = tuple(
        int(s) for s in interface.get("strides") or dense_strides(shape, dtype.itemsize)
    )
    if len(strides) != len(shape) or min(shape, default=0) < 0:
        raise InvalidArgumentError(
            f"{name} describes itself with the shape {shape} and strides {strides}"
        )

    kind, device = _native.locate(address)
    if kind not in ("device", "managed"):
        device = choose_device(None, None)
    stream = handle_of(interface.get("stream"))
    streams = () if stream is None else (stream,)
    return View(array, address, shape, strides, dtype, not read_only, device, streams)
