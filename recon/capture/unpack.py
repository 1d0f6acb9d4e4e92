"""From the bytes that arrived to the plain UTF-8 or Parquet file that a format reads."""

import gzip
import hashlib
import shutil
import zlib
from pathlib import Path
from uuid import uuid4

from recon.model.errors import IncompleteError

# Real bills unpack to about 10 times their size, and the most regular ones to about 40.
MAX_UNPACK_RATIO = 200
_ALWAYS_ALLOWED_BYTES = 64 << 20
_BLOCK_BYTES = 1 << 20


def gunzipped(path: Path, scratch: Path) -> Path:
    """The file itself, unless it is gzipped."""
    with path.open("rb") as file:
        if file.read(2) != b"\x1f\x8b":
            return path
    limit = max(_ALWAYS_ALLOWED_BYTES, MAX_UNPACK_RATIO * path.stat().st_size)
    plain = scratch / uuid4().hex
    try:
        with gzip.open(path) as packed, plain.open("wb") as file:
            while block := packed.read(_BLOCK_BYTES):
                file.write(block)
                if file.tell() > limit:
                    raise IncompleteError(f"it unpacks to more than {MAX_UNPACK_RATIO} times its size")
    except (EOFError, gzip.BadGzipFile, zlib.error) as error:
        raise IncompleteError(f"the gzip data is cut or damaged ({error})") from error
    return plain


def decoded(path: Path, encoding: str, scratch: Path) -> Path:
    if encoding == "utf-8":
        return path
    recoded = scratch / uuid4().hex
    try:
        with (
            path.open(encoding=encoding, newline="") as text,
            recoded.open("w", encoding="utf-8", newline="") as file,
        ):
            shutil.copyfileobj(text, file, _BLOCK_BYTES)
    except UnicodeError as error:
        raise IncompleteError(f"this is not {encoding} text, as `encoding` says ({error})") from error
    return recoded


def checksum(path: Path, algorithm: str) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, algorithm).hexdigest()
