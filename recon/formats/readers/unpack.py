"""Open gzip and zip files, within limits."""

import errno
import gzip
import hashlib
import lzma
import shutil
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path, PurePosixPath
from typing import IO
from uuid import uuid4

from recon.model.errors import IncompleteError

# Real bills unpack to about 10 times their size, and the most regular ones to about 40.
MAX_UNPACK_RATIO = 200
MAX_UNPACKED_BYTES = 128 << 30
MAX_MEMBERS = 1000
HEAD_BYTES = 64 * 1024
PARQUET = b"PAR1"
ZIP = b"PK\x03\x04"
# An xlsx file is a zip. With a password it is, like an xls file, an OLE file.
WORKBOOKS = (ZIP, b"\xd0\xcf\x11\xe0\xa1\xb1\x1a\xe1")
_ALWAYS_ALLOWED_BYTES = 64 << 20
_BLOCK_BYTES = 1 << 20


def head(path: Path, size_bytes: int = HEAD_BYTES) -> bytes:
    with path.open("rb") as file:
        return file.read(size_bytes)


def begins(path: Path, *signatures: bytes) -> bool:
    return head(path, max(map(len, signatures))).startswith(signatures)


def gunzipped(path: Path, scratch: Path) -> Path:
    """The file itself, unless it is gzipped."""
    if not begins(path, b"\x1f\x8b"):
        return path
    plain, packed_bytes = scratch / uuid4().hex, path.stat().st_size
    try:
        with gzip.open(path) as packed, plain.open("wb") as file:
            while block := packed.read(_BLOCK_BYTES):
                file.write(block)
                _check_size(file.tell(), packed_bytes)
    except (EOFError, gzip.BadGzipFile, zlib.error) as error:
        raise IncompleteError(f"the gzip data is cut or damaged ({error})") from error
    return plain


def unzipped(path: Path, scratch: Path) -> dict[str, Path] | None:
    """A zip's members by name. None for any other file, and for a workbook, which is one table."""
    if not begins(path, ZIP, b"PK\x05\x06"):
        return None
    members: dict[str, Path] = {}
    with open_zip(path, path.stat().st_size) as archive:
        if "[Content_Types].xml" in archive.namelist():
            return None
        for member in filter(_is_content, archive.infolist()):
            if (name := _name(member)) in members:
                raise IncompleteError(f"the zip has two members named {name}")
            members[name] = scratch / uuid4().hex
            with archive.open(member) as packed, members[name].open("wb") as file:
                shutil.copyfileobj(packed, file, _BLOCK_BYTES)
    if not members:
        raise IncompleteError("the zip is empty")
    return members


@contextmanager
def open_zip(packed: Path | IO[bytes], packed_bytes: int) -> Iterator[zipfile.ZipFile]:
    try:
        with zipfile.ZipFile(packed) as archive:
            listed = archive.infolist()
            if len(listed) > MAX_MEMBERS:
                raise IncompleteError(f"a zip may have at most {MAX_MEMBERS:,} members")
            # No member is read past its stated size.
            _check_size(sum(member.file_size for member in listed), packed_bytes)
            yield archive
    except (EOFError, zipfile.BadZipFile, zlib.error, lzma.LZMAError, RuntimeError, OSError) as error:
        # Bad bzip2 data has no number, and an offset before the start is invalid. The rest is our disk.
        if isinstance(error, OSError) and error.errno not in (None, errno.EINVAL):
            raise
        raise IncompleteError(f"the zip is cut, damaged or locked ({error})") from error


def checksum(path: Path, algorithm: str) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, algorithm).hexdigest()


def _check_size(unpacked_bytes: int, packed_bytes: int) -> None:
    if unpacked_bytes > max(_ALWAYS_ALLOWED_BYTES, MAX_UNPACK_RATIO * packed_bytes):
        raise IncompleteError(f"it unpacks to more than {MAX_UNPACK_RATIO} times its size")
    if unpacked_bytes > MAX_UNPACKED_BYTES:
        raise IncompleteError(f"it unpacks to more than {MAX_UNPACKED_BYTES >> 30} GiB")


def _is_content(member: zipfile.ZipInfo) -> bool:
    """Not a folder, nor what macOS adds."""
    return not member.is_dir() and not PurePosixPath(member.filename).name.startswith(".")


def _name(member: zipfile.ZipInfo) -> str:
    """Names are for people: formats tell members apart by content. Unmarked ones are taken for GBK."""
    is_utf8 = member.flag_bits & 0x800
    return member.filename if is_utf8 else member.orig_filename.encode("cp437").decode("gb18030", "replace")
