"""A function over arrays that are larger than the GPU, on the library's pipeline.

Each chunk is copied, within the device, into an array that is the function's own, and its result
into the pipeline's. That costs little beside the link, and lets the function keep or change what it
gets. The function's kernels stay on the caller's stream, tied to each chunk's by events, so they
run in the order in which they were written.
"""

import contextlib
import dataclasses
import itertools
import math
import os
import sys
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from tailrace import _native
from tailrace._array import Array, host_like
from tailrace._errors import InvalidArgumentError, UnsupportedTypeError
from tailrace._frameworks import Maker, check_framework, current_stream
from tailrace._load import Path, open_tensors
from tailrace._memory import bytes_in, positive
from tailrace._protocols import framework_of, view_of
from tailrace._save import check_name, describe
from tailrace._stored import Stored, read_parts
from tailrace._streams import Stream, choose_device, has_gpu
from tailrace._view import View, dense_strides

# The chunk whose result tells what the output is to be.
_FIRST_CHUNK_BYTES = 1 << 20

# A chunk is an eighth of the job, within these sizes for its widest array. It is not tuned as the
# run goes, since `fn` may compile anew for each shape.
_CHUNKS = 8
_MIN_CHUNK_BYTES = 8 << 20
_MAX_CHUNK_BYTES = 64 << 20

# The pipeline's four, and room for the function's own arrays.
_CHUNKS_ON_DEVICE = 8

_PATH_MAX = 4096


@dataclasses.dataclass(slots=True)
class _End:
    """A source or an output."""

    name: str
    view: View  # for a file, it has no address
    file: object = None
    offset: int = 0  # of the first row in the file
    swapped: bool = False  # the file is big-endian, and the function gets native values
    stored: Stored | None = None  # a source file's array, read as its bytes are

    @property
    def row_bytes(self) -> int:
        return math.prod(self.view.shape[1:]) * self.view.dtype.itemsize

    @property
    def piped(self) -> bool:
        """Whether the pipeline moves it. Otherwise each chunk is copied as its turn comes."""
        return self.view.nbytes > 0 and self.view.is_dense()

    def from_row(self, row: int) -> tuple[int, int, object]:
        start = self.offset if self.file else self.view.address
        return self.row_bytes, start + row * self.row_bytes, self.file

    def rows(self, first: int, count: int) -> View:
        """Those of a file are read into the host's memory."""
        part = self.view.rows(first, count)
        if self.stored and part.nbytes:
            part = host_like(part, self.stored.fortran)
            read_parts([(self.stored.sliced(slice(first, first + count)), part)], None)
        return part


def _is_path(thing: object) -> bool:
    """Bytes that cannot be a path are data."""
    if isinstance(thing, bytes):
        return 0 < len(thing) < _PATH_MAX and b"\0" not in thing
    return isinstance(thing, str | os.PathLike)


def _named(things: Any, name: str) -> list[tuple[Any, str]]:
    if isinstance(things, tuple | list):
        return [(thing, f"{name}[{i}]") for i, thing in enumerate(things)]
    return [] if things is None else [(things, name)]


def _source(thing: Any, name: str, files: contextlib.ExitStack) -> _End:
    if not _is_path(thing):
        return _End(name, view_of(thing, None, name))
    file = files.enter_context(open_tensors(thing))
    if file.handle is None or not file.npy:
        raise InvalidArgumentError(f"{os.fsdecode(thing)} is not a .npy file")
    stored = file.stored[0]
    shape, dtype = stored.shape_and_dtype()
    view = View(None, 0, shape, stored.strides_in_file(), dtype)
    if file.seekable or view.is_dense():
        raw = stored._replace(swap_unit=0)
        return _End(name, view, stored.source.handle, stored.offset, stored.swap_unit > 0, raw)
    # In Fortran order no row is complete before a pipe has ended.
    view = host_like(view, fortran=True)
    read_parts([(stored, view)], None)
    return _End(name, view)


def _check_output_paths(paths: list[tuple[Path, str]]) -> None:
    seen: dict[bytes, str] = {}
    for path, name in paths:
        check_name(path, npy=True)
        earlier = seen.setdefault(os.path.realpath(os.fsencode(path)), name)
        if earlier != name:
            raise InvalidArgumentError(
                f"{earlier} and {name} are both the file {os.fsdecode(path)}"
            )


def _choose_framework(sources: Sequence[Any]) -> str | None:
    if theirs := next(filter(None, (framework_of(source) for source in sources)), None):
        return theirs
    if not has_gpu():
        return "numpy"
    if (torch := sys.modules.get("torch")) and torch.cuda.is_available():
        return "torch"
    return "cupy" if "cupy" in sys.modules else None


def _check_arrays(sources: list[_End], outputs: list[_End]) -> int:
    """Checks that the arrays go together, and gives the number of their rows."""
    if not sources:
        raise InvalidArgumentError("map needs a source")
    for end in sources + outputs:
        if not end.view.shape:
            raise InvalidArgumentError(f"{end.name} has no axis to cut")
        if end.view.shape[0] != sources[0].view.shape[0]:
            raise InvalidArgumentError(
                f"{end.name} has {end.view.shape[0]} rows, "
                f"but {sources[0].name} has {sources[0].view.shape[0]}"
            )
    for output in outputs:
        output.view.require_writable(output.name)
    others = (end for end in sources if not end.file)
    for output, other in (*itertools.product(outputs, others), *itertools.combinations(outputs, 2)):
        in_place = output.view.layout == other.view.layout and any(other is s for s in sources)
        if not in_place and np.shares_memory(output.view.as_raw_numpy(), other.view.as_raw_numpy()):
            raise InvalidArgumentError(f"{output.name} overlaps {other.name}")
    return sources[0].view.shape[0]


@dataclasses.dataclass(slots=True)
class _Run:
    fn: Callable[..., Any]
    maker: Maker
    stream: Stream  # the function's
    sources: list[_End]
    durable: bool
    outputs: list[_End] = dataclasses.field(default_factory=list)

    def call(self, chunks: list[View]) -> Any:
        arguments, pairs = [], []
        for chunk, end in zip(chunks, self.sources, strict=True):
            own = self.maker.empty(chunk.shape, chunk.dtype)
            arguments.append(own)
            pairs.append((own.as_bytes(), chunk.as_bytes(-1)) if end.swapped else (own, chunk))
        # Only PyTorch and CuPy are known to work on that stream.
        self.stream.copy(pairs, wait=self.maker.framework not in ("torch", "cupy") or not has_gpu())
        return self.fn(*(self.maker.finish(own) for own in arguments))

    def store(self, returned: Any, chunks: list[View]) -> None:
        results = _named(returned, "fn's result")
        if len(results) != len(chunks):
            raise InvalidArgumentError(
                f"fn returned {len(results)} arrays, but there are {len(chunks)} to fill"
            )
        views = [view_of(result, self.stream.handle, name) for result, name in results]
        for view, (_, name), chunk, end in zip(views, results, chunks, self.outputs, strict=True):
            view.require_like(chunk.shape, chunk.dtype, name, f"its part of {end.name}")
        self.stream.follow_work_on(views)
        freed_in_turn = all(
            (isinstance(result, Array) or framework_of(result) in ("torch", "cupy"))
            and view.device == self.stream.device
            and self.stream.handle in view.streams
            for view, (result, _) in zip(views, results, strict=True)
        )
        self.stream.copy(zip(chunks, views, strict=True), wait=not freed_in_turn)

    def step(self, first: int, count: int, inputs: Sequence[int], outputs: Sequence[int]) -> None:
        """The addresses are those of the piped arrays' chunks."""

        def chunks(ends: list[_End], addresses: Sequence[int]) -> list[View]:
            given = iter(addresses)
            return [
                dataclasses.replace(end.view.rows(first, count), address=next(given))
                if end.piped
                else end.rows(first, count)
                for end in ends
            ]

        self.store(self.call(chunks(self.sources, inputs)), chunks(self.outputs, outputs))

    def from_row(self, start: int, chunk_rows: int, device_memory: int) -> None:
        rows = self.sources[0].view.shape[0]
        inputs = [end.from_row(start) for end in self.sources if end.piped]
        outputs = [end.from_row(start) for end in self.outputs if end.piped]

        def launch(first: int, count: int, stream: int, *addresses: Sequence[int]) -> None:
            chunk = Stream(self.stream.device, stream)
            self.stream.follow(chunk)
            try:
                self.step(start + first, count, *addresses)
            finally:
                chunk.follow(self.stream)

        if inputs or outputs:
            device, stream, _ = self.stream
            _native.pipeline_run(
                device, stream, launch, rows - start, inputs, outputs, chunk_rows, device_memory
            )
            return
        for first in range(start, rows, chunk_rows):
            self.step(first, min(chunk_rows, rows - first), (), ())

    def rows_within(self, size: int, device_memory: int) -> int:
        """For a chunk of up to `size` bytes in each array."""
        used, _, budget = _native.pool_describe(self.stream.device, False)
        room = (device_memory or budget - used) // _CHUNKS_ON_DEVICE
        widths = [max(end.row_bytes, 1) for end in self.sources + self.outputs]
        return max(min(size // max(widths), room // sum(widths)), 1)

    def best_rows(self, device_memory: int) -> int:
        share = max(end.view.nbytes for end in self.sources + self.outputs) // _CHUNKS
        return self.rows_within(min(max(share, _MIN_CHUNK_BYTES), _MAX_CHUNK_BYTES), device_memory)

    def new_file(self, path: Path, name: str, first: View, files: contextlib.ExitStack) -> _End:
        """A .npy file that has its header and its `first` rows."""
        layout = first.dtype.numpy_or_name()
        if isinstance(layout, str) or layout.isbuiltin == 2:
            raise UnsupportedTypeError(f"{name}: a .npy file cannot hold {first.dtype}")
        shape = (self.sources[0].view.shape[0], *first.shape[1:])
        view = View(None, 0, shape, dense_strides(shape, layout.itemsize), first.dtype)
        file, offset = _native.npy_create(os.fsencode(path), describe("", view), self.durable)
        files.callback(_native.file_close, file)
        device, stream, _ = self.stream
        _native.file_write(device, stream, file, offset, first.address, first.nbytes)
        return _End(name, view, file, offset)

    def first_chunk(self, count: int, wanted: Any, files: contextlib.ExitStack) -> Any:
        """Makes the outputs that do not exist yet, like the function's result, and gives them."""
        returned = self.call([end.rows(0, count) for end in self.sources])
        results = _named(returned, "fn's result")
        several = isinstance(returned, tuple | list)
        given = _named(wanted, "out") or [(None, "the output")] * len(results)
        if len(results) != len(given):
            raise InvalidArgumentError(
                f"fn returned {len(results)} arrays, but out has {len(given)}"
            )

        rows = self.sources[0].view.shape[0]
        like_source = framework_of(self.sources[0].view.owner) == "torch"
        maker = Maker("torch" if like_source else "numpy", "pageable", self.stream.device)
        for (result, name), (out, out_name) in zip(results, given, strict=True):
            view = view_of(result, self.stream.handle, name)
            if view.shape[:1] != (count,):
                raise InvalidArgumentError(
                    f"{name} has the shape {view.shape}, but fn got {count} rows"
                )
            if out is None:
                out = maker.finish(maker.empty((rows, *view.shape[1:]), view.dtype))
            first = host_like(view) if _is_path(out) else None
            if first is None:
                self.outputs.append(_End(out_name, view_of(out, None, out_name)))
                first = self.outputs[-1].view.rows(0, count)
                view.require_like(first.shape, first.dtype, name, f"its part of {out_name}")
            self.stream.follow_work_on([view])
            self.stream.copy([(first, view)])
            if _is_path(out):
                self.outputs.append(self.new_file(out, out_name, first, files))
        made = tuple(end.view.owner for end in self.outputs)
        return made if several else next(iter(made), None)


def map(
    fn: Callable[..., Any],
    src: Any,
    out: Any = None,
    *,
    framework: str | None = None,
    device: Any = None,
    chunk_rows: int | None = None,
    device_memory: int | str | None = None,
    durable: bool = False,
) -> Any:
    """Runs `fn` on the device over `src`, chunk by chunk along the first axis, and gives `out`.

    `src` and `out` are arrays, paths of .npy files, or tuples of those; `out` may be `src`. `fn` is
    called once for each chunk, in order, and returns as many rows as it got, or None. Without `out`
    the result is a new array on the host.

    `fn` gets arrays of `framework`. By default that is the source's if it is PyTorch, CuPy or JAX;
    else NumPy without a GPU; else whichever of PyTorch and CuPy has been imported. A chunk has
    `chunk_rows` rows, or else up to 64 MiB. `device_memory`, such as "64M", caps those in transit.
    With `durable`, the output files are on the disk when this returns.

    `fn` runs on the calling thread, in the caller's current stream, and may change or keep its
    arguments. What it allocates is outside `device_memory`. By default a chunk is an eighth of the
    job, and at least 8 MiB; if the output has yet to be made, a first chunk of 1 MiB shows its
    shape. Only arrays that are dense and in C order overlap their copies with `fn`, and a pipe in
    Fortran order is read whole first.

    There may be 16 sources and 16 outputs. A `bytes` object is a path, unless it cannot be one, so
    pass data as a `memoryview`. After an exception, an output file does not appear, and an output
    array may be partly written.
    """
    check_framework(framework)
    if not callable(fn):
        raise TypeError(f"fn is of type {type(fn).__name__}, which cannot be called")
    budget = 0 if device_memory is None else bytes_in(device_memory, "device_memory")
    chunk_rows = 0 if chunk_rows is None else positive(chunk_rows, "chunk_rows")

    with contextlib.ExitStack() as files:
        sources = [_source(thing, name, files) for thing, name in _named(src, "src")]
        wanted = _named(out, "out")
        _check_output_paths([(thing, name) for thing, name in wanted if _is_path(thing)])
        outputs = [_End(name, view_of(o, None, name)) for o, name in wanted if not _is_path(o)]
        rows = _check_arrays(sources, outputs)
        views = [end.view for end in sources + outputs]
        framework = framework or _choose_framework([thing for thing, _ in _named(src, "src")])
        maker = Maker(framework, "device", choose_device(device, None, views))
        run = _Run(fn, maker, current_stream(framework, maker.device), sources, durable)
        run.stream.follow_work_on(views)

        start, made = 0, None
        if out is not None and len(outputs) == len(wanted):
            run.outputs = outputs
        else:
            start = min(rows, chunk_rows or run.rows_within(_FIRST_CHUNK_BYTES, budget))
            made = run.first_chunk(start, out, files)
        run.from_row(start, chunk_rows or run.best_rows(budget), budget)
        run.stream.copy([])
        for end in run.outputs:
            if end.file:
                _native.file_commit(end.file, durable)
    return made if out is None else out
