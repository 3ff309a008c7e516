"""Reading tensors into arrays that are made for them."""

import math
import sys
import threading
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any

from tailrace._dtypes import DType
from tailrace._errors import add_name
from tailrace._frameworks import Maker
from tailrace._reserve import SMALL_BYTES, Reserve
from tailrace._stored import Parts, Progress, Read, Stored, describe, read_described
from tailrace._streams import PER_THREAD, Stream, has_gpu
from tailrace._view import Shape, View

# Making thousands of arrays takes as long as filling them. So another thread fills batches of them
# meanwhile. Ctrl-C waits for one batch, which bounds their size.
_BATCH_ARRAYS = 1000
_MAX_EARLY_BYTES = 1 << 30


class _Arrays:
    """The arrays so far, and the reads that fill them."""

    def __init__(self, parts: Parts, maker: Maker) -> None:
        self.parts, self.maker = parts, maker
        self.made: list[Any] = []  # a View where the maker has yet to finish it
        self.views: list[View] = []  # since the last batch
        self.by_torch = maker.framework == "torch" and maker.kind in ("device", "pageable")
        # A tensor like an earlier one needs none of the maker's checks, which take far longer.
        self.of_dtype: dict[DType, Any] = {}
        self.of_shape: dict[tuple[DType, Shape], Any] = {}
        on_gpu = self.by_torch and maker.kind == "device" and has_gpu()
        self.reserve = Reserve(parts, maker.device) if on_gpu else None

    def add(self, count: int) -> list[Read]:
        """Makes the arrays of the next parts."""
        first, reads = len(self.made), []
        for part, dtype in self.parts[first : first + count]:
            like = None if part.fortran else self.of_shape.get((dtype, part.shape))
            try:
                if like is None:
                    reads.append(self._add_new_kind(part, dtype))
                    continue
                tensor = sys.modules["torch"].empty_like(like)
            except (TypeError, ValueError, MemoryError) as error:
                add_name(error, f"tensor {part.name!r}" if part.name else part.source.path)
                raise
            self.made.append(tensor)
            reads.append(describe(part, tensor.data_ptr(), dtype))
        return reads

    def _add_new_kind(self, part: Stored, dtype: DType) -> Read:
        is_large = math.prod(part.shape) * dtype.itemsize > SMALL_BYTES
        if is_large and self.reserve:
            self.reserve.before(len(self.made))
        if dtype in self.of_dtype and not part.fortran:
            tensor = self.of_dtype[dtype].new_empty(part.shape)
            self.made.append(tensor)
            if not is_large:
                self.of_shape[dtype, part.shape] = tensor
            return describe(part, tensor.data_ptr(), dtype)
        view = self.maker.empty(part.shape, dtype, part.fortran)
        self.made.append(view)
        self.views.append(view)
        if self.by_torch:
            self.of_dtype[dtype] = view.owner
        return describe(part, view.address, dtype, view.strides)

    def take_views(self) -> list[View]:
        """Those that name the streams which may have work on the latest arrays' memory."""
        views = self.views
        self.views = views[:1] if self.by_torch else []
        return views

    def clear(self) -> None:
        self.made, self.views, self.of_dtype, self.of_shape = [], [], {}, {}

    def finish(self) -> list[Any]:
        return [self.maker.finish(a) if isinstance(a, View) else a for a in self.made]


class _EarlyReads:
    """Batches that another thread reads in turn. Those that it has not begun can be taken back."""

    def __init__(self, progress: Progress) -> None:
        self.progress = progress
        self.thread = ThreadPoolExecutor(1, "tailrace-load")
        self.futures: list[Future[None]] = []
        self.left: list[Read] = []  # for the caller
        self.reading = threading.Lock()
        self.stopped = False

    def _read(self, reads: list[Read], stream: Stream | None) -> None:
        with self.reading:
            if self.stopped:
                self.left.extend(reads)
            else:
                read_described(reads, stream, self.progress)

    def start(self, reads: list[Read], stream: Stream | None) -> None:
        if stream and stream.handle == PER_THREAD:
            self.left.extend(reads)
            return
        try:
            self.futures.append(self.thread.submit(self._read, reads, stream))
        except RuntimeError:  # no thread can start, as during the interpreter's exit
            self.left.extend(reads)

    def stop(self) -> None:
        """Ctrl-C takes effect after the wait, since the thread writes to the caller's arrays."""
        self.stopped = True
        interruption = None
        while True:
            try:
                with self.reading:
                    break
            except BaseException as error:
                interruption = error
        self.thread.shutdown()
        if interruption:
            raise interruption

    def take_back(self) -> list[Read]:
        self.stop()
        for future in self.futures:
            future.result()
        return self.left


def read_new(
    parts: Parts,
    maker: Maker,
    stream_for: Callable[[list[View]], Stream | None],
    seekable: bool,
    progress: Progress,
) -> list[Any]:
    """An array of the dtype for each part. `stream_for` gives a stream behind the work on views."""
    arrays = _Arrays(parts, maker)
    early = _EarlyReads(progress)
    try:
        batch = arrays.add(_BATCH_ARRAYS)
        while len(arrays.made) < len(parts):
            stream = stream_for(arrays.take_views())
            if seekable and sum(read[0] for read in batch) <= _MAX_EARLY_BYTES:
                early.start(batch, stream)
            else:
                early.left.extend(batch)
            batch = arrays.add(_BATCH_ARRAYS)
        stream = stream_for(arrays.take_views())
        read_described(early.take_back() + batch, stream, progress)
        return arrays.finish()
    finally:
        early.stop()
        arrays.clear()  # or an exception's traceback would keep them
