"""Text whose columns stand at fixed positions."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import polars as pl
from numpy.typing import NDArray

from recon.formats.readers import text
from recon.formats.readers.cells import Cells
from recon.formats.readers.delimited import HEAD_LINES, fold
from recon.model.dialect import Dialect
from recon.model.errors import IncompleteError

_SAMPLE_LINES = 1000


@dataclass(frozen=True)
class _Rows:
    """Where the lines that are not blank lie in a block."""

    block: bytes
    starts: NDArray[np.intp]
    sizes: NDArray[np.intp]
    lines: pl.Series


def read_cells(
    path: Path, columns: Mapping[str, tuple[int, int]], dialect: Dialect, encoding: str, skip_lines: int = 0
) -> Iterator[Cells]:
    """The lines that are not blank, as cells without their padding.

    A column is its first and last position, from 1, in bytes of `encoding`.
    """
    for first_line, block in text.whole_lines(path):
        rows = _rows(block, first_line, skip_lines)
        if len(rows.lines):
            _refuse_padding_by_character(rows, columns, encoding)
            _refuse_short(rows, columns)
        cells = pl.DataFrame(
            [_column(rows, name, *positions, encoding) for name, positions in columns.items()]
        )
        yield Cells(cells.select(pl.all().str.strip_chars(" ")), rows.lines, dialect)


def count_heading_lines(path: Path, columns: Mapping[str, tuple[int, int]]) -> int:
    """The lines without a digit at the top, and short titles above a header with two of the names.

    Any other line may be a damaged row, and so is read as one.
    """
    head = text.head(path).split(text.newline_of(path).decode())
    names = re.compile("|".join(re.escape(fold(name)) for name in sorted(columns, key=len, reverse=True)))
    last_start = max(first for first, _ in columns.values())
    first_row, has_header = None, False
    for number, line in enumerate(head[:HEAD_LINES]):
        rest, named = names.subn("", fold(line))
        if re.search(r"\d", rest):
            first_row = number if first_row is None else first_row
            if has_header or len(line.rstrip()) >= last_start:
                break
        elif named >= 2:
            first_row, has_header = None, True
    if first_row is None and not has_header:
        raise IncompleteError("found neither a row nor a header with the names in `fixed_width`", 1)
    return min(len(head), HEAD_LINES) if first_row is None else first_row


def _rows(block: bytes, first_line: int, skip_lines: int) -> _Rows:
    data = np.frombuffer(block, np.uint8)
    ends = text.line_ends(block)
    starts = np.append(0, ends[:-1] + 1)
    lines = np.arange(first_line, first_line + len(ends))
    keep = lines > skip_lines
    for row in np.flatnonzero((data[starts] <= ord(" ")) & (data[ends - 1] <= ord(" "))):
        keep[row] &= bool(block[starts[row] : ends[row]].strip())
    return _Rows(block, starts[keep], (ends - starts)[keep], pl.Series(lines[keep], dtype=pl.UInt32))


def _refuse_short(rows: _Rows, columns: Mapping[str, tuple[int, int]]) -> None:
    if (is_short := rows.sizes < max(last for _, last in columns.values())).any():
        row = int(is_short.argmax())
        last, name = min((last, name) for name, (_, last) in columns.items() if last > rows.sizes[row])
        cause = f"the line has {rows.sizes[row]} bytes, but {name} ends at {last}; the file may be cut"
        raise IncompleteError(cause, rows.lines[row])


def _refuse_padding_by_character(rows: _Rows, columns: Mapping[str, tuple[int, int]], encoding: str) -> None:
    """Each wide character would shift the cells after it, and a shifted amount is still an amount."""
    if rows.block.isascii():
        return
    longest = int(rows.sizes.argmax())
    sample = [longest, *range(min(_SAMPLE_LINES, len(rows.lines)))]
    spans = zip(rows.starts[sample], rows.sizes[sample], strict=True)
    lengths = {len(rows.block[start : start + size].decode(encoding, "replace")) for start, size in spans}
    fills_columns = max(last for _, last in columns.values()) in lengths
    if len(lengths) == 1 and rows.sizes[longest] not in lengths and (fills_columns or np.ptp(rows.sizes)):
        cause = f"the lines are padded by characters, but positions count bytes of {encoding}"
        raise IncompleteError(cause, rows.lines[longest])


def _column(rows: _Rows, name: str, first: int, last: int, encoding: str) -> pl.Series:
    if not len(rows.lines):
        return pl.Series(name, dtype=pl.String)
    width = last - first + 1
    # One item starts at every byte, so that a cell is copied whole rather than byte by byte.
    items = np.ndarray(len(rows.block) - width + 1, f"V{width}", rows.block, strides=(1,))
    cells = items[rows.starts + first - 1].view(np.uint8).reshape(-1, width)
    if cells.max() < 0x80:
        lists = pl.Series(name, cells.ravel()).reshape((-1, width)).cast(pl.List(pl.UInt8))
        return lists.cast(pl.Binary).cast(pl.String)
    joined = np.insert(cells, width, ord("\n"), axis=1).tobytes()
    try:
        return pl.Series(name, joined.decode(encoding).split("\n")[:-1])
    except UnicodeDecodeError as error:
        cause = f"{name} is not whole {encoding} text; check its positions, and `encoding`"
        raise IncompleteError(cause, rows.lines[error.start // (width + 1)]) from error
