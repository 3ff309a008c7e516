"""The C library, in python/native/. An `object` is a capsule that owns what it stands for."""

from collections.abc import Callable
from typing import Any, TypeAlias

from tailrace._dtypes import DType
from tailrace._view import Pair
from tailrace._view import View as _View

_Ints: TypeAlias = tuple[int, ...]
# The name, type, descr, shape, Fortran order, size and address of a tensor to save.
Tensor: TypeAlias = tuple[str, str, str | None, _Ints, bool, int, int]

version: str

# An array's address, rows and pitch; then the address of its indices, or 0, and the size of one.
RowsEnd: TypeAlias = tuple[int, int, int, int, int]
# A stored tensor's name, type, descr, shape, Fortran order, file's number, offset and swap unit.
Listed = tuple[str, str, str | None, _Ints, bool, int, int, int]

# The file, offset, address, element's size and swap unit; then, for a slice or a cast, the dtype in
# memory and in the file, the shape, and the strides in memory and in the file.
FileArray = tuple[object, ...]
# The address or 0, the size, the file or None, the offset, and the dtype's name.
WeightRange = tuple[int, int, object, int, str]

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

def copy(device: int, stream: int, pairs: list[Pair], wait: bool, cast: bool, /) -> None: ...
def copy_start(
    device: int, stream: int, batches: list[list[Pair]], down: bool, cast: bool, keep: object, /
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
) -> tuple[object, bool, bool, list[tuple[object, bytes]], list[Listed], list[tuple[str, str]]]:
    """The tensors; if they are .npy; if seekable; their files with paths; their list; metadata."""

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
def npy_create(path: bytes, tensor: Tensor, durable: bool, /) -> tuple[object, int]:
    """A new file that has its header and room for the data, and the offset of the data."""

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

class View:
    def __init__(
        self,
        owner: Any,
        address: int,
        shape: _Ints,
        strides: _Ints,
        dtype: DType,
        writable: bool = True,
        device: int | None = None,
        streams: _Ints = (),
        storage: object = None,
    ) -> None: ...

def describe_with(
    view: type[View],
    ndarray: type,
    tensors: dict[type, object],
    from_numpy: Callable[[Any], DType],
    from_dlpack: Callable[[tuple[int, int, int]], DType],
    /,
) -> None: ...
def describe(arrays: list[Any], fresh: bool = False, /) -> tuple[list[_View], bool]:
    """A view of each, and whether that is so: an array that C does not take has None instead.

    A `fresh` tensor has just been allocated, and is not checked.
    """

def overlapping(views: list[_View], /) -> list[list[int]]:
    """The numbers of each group of two or more whose ranges of addresses overlap."""

def stream_behind(views: object, stream: int | None, device: int | None, /) -> tuple[int, int]:
    """The device and handle for `Stream.behind`. The views may be in nested lists and tuples."""

def stream_mark(device: int, stream: int, /) -> object: ...
def mark_is_reached(mark: object, wait: bool, /) -> bool: ...
def copy_rows(
    device: int,
    stream: int,
    width: int,
    count: int,
    dst: RowsEnd,
    src: RowsEnd,
    non_blocking: bool,
    /,
) -> None: ...
def converts(to: DType, source: DType, /) -> bool: ...
def pack(address: int, size: int, dtype: DType, kind: str, /) -> tuple[object, int, str]:
    """What a view's `storage` holds, the stored bytes, and their kind."""

def tensors_like(
    views: list[_View], empty_strided: Any, keywords: dict[DType, dict[str, Any]], /
) -> list[_View] | None:
    """Views of new dense tensors. None if C cannot describe what `empty_strided` gives."""

def tensors_choose(path: bytes, /) -> bytes:
    """The file that a folder stands for; any other path as it is."""

def index_read(path: bytes, /) -> list[tuple[str, str]]:
    """The checked weight map of a checkpoint's index; empty for a file of tensors."""

def file_wrap(descriptor: int, name: bytes, /) -> object: ...
def npy_measure(prefix: bytes, /) -> int: ...
def npy_describe(header: bytes, /) -> tuple[Listed, int]:
    """The array, and the bytes of its data."""

def arrays_read(
    device: int, stream: int, arrays: list[FileArray], progress: Callable[[int], object] | None, /
) -> None:
    """With the device -1, all memory is the host's, and CUDA is not called."""

def weights_create(
    device: int,
    groups: list[list[WeightRange]],
    device_bytes: int,
    pinned_bytes: int,
    pack: bool,
    kept: object,
    /,
) -> object:
    """The result keeps `kept` alive."""

def weights_default_budget(device: int, /) -> int: ...
def weights_acquire(
    device: int,
    stream: int,
    weights: object,
    group: int,
    ranges: int,
    holds: set[object],
    token: object,
    /,
) -> list[int]:
    """Gives the addresses of the group's `ranges`, and adds `token` to `holds`."""

def weights_release(
    device: int,
    stream: int,
    weights: object,
    group: int,
    ranges: int,
    holds: set[object],
    token: object,
    /,
) -> None: ...
def weights_read(
    device: int, stream: int, weights: object, group: int, index: int, address: int, /
) -> None:
    """Is complete on return."""

def weights_describe(
    weights: object, groups: int, /
) -> tuple[str, list[int], int, int, int, int, int, int, int, float, float]:
    """The fields of `tailrace_weights_info`, less `slots`."""

def snapshot_start(
    device: int,
    stream: int,
    path: bytes,
    sources: list[tuple[Tensor, _Ints, bool]] | list[tuple[int, int, _Ints, _Ints]],
    metadata: list[tuple[str, str]] | None,
    host_memory: int,
    durable: bool,
    /,
) -> object:
    """A source is a tensor, its strides or () if it is dense, and if it is overlapped.

    With None for `metadata` the file has no header, and a source is an address, an element's size,
    a shape and strides.
    """

def snapshot_wait(snapshot: object, written: bool, /) -> None:
    """Until it is written, or else until it is captured."""

def snapshot_default_budget() -> int: ...
def host_block(device: int, size: int, /) -> tuple[object, int]:
    """The owner and the address of memory that is pinned if the budget has room."""
