"""The C library, in python/native/. An `object` is a capsule that owns what it stands for."""

from collections.abc import Callable
from typing import TypeAlias

_Ints: TypeAlias = tuple[int, ...]
# The two addresses, an element's size, the shape, and the strides of each end.
Range: TypeAlias = tuple[int, int, int, _Ints, _Ints, _Ints]
# The name, type, descr, shape, Fortran order, size and address of a tensor to save.
Tensor: TypeAlias = tuple[str, str, str | None, _Ints, bool, int, int]

version: str

def has_gpu() -> bool: ...
def driver_failure() -> str | None:
    """Why an installed driver could not start. Call `has_gpu` first."""

def stop_other_threads() -> None: ...
def locate(address: int, /) -> tuple[str, int]:
    """The kind of memory, and its device."""

def device_select(device: int, /) -> None: ...
def stream_device(stream: int, /) -> int: ...
def stream_create(device: int, /) -> tuple[object, int]: ...
def stream_follow(device: int, later: int, earlier_device: int, earlier: int, /) -> None: ...
def allocate(
    device: int, kind: str, row_bytes: int, rows: int, streams: dict[int, object], pooled: bool, /
) -> tuple[object, str, int, int, int]:
    """The owner, the kind, the CPU's address, the GPU's, and the pitch.

    The memory is reused only after the work of the streams that are keys of `streams` by then.
    """

def child_lacks_arrays() -> bool:
    """Whether a fork would leave out an array that the CPU can reach."""

def trim(device: int, /) -> None: ...
def pool_describe(device: int, pinned: bool, /) -> tuple[int, int, int]:
    """The bytes that are used, those that are kept, and the budget."""

def copy(device: int, stream: int, ranges: list[Range], wait: bool, /) -> None: ...
def copy_start(
    device: int, stream: int, batches: list[list[Range]], down: bool, keep: object, /
) -> object:
    """A background job behind the stream. It holds `keep` until it is seen to have ended.

    Jobs of one stream and one value of `down` run in order.
    """

def copy_wait(copy: object, seconds: float, /) -> bool:
    """Whether it has ended in time. Raises its error."""

def copy_has_ended(copy: object, /) -> bool: ...
def dlpack_import(
    capsule: object, /
) -> tuple[object, int, tuple[int, int], tuple[int, int, int], _Ints, _Ints | None, bool]:
    """The owner, address, device, type, shape, strides in elements, and if it is read-only."""

def dlpack_export(
    owner: object,
    address: int,
    device: tuple[int, int],
    dtype: tuple[int, int, int],
    shape: _Ints,
    strides: _Ints,
    versioned: bool,
    copied: bool,
    /,
) -> object: ...
def tensors_open(
    path: bytes, /
) -> tuple[object, bool, bool, list[tuple[str, str, str | None, _Ints, bool]]]:
    """The file, if it is .npy, if it is seekable, and the first five fields of each `Tensor`."""

def tensors_read(
    device: int, stream: int, tensors: object, wanted: list[tuple[int, int]], /
) -> None:
    """Each of `wanted` is a tensor's index, and the address that it goes to."""

def tensors_close(tensors: object, /) -> None: ...
def tensors_save(
    device: int,
    stream: int,
    path: bytes,
    npy: bool,
    tensors: list[Tensor],
    metadata: list[tuple[str, str]],
    durable: bool,
    /,
) -> None: ...
def npy_locate(tensors: object, /) -> tuple[object, int, bool]:
    """The file, valid while `tensors` is open; the offset of its data; and if it is big-endian."""

def npy_create(path: bytes, tensor: Tensor, durable: bool, /) -> tuple[object, int]:
    """A new file that has its header and room for the data, and the offset of the data."""

def file_read(
    device: int,
    stream: int,
    file: object,
    offset: int,
    address: int,
    size: int,
    count: int,
    pitch: int,
    /,
) -> None:
    """Reads `count` runs of `size` bytes, which start `pitch` apart, into dense memory."""

def file_write(
    device: int, stream: int, file: object, offset: int, address: int, size: int, /
) -> None: ...
def file_commit(file: object, durable: bool, /) -> None: ...
def file_close(file: object, /) -> None: ...
def pipeline_run(
    device: int,
    stream: int,
    launch: Callable[[int, int, int, _Ints, _Ints], None],
    rows: int,
    inputs: list[tuple[int, int, object]],
    outputs: list[tuple[int, int, object]],
    chunk_rows: int,
    device_memory: int,
    /,
) -> None:
    """An array is a row's size and an address and None, or a row's size and an offset and a file.

    `launch` gets a chunk's first row, its rows, its stream, and the addresses of its arrays.
    """

def parse_size(text: str, /) -> int: ...
