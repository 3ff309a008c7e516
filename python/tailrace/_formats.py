"""From a path to its tensors. The C library is asked first, and then the readers in Python."""

import contextlib
import os
from pathlib import Path

from tailrace import _native
from tailrace._collector import collector_paused
from tailrace._errors import UnsupportedError
from tailrace._npz import list_npz
from tailrace._stored import Source, TensorFile, list_stored
from tailrace._torch_file import LEGACY_MAGIC, TorchFiles, is_torch_archive
from tailrace._zip import MAGICS, open_archive

_PREFIX_BYTES = 32


def _open_in_c(path: bytes, closing: contextlib.ExitStack) -> TensorFile:
    handle, npy, seekable, files, listed, metadata = _native.tensors_open(path)
    closing.callback(_native.tensors_close, handle)
    sources = [Source(file, os.fsdecode(name)) for file, name in files]
    with collector_paused(len(listed)):
        return TensorFile(handle, npy, seekable, list_stored(listed, sources), dict(metadata))


def _open_in_python(path: str, closing: contextlib.ExitStack) -> TensorFile | TorchFiles | None:
    if not Path(path).is_file():
        return None
    file = closing.enter_context(Path(path).open("rb"))  # noqa: SIM115
    prefix = os.pread(file.fileno(), _PREFIX_BYTES, 0)
    if prefix.startswith(MAGICS):
        archive = open_archive(file, path, closing)
        return TorchFiles(path, [path]) if is_torch_archive(archive) else list_npz(archive)
    return TorchFiles(path, [path]) if LEGACY_MAGIC in prefix else None


def _open_index(path: str) -> TorchFiles | None:
    """None unless it is an index, and all its shards are PyTorch's."""
    listed = _native.index_read(os.fsencode(path)) if Path(path).is_file() else []
    homes = {name: str(Path(path).parent / shard) for name, shard in listed}
    shards = sorted(set(homes.values()))
    for shard in shards:
        Path(shard).stat()  # which raises the error for one that is missing
        with contextlib.ExitStack() as own:
            if not isinstance(_open_in_python(shard, own), TorchFiles):
                return None
    return TorchFiles(path, shards, homes) if shards else None


def open_any(path: bytes, closing: contextlib.ExitStack) -> TensorFile | TorchFiles:
    """`closing` closes what is opened."""
    path = _native.tensors_choose(path)
    try:
        return _open_in_c(path, closing)
    except UnsupportedError as error:
        refusal = error.with_traceback(None)
    name = os.fsdecode(path)
    if found := _open_in_python(name, closing) or _open_index(name):
        return found
    raise refusal
