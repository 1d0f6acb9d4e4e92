"""Bytes to UTF-8 text, in lines of a sane length."""

import codecs
import re
from collections.abc import Iterator
from functools import partial
from itertools import islice
from pathlib import Path
from uuid import uuid4

import chardet
import numpy as np
from numpy.typing import NDArray

from recon.formats.readers import unpack
from recon.model.errors import IncompleteError

MAX_LINE_BYTES = 1 << 20
NOT_UTF8 = 'this is not UTF-8 text; save it as UTF-8, or set encoding = "gb18030" (for GBK) or another'
_ENCODINGS = ["utf-8", "utf-16", "gb18030", "cp1252"]
_BLOCK_BYTES = 1 << 18
_BATCH_BYTES = 30 << 20
_SAMPLE_WORDS = 300
# Bytes beyond ASCII, each with the next, which may be its other half, among a few letters.
_WORD = re.compile(rb"[A-Za-z]{0,12}(?:[\x80-\xff][0-~]?[A-Za-z]{0,12})+")
_RECODED = ".recoded-from-"


def encoding_of(path: Path) -> str:
    return chardet.detect(_sample(path), include_encodings=_ENCODINGS)["encoding"] or "utf-8"


def decoded(path: Path, encoding: str | None, scratch: Path) -> Path:
    """The file in UTF-8, which is the file itself unless it has to be recoded."""
    if unpack.begins(path, unpack.PARQUET, *unpack.WORKBOOKS):
        return path
    encoding = encoding or encoding_of(path)
    if encoding == "utf-8":
        return path
    return _recoded(path, encoding, scratch / f"{uuid4().hex}{_RECODED}{encoding}", "utf-8")


def as_sent(path: Path) -> tuple[Path, str]:
    """Undo `decoded`, for a reader that counts bytes. UTF-16 stays in UTF-8."""
    encoding = path.name.partition(_RECODED)[2]
    if not encoding or encoding.lower().startswith("utf"):
        return path, "utf-8"
    return _recoded(path, "utf-8", path.with_name(uuid4().hex), encoding), encoding


def head(path: Path) -> str:
    return unpack.head(path).decode("utf-8-sig", "replace")


def blocks(path: Path) -> Iterator[bytes]:
    with path.open("rb", buffering=0) as file:
        yield from iter(partial(file.read, _BLOCK_BYTES), b"")


def whole_lines(path: Path) -> Iterator[tuple[int, bytes]]:
    """Runs of lines, each with the number of its first. Every line ends in a line feed alone."""
    newline = newline_of(path)
    check_line_lengths(path, newline)
    line, size = 1, path.stat().st_size
    with path.open("rb") as file:
        start = len(codecs.BOM_UTF8) if file.read(3) == codecs.BOM_UTF8 else 0
        while start < size:
            file.seek(start + _BATCH_BYTES)
            found = file.read(MAX_LINE_BYTES + 1).find(newline)
            end = start + _BATCH_BYTES + found + 1 if found >= 0 else size
            file.seek(start)
            block = file.read(end - start).rstrip(b"\x1a")
            if b"\r" in block:
                block = block.replace(b"\r", b"\n" if newline == b"\r" else b"")
            yield line, block if block.endswith(b"\n") else block + b"\n"
            start, line = end, line + len(line_ends(block))


def line_ends(block: bytes) -> NDArray[np.intp]:
    """In pieces, whose masks stay in the processor's cache."""
    data = np.frombuffer(block, np.uint8)
    starts = range(0, len(data) + 1, _BLOCK_BYTES)
    return np.concatenate([np.flatnonzero(data[at : at + _BLOCK_BYTES] == ord("\n")) + at for at in starts])


def newline_of(path: Path) -> bytes:
    start = next(blocks(path), b"")
    return b"\r" if b"\n" not in start and b"\r" in start else b"\n"


def check_line_lengths(path: Path, newline: bytes = b"\n") -> None:
    """Leaps from one line end to the furthest allowed next one, so it reads little of the file."""
    start, size = 0, path.stat().st_size
    with path.open("rb", buffering=0) as file:
        while (end := start + MAX_LINE_BYTES + 1) <= size:
            for reach in (min(4096, MAX_LINE_BYTES), MAX_LINE_BYTES + 1):
                file.seek(end - reach)
                if (found := file.read(reach).rfind(newline)) >= 0:
                    start = end - reach + found + 1
                    break
            else:
                file.seek(0)
                sizes = (min(_BLOCK_BYTES, start - at) for at in range(0, start, _BLOCK_BYTES))
                line = 1 + sum(file.read(size).count(newline) for size in sizes)
                raise IncompleteError(f"a line may have at most {MAX_LINE_BYTES:,} bytes", line)


def _sample(path: Path) -> bytes:
    """The first words beyond ASCII, however far down. The digits around them would drown them."""
    start = 0
    for block in blocks(path):
        if not block.isascii():
            break
        start += len(block)
    with path.open("rb") as file:
        file.seek(start)
        block = file.read(_BLOCK_BYTES) + file.readline(_BLOCK_BYTES)
    if b"\0" in block[:1024]:  # Words cannot be told apart in two-byte text.
        return block[:1024]
    words = (word[0] for word in _WORD.finditer(block))
    return b" ".join(dict.fromkeys(islice(words, _SAMPLE_WORDS)))


def _recoded(path: Path, encoding: str, target: Path, target_encoding: str) -> Path:
    try:
        with target.open("wb") as file:
            file.writelines(
                text.encode(target_encoding) for text in codecs.iterdecode(blocks(path), encoding)
            )
    except UnicodeError as error:
        cause = f"this is not all {encoding} text; it is cut, or `encoding` must name another"
        # What was written ends where the block that failed begins.
        read = (
            error.object[: error.start].decode(encoding, "replace")
            if isinstance(error, UnicodeDecodeError)
            else ""
        )
        line = 1 + sum(block.count(b"\n") for block in blocks(target)) + read.count("\n")
        raise IncompleteError(cause, line) from error
    return target
