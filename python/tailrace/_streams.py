"""Devices, streams, and the order of a job among them."""

import functools
import operator
import re
import sys
import warnings
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

from tailrace import _native
from tailrace._errors import InvalidArgumentError
from tailrace._view import Pair, View

DEFAULT = 0  # CUDA's legacy default stream, which DLPack and the array interface call 1
PER_THREAD = 2


@functools.cache
def has_gpu() -> bool:
    """Whether the device is a GPU, and not the CPU. The first call starts CUDA."""
    found = _native.has_gpu()
    if reason := _native.driver_failure():
        warnings.warn(
            f"Tailrace uses the CPU, because the CUDA driver cannot start: {reason}",
            RuntimeWarning,
            stacklevel=2,
        )
    return found


def _as_torch_cuda_stream(stream: Any) -> Any:
    """`torch.accelerator` gives streams of a general class, which has no `cuda_stream`."""
    if stream.device.type == "cpu":
        return DEFAULT
    if stream.device.type != "cuda":
        raise TypeError(f"a stream is a CUDA stream, not one of the device {stream.device}")
    return sys.modules["torch"].cuda.Stream(
        stream_id=stream.stream_id, device_index=stream.device_index, device_type=stream.device_type
    )


def handle_of(stream: Any) -> int | None:
    if stream is None:
        return None
    if type(stream) is getattr(sys.modules.get("torch"), "Stream", None):
        stream = _as_torch_cuda_stream(stream)
    if hasattr(stream, "__cuda_stream__"):
        described = stream.__cuda_stream__
        handle = (described() if callable(described) else described)[1]
    else:
        handle = getattr(stream, "cuda_stream", getattr(stream, "ptr", stream))
    if not isinstance(handle, int) or isinstance(handle, bool):
        raise TypeError(f"a stream is a CUDA stream or its handle, not {type(stream).__name__}")
    # No driver's object lies in the first page.
    if handle < 0 or PER_THREAD < handle < 4096 or handle >> 63:
        raise InvalidArgumentError(f"{handle} is no handle of a stream")
    return handle if handle > 1 and has_gpu() else DEFAULT


def is_cpu(device: Any) -> bool:
    return str(device) in ("cpu", "cpu:0")


def device_number(device: Any) -> int | None:
    """The number of a device, or None for the current device."""
    if device is None:
        return None
    if hasattr(device, "__index__") or hasattr(device, "id"):
        number = operator.index(getattr(device, "id", device))
    elif named := re.fullmatch(r"cuda(?::(\d+))?", str(device)):
        if not has_gpu():
            raise RuntimeError(f"{device} was asked for, but Tailrace has no GPU")
        if not named[1]:
            return None
        number = int(named[1])
    elif is_cpu(device):
        if has_gpu():
            raise InvalidArgumentError("the device is a GPU here, not the CPU")
        number = 0
    else:
        number = -1
    if not 0 <= number < 1 << 16:
        raise InvalidArgumentError(
            f'a device is a number from 0, or a name such as "cuda:1", not {device!r}'
        )
    return number


def choose_device(device: Any, stream: int | None, views: Iterable[View] = ()) -> int:
    """The one that is named, else the stream's, else the arrays', else the current one."""
    if device is not None and (number := device_number(device)) is not None:
        return number
    if stream is None or stream <= PER_THREAD:
        for view in views:
            if view.device is not None:
                return view.device
    return _native.stream_device(stream or DEFAULT)


def current_streams(device: int) -> dict[int, object]:
    """Maps PyTorch's and CuPy's current streams to their owners. Default streams are left out."""
    found: dict[int, object] = {}
    if not has_gpu():
        return found
    # Either may be missing, or only half imported.
    cuda = sys.modules.get("torch.cuda")
    if cuda and hasattr(cuda, "current_stream") and cuda.is_initialized():
        stream = cuda.current_stream(device)
        found[stream.cuda_stream] = stream
    cuda = sys.modules.get("cupy.cuda")
    if cuda and hasattr(cuda, "get_current_stream"):
        stream = cuda.get_current_stream(device)
        found[stream.ptr] = stream
    return {handle: stream for handle, stream in found.items() if handle > PER_THREAD}


class Stream(NamedTuple):
    """The stream that a job runs on."""

    device: int
    handle: int
    owner: object = None

    @staticmethod
    def create(device: int) -> "Stream":
        """A new stream, which does not wait for the default stream."""
        owner, stream = _native.stream_create(device)
        return Stream(device, stream, owner)

    @staticmethod
    def behind(views: Sequence[View], stream: int | None, device: int | None = None) -> "Stream":
        """The given stream, or else one that the arrays name, behind all work on the arrays."""
        return Stream(*_native.stream_behind(views, stream, device_number(device)))

    def follow(self, earlier: "Stream") -> None:
        if earlier[:2] != self[:2]:
            _native.stream_follow(self.device, self.handle, earlier.device, earlier.handle)

    def follow_work_on(self, views: Iterable[View]) -> None:
        _native.stream_behind(list(views), self.handle, self.device)

    def copy(self, pairs: Iterable[Pair], wait: bool = True, cast: bool = False) -> None:
        """Without `wait`, GPU memory must outlive the copy in the stream's order.

        With `cast`, a pair whose dtypes differ is converted.
        """
        _native.copy(self.device, self.handle, list(pairs), wait, cast)

    def start_copy(self, steps: list[list[Pair]], cast: bool = False) -> object:
        """A background job that copies the batches in turn, and keeps them alive meanwhile."""
        down = any(dst.device is None for step in steps for dst, _ in step)
        return _native.copy_start(self.device, self.handle, steps, down, cast, steps)
