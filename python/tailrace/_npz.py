"""NumPy's .npz files: zip archives of .npy files."""

import contextlib
import copy
import functools
import os
import threading
import zipfile
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import IO

from tailrace import _native
from tailrace._dtypes import DType
from tailrace._errors import BadFileError, UnsupportedError, add_name
from tailrace._stored import Source, Stored, TensorFile, list_stored
from tailrace._zip import Archive, blaming

_CHUNK_BYTES = 1 << 20
_PREFIX_BYTES = 12  # these tell the size of a header
_MAX_INFLATION = 1032  # the most that the deflate format can reach


def _subject(archive: Archive, member: zipfile.ZipInfo) -> str:
    return f"{archive.source.path}: {member.filename!r}"


def _inflate(
    archive: Archive, member: zipfile.ZipInfo, sink: IO[bytes], stop: threading.Event
) -> None:
    """`zipfile` would stop at the stated size without a word, so it is told a larger one."""
    larger = copy.copy(member)
    larger.file_size += 2 * _CHUNK_BYTES
    left = member.file_size
    subject = _subject(archive, member)
    with sink, blaming(subject), archive.zip.open(larger) as contents:
        while chunk := contents.read(_CHUNK_BYTES):
            left -= len(chunk)
            if left < 0:
                raise BadFileError(f"{subject} inflates past its stated size of {member.file_size}")
            if stop.is_set():
                return
            sink.write(chunk)
        if left > 0:
            raise BadFileError(
                f"{subject} inflates to less than its stated size of {member.file_size}"
            )


@contextlib.contextmanager
def _inflated(archive: Archive, member: zipfile.ZipInfo) -> Iterator[object]:
    """The member as a pipe, so that it is read as any file is, and never lies whole in memory."""
    reading, writing = os.pipe()
    stop = threading.Event()
    with (
        os.fdopen(reading, "rb") as pipe,
        os.fdopen(writing, "wb") as sink,
        ThreadPoolExecutor(1) as thread,
    ):
        handle = _native.file_wrap(reading, os.fsencode(_subject(archive, member)))
        inflating = thread.submit(_inflate, archive, member, sink, stop)
        try:
            yield handle
            while pipe.read(_CHUNK_BYTES):  # only the end tells whether the checksum is right
                pass
        finally:
            stop.set()
            _native.file_close(handle)
            while pipe.read(_CHUNK_BYTES):
                pass
            inflating.result()  # its failure is the cause of a pipe that ended too soon


def _list_member(archive: Archive, member: zipfile.ZipInfo) -> Stored:
    name, subject = member.filename.removesuffix(".npy"), _subject(archive, member)
    source, offset = archive.source, archive.offset_of(member)
    deflated = member.compress_type == zipfile.ZIP_DEFLATED
    if not deflated and member.compress_type != zipfile.ZIP_STORED:
        raise UnsupportedError(f"{subject} is compressed by a method other than deflate")
    if member.file_size > member.compress_size * (_MAX_INFLATION if deflated else 1):
        raise BadFileError(f"{subject} cannot have its stated size of {member.file_size}")
    if deflated:
        source = Source(None, source.path, functools.partial(_inflated, archive, member))
        offset = 0

    with blaming(subject), archive.zip.open(member) as contents:
        header = contents.read(_PREFIX_BYTES)
        try:
            header += contents.read(_native.npy_measure(header) - len(header))
            listed, data_bytes = _native.npy_describe(header)
        except UnsupportedError as error:  # the other members can still be read
            return Stored(name, (), DType(f"not read ({error})", 0), False, source, offset)
        except BadFileError as error:
            add_name(error, subject)
            raise
    needed = len(header) + data_bytes
    if needed > member.file_size:
        raise BadFileError(f"{subject} has {member.file_size} bytes, but its array needs {needed}")
    if deflated and needed < member.file_size:
        raise BadFileError(f"{subject} inflates past its array's stated size of {needed}")
    return list_stored([listed], [source])[0]._replace(name=name, offset=offset + len(header))


def list_npz(archive: Archive) -> TensorFile | None:
    """None if the archive holds other files alone."""
    members = [member for member in archive.zip.infolist() if member.filename.endswith(".npy")]
    if archive.zip.infolist() and not members:
        return None
    if len({member.filename for member in members}) < len(members):
        raise BadFileError(f"{archive.source.path}: two members have the same name")
    return TensorFile(None, False, True, [_list_member(archive, m) for m in members], {})
