"""Writing and reading the files of `torch.distributed.checkpoint`, in PyTorch's own format."""

# mypy: disable-error-code="import-not-found, misc"

import contextlib
import dataclasses
import io
import itertools
import os
import pickle
import threading
import uuid
from pathlib import Path
from typing import Any

import torch
from torch.distributed.checkpoint import DefaultLoadPlanner, FileSystemReader, StorageWriter
from torch.distributed.checkpoint.filesystem import CURRENT_DCP_VERSION, _StorageInfo
from torch.distributed.checkpoint.metadata import StorageMeta
from torch.distributed.checkpoint.planner import LoadItemType
from torch.distributed.checkpoint.storage import WriteResult
from torch.futures import Future

from tailrace import _native
from tailrace._errors import InvalidArgumentError, UnsupportedError
from tailrace._protocols import view_of
from tailrace._stored import Source, Target, read_parts
from tailrace._streams import Stream, choose_device, has_gpu
from tailrace._view import View
from tailrace.torch._checkpoint_record import RecordFinder, frame
from tailrace.torch._checkpoint_stager import is_plain

# A writer waits for the disk anyway, so it needs only enough memory to keep that busy.
_WRITER_MEMORY = 256 << 20

_finishing = threading.Lock()
_save_numbers = itertools.count(1)
_last_finished: dict[Path, int] = {}  # the number of each folder's checkpoint


def _completed(result: Any) -> Any:
    future = Future()
    future.set_result(result)
    return future


def _write_durably(path: Path, views: list[View], device: int | None) -> None:
    """A staged state is written on a stream of its own, and so does not wait for training."""
    on_gpu = any(view.device is not None for view in views)
    stream = Stream.behind(views, None) if on_gpu else Stream.create(choose_device(device, None))
    parts = [(view.address, view.dtype.itemsize, view.shape, view.strides) for view in views]
    snapshot = _native.snapshot_start(
        stream.device, stream.handle, os.fsencode(path), parts, None, _WRITER_MEMORY, True
    )
    _native.snapshot_wait(snapshot, True)


def _make_folder(folder: Path) -> None:
    """A new folder's name must be on the disk too."""
    if folder.is_dir():
        return
    _make_folder(folder.parent)
    folder.mkdir(exist_ok=True)
    with contextlib.suppress(OSError):  # not every folder can be opened and flushed
        descriptor = os.open(folder.parent, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)


def _record(data: Any) -> list[Any]:
    """The arrays whose elements make up an item in the file."""
    if isinstance(data, io.BytesIO):
        return [data.getvalue()]
    if is_plain(data) and data.numel() > 0:
        before, after = frame(tuple(data.shape), data.dtype)
        return [before, data, after]
    whole = io.BytesIO()
    torch.save(data.detach().cpu().clone(), whole)
    return [whole.getvalue()]


class Writer(StorageWriter):
    """A `storage_writer` for `save` and `async_save`. PyTorch's `FileSystemReader` reads its files.

    A checkpoint counts only once every rank's part is on the disk. Until then, an older one in the
    folder stays whole; afterwards its files are removed.

    So the disk needs room for both. Only one job may save to a folder, and a save fails if a later
    one to the folder has finished first. `use_collectives=False` is refused.
    """

    __module__ = "tailrace.torch"

    def __init__(self, folder: str | os.PathLike[str]) -> None:
        super().__init__()
        self.reset(folder)
        self._older: list[Path] = []
        self._number = 0
        # On the thread of a background save, every rank's current device would be the first.
        started = torch.cuda.is_initialized() and has_gpu()
        self._device = torch.cuda.current_device() if started else None

    def reset(self, checkpoint_id: str | os.PathLike[str] | None = None) -> None:
        if checkpoint_id is not None:
            if "://" in os.fspath(checkpoint_id):
                raise InvalidArgumentError(f"{checkpoint_id} is a URL, and not a folder")
            self.checkpoint_id = Path(checkpoint_id).absolute()
        self._save_id = str(uuid.uuid4())

    @classmethod
    def validate_checkpoint_id(cls, checkpoint_id: str | os.PathLike[str]) -> bool:
        return bool(FileSystemReader.validate_checkpoint_id(checkpoint_id))

    def storage_meta(self) -> Any:
        return StorageMeta(checkpoint_id=self.checkpoint_id, save_id=self._save_id)

    def set_up_storage_writer(self, is_coordinator: bool, *args: Any, **kwargs: Any) -> None:
        if not kwargs.get("use_collectives", True):
            raise UnsupportedError("without collectives, no rank knows that a checkpoint is whole")

    def prepare_local_plan(self, plan: Any) -> Any:
        _make_folder(self.checkpoint_id)
        return plan

    def prepare_global_plan(self, plans: list[Any]) -> list[Any]:
        """The files get names that no other checkpoint has."""
        self._number = next(_save_numbers)
        self._older = list(self.checkpoint_id.glob("__*.distcp"))
        token = uuid.uuid4().hex
        return [
            dataclasses.replace(plan, storage_data=f"__{rank}_{token}.distcp")
            for rank, plan in enumerate(plans)
        ]

    def write_data(self, plan: Any, planner: Any) -> Any:
        views, results, offset = [], [], 0
        for item in plan.items:
            record = [view_of(a, None, item.index.fqn) for a in _record(planner.resolve_data(item))]
            size = sum(view.nbytes for view in record)
            results.append(
                WriteResult(item.index, size, _StorageInfo(plan.storage_data, offset, size))
            )
            views += record
            offset += size
        _write_durably(self.checkpoint_id / plan.storage_data, views, self._device)
        return _completed(results)

    def finish(self, metadata: Any, results: list[list[Any]]) -> None:
        metadata.version = CURRENT_DCP_VERSION
        metadata.storage_data = {each.index: each.storage_data for rank in results for each in rank}
        metadata.storage_meta = self.storage_meta()
        used = {place.relative_path for place in metadata.storage_data.values()}
        folder = self.checkpoint_id.resolve()
        with _finishing:
            # A later save removes the files that it found, and those may be any rank's of this one.
            if _last_finished.get(folder, 0) > self._number:
                raise RuntimeError(f"a later save to {self.checkpoint_id} has overtaken this one")
            pickled = view_of(pickle.dumps(metadata), None, "the metadata")
            _write_durably(self.checkpoint_id / ".metadata", [pickled], self._device)
            _last_finished[folder] = self._number
            for file in self._older:
                if file.name not in used:
                    file.unlink(missing_ok=True)


class Reader(FileSystemReader):
    """A `storage_reader` for `load`, of what `Writer` or PyTorch's `FileSystemWriter` wrote.

    As with PyTorch's, the folder has pickles: load only what you trust.

    Tensors are read straight into place, on any number of ranks. Compressed items, and those that
    are not tensors, are left to PyTorch.
    """

    __module__ = "tailrace.torch"

    def __init__(self, folder: str | os.PathLike[str]) -> None:
        super().__init__(folder)

    def read_data(self, plan: Any, planner: Any) -> Any:
        by_file: dict[str, list[Any]] = {}
        for item in plan.items:
            by_file.setdefault(self.storage_data[item.storage_index].relative_path, []).append(item)
        left = []
        for name, items in by_file.items():
            path = Path(self.path, name)
            with path.open("rb", buffering=0) as file:
                source = Source(_native.file_wrap(file.fileno(), os.fsencode(path)), str(path))
                try:
                    left += self._read_file(RecordFinder(file.fileno(), source), items, planner)
                finally:
                    _native.file_close(source.handle)
        return super().read_data(dataclasses.replace(plan, items=left), planner)

    def _read_file(self, finder: RecordFinder, items: list[Any], planner: Any) -> list[Any]:
        """Gives the items that are left to PyTorch, such as those that are no tensors."""
        # Another planner may lend the same memory for each item in turn.
        together = getattr(planner, "supports_batched_resolve", type(planner) is DefaultLoadPlanner)
        left: list[Any] = []
        resolved: list[tuple[Any, Any]] = []
        targets: dict[object, Target] = {}

        def flush() -> None:
            views = [view for _, view in targets.values()]
            on_gpu = any(view.device is not None for view in views)
            read_parts(targets.values(), Stream.behind(views, None) if on_gpu else None)
            for item, tensor in resolved:
                planner.commit_tensor(item, tensor)
            targets.clear()
            resolved.clear()

        for item in items:
            place = self.storage_data[item.storage_index]
            name = item.storage_index.fqn
            plain = item.type == LoadItemType.TENSOR and not place.transform_descriptors
            stored = finder.find(name, place.offset, place.length) if plain else None
            if stored is None:
                left.append(item)
                continue
            box = zip(item.storage_offsets, item.lengths, strict=True)
            part = stored.sliced(tuple(slice(start, start + length) for start, length in box))
            tensor = planner.resolve_tensor(item).detach()
            if tuple(tensor.shape) != part.shape:
                raise InvalidArgumentError(
                    f"{name} has the shape {tuple(tensor.shape)}, but the file's has {part.shape}"
                )
            resolved.append((item, tensor))
            view = view_of(tensor, None, name) if is_plain(tensor) else None
            if view and view.writable and view.dtype == part.dtype:
                targets[view.layout] = part, view  # tied tensors are filled once
            else:
                same = torch.empty(part.shape, dtype=getattr(torch, part.dtype.name), device="cpu")
                read_parts([(part, view_of(same, None, name))], None)
                tensor.copy_(same)
            if not together:
                flush()
        flush()
        return left
