"""Text whose columns stand at fixed positions."""

import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path

import polars as pl

from recon.formats import text
from recon.formats.cells import Cells
from recon.formats.delimited import HEAD_LINES, fold
from recon.model.dialect import Dialect
from recon.model.errors import IncompleteError

_SAMPLE_LINES = 1000


def read_cells(
    path: Path, columns: Mapping[str, tuple[int, int]], dialect: Dialect, encoding: str, skip_lines: int = 0
) -> Iterator[Cells]:
    """The lines that are not blank, as cells without their padding.

    A column is its first and last position, from 1, in bytes of `encoding`.
    """
    width = max(last for _, last in columns.values())
    for first_line, block in text.whole_lines(path):
        rows, lines = _rows(block, first_line, skip_lines)
        is_ascii = block.isascii()
        if not is_ascii:
            _refuse_padding_by_character(rows, lines, width, encoding)
        _refuse_short(rows, lines, columns, width)
        cells = {}
        for name, (first, last) in columns.items():
            raw = rows.bin.slice(first - 1, last - first + 1).alias(name)
            cells[name] = raw.cast(pl.String) if is_ascii else _decoded(raw, lines, encoding)
        yield Cells(pl.DataFrame(cells).select(pl.all().str.strip_chars()), lines, dialect)


def count_heading_lines(path: Path, columns: Mapping[str, tuple[int, int]]) -> int:
    """The lines without a digit at the top, and short titles above a header with two of the names.

    Any other line may be a damaged row, and so is read as one.
    """
    head = next(text.blocks(path), b"").decode("utf-8-sig", "replace").split(text.newline_of(path).decode())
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


def _rows(block: bytes, first_line: int, skip_lines: int) -> tuple[pl.Series, pl.Series]:
    split = block.split(b"\n")[:-1]
    rows = pl.Series(split, dtype=pl.Binary)
    lines = pl.int_range(first_line, first_line + len(rows), dtype=pl.UInt32, eager=True)
    keep = (lines > skip_lines) & (rows.bin.size() > 0) & ~pl.Series(list(map(bytes.isspace, split)))
    return rows.filter(keep), lines.filter(keep)


def _refuse_short(
    rows: pl.Series, lines: pl.Series, columns: Mapping[str, tuple[int, int]], width: int
) -> None:
    if (is_short := rows.bin.size() < width).any():
        row = is_short.arg_true()[0]
        size = len(rows[row])
        last, name = min((last, name) for name, (_, last) in columns.items() if last > size)
        cause = f"the line has {size} bytes, but {name} ends at {last}; the file may be cut"
        raise IncompleteError(cause, lines[row])


def _refuse_padding_by_character(rows: pl.Series, lines: pl.Series, width: int, encoding: str) -> None:
    """Each wide character would shift the cells after it, and a shifted amount is still an amount."""
    sizes = rows.bin.size()
    longest = sizes.arg_max() or 0
    sample = rows.head(_SAMPLE_LINES).to_list() + rows.slice(longest, 1).to_list()
    lengths = {len(row.decode(encoding, "replace")) for row in sample}
    if len(lengths) == 1 and sizes[longest] not in lengths and (width in lengths or sizes.n_unique() > 1):
        cause = f"the lines are padded by characters, but positions count bytes of {encoding}"
        raise IncompleteError(cause, lines[longest])


def _decoded(raw: pl.Series, lines: pl.Series, encoding: str) -> pl.Series:
    with suppress(pl.exceptions.PolarsError):
        cells = raw.cast(pl.String)
        if cells.str.len_chars().equals(cells.str.len_bytes()):
            return cells
    joined = b"\n".join(raw.to_list())
    try:
        return pl.Series(raw.name, joined.decode(encoding).split("\n"))
    except UnicodeDecodeError as error:
        cause = f"{raw.name} is not whole {encoding} text; check its positions, and `encoding`"
        raise IncompleteError(cause, lines[joined.count(b"\n", 0, error.start)]) from error
