"""Reading tensors into arrays that are made for them."""

import threading
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any

from tailrace._dtypes import DType
from tailrace._errors import add_name
from tailrace._frameworks import Maker
from tailrace._stored import Progress, Read, Stored, describe, read_described
from tailrace._streams import PER_THREAD, Stream
from tailrace._view import View

# Making a model's arrays takes a good part of the time that filling them does. So another thread
# fills batches of them meanwhile. Ctrl-C waits for one batch, which bounds their size.
_BATCH_BYTES = 256 << 20
_MAX_EARLY_BYTES = 1 << 30


class _Arrays:
    """The arrays so far, and the reads that fill them."""

    def __init__(self, maker: Maker) -> None:
        self.maker = maker
        self.made: list[Any] = []  # a View where the maker has yet to finish it
        self.views: list[View] = []  # since the last batch
        self.by_torch = maker.framework == "torch" and maker.kind in ("device", "pageable")
        self.siblings: dict[DType, Callable[..., Any]] = {}

    def add(self, part: Stored, dtype: DType) -> Read:
        try:
            # A tensor like an earlier one needs none of the maker's checks, which take far longer.
            if (new_empty := self.siblings.get(dtype)) and not part.fortran:
                tensor = new_empty(part.shape)
                self.made.append(tensor)
                return describe(part, tensor.data_ptr(), dtype)
            view = self.maker.empty(part.shape, dtype, part.fortran)
        except (TypeError, ValueError, MemoryError) as error:
            add_name(error, f"tensor {part.name!r}" if part.name else part.source.path)
            raise
        self.made.append(view)
        self.views.append(view)
        if self.by_torch:
            self.siblings[dtype] = view.owner.new_empty
        return describe(part, view.address, dtype, view.strides)

    def take_views(self) -> list[View]:
        """Those that name the streams which may have work on the latest arrays' memory."""
        views = self.views
        self.views = views[:1] if self.by_torch else []
        return views

    def clear(self) -> None:
        self.made, self.views, self.siblings = [], [], {}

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
    parts: list[tuple[Stored, DType]],
    maker: Maker,
    stream_for: Callable[[list[View]], Stream | None],
    seekable: bool,
    progress: Progress,
) -> list[Any]:
    """An array of the dtype for each part. `stream_for` gives a stream behind the work on views."""
    arrays = _Arrays(maker)
    batch: list[Read] = []
    size = 0
    early = _EarlyReads(progress)
    try:
        for part, dtype in parts:
            if size >= _BATCH_BYTES:
                stream = stream_for(arrays.take_views())
                if seekable and size <= _MAX_EARLY_BYTES:
                    early.start(batch, stream)
                else:
                    early.left.extend(batch)
                batch, size = [], 0
            read = arrays.add(part, dtype)
            batch.append(read)
            size += read[0]
        stream = stream_for(arrays.take_views())
        read_described(early.take_back() + batch, stream, progress)
        return arrays.finish()
    finally:
        early.stop()
        arrays.clear()  # or an exception's traceback would keep them
