"""Zip archives, which .npz files and PyTorch's checkpoints both are."""

import contextlib
import os
import struct
import zipfile
import zlib
from collections.abc import Iterator
from typing import IO, NamedTuple

from tailrace import _native
from tailrace._errors import BadFileError, UnsupportedError
from tailrace._stored import Source

MAGICS = (b"PK\x03\x04", b"PK\x05\x06")  # of a member, and of the end of an empty archive

_LOCAL_HEADER = struct.Struct("<4s22xHH")  # the magic, and the lengths of the two fields after it
_ENCRYPTED = 1


@contextlib.contextmanager
def blaming(subject: str) -> Iterator[None]:
    """Turns what `zipfile` raises for a bad archive into errors that start with `subject`."""
    try:
        yield
    except NotImplementedError as error:
        raise UnsupportedError(f"{subject}: {error}") from None
    except (zipfile.BadZipFile, zlib.error, EOFError, UnicodeError, struct.error) as error:
        raise BadFileError(f"{subject}: the archive is cut off or damaged ({error})") from None


class Archive(NamedTuple):
    file: IO[bytes]
    zip: zipfile.ZipFile
    source: Source

    def offset_of(self, member: zipfile.ZipInfo) -> int:
        """Of the member's bytes, which are checked to lie in the file."""
        subject = f"{self.source.path}: {member.filename!r}"
        if member.flag_bits & _ENCRYPTED:
            raise UnsupportedError(f"{subject} is encrypted")
        size = os.fstat(self.file.fileno()).st_size
        if 0 <= member.header_offset <= size - _LOCAL_HEADER.size:
            header = os.pread(self.file.fileno(), _LOCAL_HEADER.size, member.header_offset)
            magic, *lengths = _LOCAL_HEADER.unpack(header)
            offset: int = member.header_offset + len(header) + sum(lengths)
            if magic == MAGICS[0] and offset + member.compress_size <= size:
                return offset
        raise BadFileError(f"{subject} is not where the archive says: is that cut off?")


def open_archive(file: IO[bytes], path: str, closing: contextlib.ExitStack) -> Archive:
    """`file` is at its start, and `path` is for messages."""
    handle = _native.file_wrap(file.fileno(), os.fsencode(path))
    closing.callback(_native.file_close, handle)
    with blaming(path):
        return Archive(file, closing.enter_context(zipfile.ZipFile(file)), Source(handle, path))
