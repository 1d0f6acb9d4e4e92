"""Delimited text: find the header, then stream cells that know their line."""

import csv
import re
import unicodedata
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any, Literal

import numpy as np
import polars as pl

from recon.formats.readers import text, unpack
from recon.formats.readers.cells import Cells
from recon.model.dialect import Dialect
from recon.model.errors import IncompleteError

BATCH_ROWS = 200_000
HEAD_LINES = 100
_SEPARATORS = ",\t;|"


@lru_cache(maxsize=512)
def fold(name: str) -> str:
    """A column name without its case, padding or choice of word separator."""
    return re.sub(r"[\s_-]+", "", unicodedata.normalize("NFKC", name).casefold())


@dataclass(frozen=True)
class Header:
    line: int
    names: tuple[str, ...]
    separator: str = ","
    newline: str = "\n"
    quoted: bool = False

    @property
    def unique_names(self) -> list[str]:
        return [f"{name} ({i + 1})" if name in self.names[:i] else name for i, name in enumerate(self.names)]

    def find(self, *spellings: str) -> str | None:
        """The file's own spelling of a column, if it has that column."""
        wanted = set(map(fold, spellings))
        found = [name for name in self.names if fold(name) in wanted]
        if len(found) > 1:
            raise IncompleteError(f"the columns {' and '.join(found)} mean the same; keep one", self.line)
        return found[0] if found else None

    def require(self, *spellings: str) -> str:
        if name := self.find(*spellings):
            return name
        raise IncompleteError(f"the header has no column {spellings[0]}", self.line)


def find_header(path: Path, is_header: Callable[[Header], bool], wanted: str) -> Header:
    """The first line near the top that `is_header` accepts, whatever titles stand above it."""
    if unpack.begins(path, unpack.PARQUET, *unpack.WORKBOOKS):
        raise IncompleteError(
            "this is a workbook or a Parquet file, not text; give the file as it was sent", 1
        )
    newline = text.newline_of(path).decode()
    lines = text.head(path).split(newline)
    for number, line in enumerate(lines[:HEAD_LINES], 1):
        for separator in _SEPARATORS:
            header = Header(number, tuple(split(line, separator)), separator, newline, '"' in line)
            if is_header(header):
                return header
    first = next((line.strip() for line in lines if line.strip()), None)
    if first is None:
        raise IncompleteError("the file is empty, without even a header", 1)
    if re.search("[\0\ufffd]", "".join(lines[:HEAD_LINES])[: unpack.HEAD_BYTES // 8]):
        raise IncompleteError(text.NOT_UTF8, 1)
    raise IncompleteError(f"found no header with {wanted}; the file begins {first[:120]!r}", 1)


def split(line: str, separator: str) -> list[str]:
    cells = next(csv.reader([line.replace("\r", "")], delimiter=separator, skipinitialspace=True), [])
    return [cell.strip() for cell in cells]


def read_cells(
    path: Path, header: Header, dialect: Dialect, *, quoting: bool, columns: list[str] | None = None
) -> Iterator[Cells]:
    """The rows under the header, without the empty ones.

    With `columns`, rows of the wrong width go unnoticed: the format must have its own proof.
    """
    text.check_line_lengths(path, header.newline.encode())
    quoting = quoting and any(b'"' in block for block in text.blocks(path))
    names = header.unique_names
    rows = _scan(path, header, new_columns=names, infer_schema=False, quote_char='"' if quoting else None)
    has_breaks = quoting and _has_breaks_in_cells(path, header)
    may_be_short = False
    try:
        for frame, lines in _numbered(rows, columns or names, header.line + 1, header.newline * has_breaks):
            cells = without_empty_rows(Cells(frame, lines, dialect, header.separator))
            may_be_short |= cells.frame.to_series(-1).has_nulls()
            yield cells
    except pl.exceptions.PolarsError as error:
        _refuse_malformed(path, header, len(names), quoting=quoting)
        raise IncompleteError(str(error).partition("\n")[0]) from error
    # Polars reads a short row as if its last cells were empty, and a cut file ends in one.
    if may_be_short and not columns and _has_short_lines(path, header):
        _refuse_malformed(path, header, len(names), quoting=quoting)


def read_records(
    path: Path, first: Header, dialect: Dialect, names: list[str], columns: list[str]
) -> Iterator[Cells]:
    """Records of any width, from `first` on. `names` has one for each place, and `columns` those to read."""
    text.check_line_lengths(path, first.newline.encode())
    schema = dict.fromkeys(names, pl.String)
    rows = _scan(
        path, first, has_header=False, schema=schema, truncate_ragged_lines=True, missing_columns="insert"
    )
    has_breaks = _has_breaks_in_cells(path, first)
    try:
        for frame, lines in _numbered(rows, columns, first.line, first.newline * has_breaks):
            yield Cells(frame, lines, dialect, first.separator)
    except pl.exceptions.PolarsError:
        _refuse_malformed(path, first, None, quoting=True)
        raise


def hashes(path: Path, header: Header, column: str) -> pl.Series:
    """Of one column's filled cells, quickly. None of a malformed file, which `read_cells` refuses."""
    text.check_line_lengths(path, header.newline.encode())
    rows = _scan(path, header, new_columns=header.unique_names, infer_schema=False)
    hashed = pl.selectors.by_name(column).drop_nulls().hash()
    try:
        return rows.select(hashed).collect(engine="streaming").to_series()
    except pl.exceptions.PolarsError:
        return pl.Series(dtype=pl.UInt64)


def count_lines(path: Path, header: Header) -> int:
    newline, count, last = header.newline.encode(), 0, b""
    for last in text.blocks(path):
        count += last.count(newline)
    return count + (not last.endswith(newline))


def without_empty_rows(cells: Cells) -> Cells:
    blank = pl.all().str.strip_chars(" \t\r\x1a").fill_null("") == ""
    first = cells.frame.to_series()
    if not first.has_nulls() and not (first < "!").any():
        return cells
    return cells.where(~cells.frame.select(pl.all_horizontal(blank)).to_series())


def _scan(path: Path, header: Header, **options: Any) -> pl.LazyFrame:
    above = header.line - 1
    return pl.scan_csv(
        path, glob=False, skip_lines=above, separator=header.separator, eol_char=header.newline, **options
    )


def _numbered(
    rows: pl.LazyFrame, columns: list[str], line: int, break_in_cells: str
) -> Iterator[tuple[pl.DataFrame, pl.Series]]:
    """Batches with each row's line. Only where cells hold line breaks are the other columns read too."""
    wanted = pl.selectors.by_name(columns)
    for frame in rows.select(pl.all() if break_in_cells else wanted).collect_batches(chunk_size=BATCH_ROWS):
        lines = pl.int_range(line, line + frame.height, dtype=pl.UInt32, eager=True)
        line += frame.height
        if break_in_cells:
            counts = pl.all().str.count_matches(break_in_cells, literal=True)
            breaks = frame.select(pl.sum_horizontal(counts)).to_series()
            lines += breaks.cum_sum() - breaks
            line += int(breaks.sum())
        yield frame.select(wanted), lines


def _has_breaks_in_cells(path: Path, header: Header) -> bool:
    """Whether any line ends after an odd number of quotes."""
    is_open = False
    for block in text.blocks(path):
        if is_open or b'"' in block:
            data = np.frombuffer(block, np.uint8)
            starts = np.flatnonzero(data == ord(header.newline))
            odd = np.bitwise_xor.reduceat((data == ord('"')).view(np.uint8), np.append(0, starts))
            odd[0] ^= is_open
            if odd[:-1].any():
                return True
            is_open = bool(odd[-1])
    return False


def _has_short_lines(path: Path, header: Header) -> bool:
    line = pl.first()
    short = line.str.count_matches(header.separator, literal=True) < len(header.names) - 1
    doubtful = short & (line.str.strip_chars() != "")
    lines = pl.scan_lines(path, glob=False).slice(header.line)
    return header.newline != "\n" or bool(lines.select(doubtful.any()).collect().item())


def _refuse_malformed(path: Path, header: Header, width: int | None, *, quoting: bool) -> None:
    """Find, slowly, the line that Polars stumbled over: its own errors name none."""
    with path.open(encoding="utf-8-sig", errors="replace", newline=header.newline) as file:
        for _ in range(header.line):
            file.readline()
        mode: Literal[0, 3] = csv.QUOTE_MINIMAL if quoting else csv.QUOTE_NONE
        record: list[str] = []
        lines = (record.append(line) or line for line in file)  # type: ignore[func-returns-value]
        line = header.line + 1
        try:
            for cells in csv.reader(lines, delimiter=header.separator, quoting=mode, strict=True):
                written = "".join(record)
                if "\ufffd" in written:
                    raise IncompleteError(text.NOT_UTF8, line)
                if quoting and written.count('"') % 2:
                    raise csv.Error("a quote stands alone")
                if width and len(cells) != width and "".join(cells).strip(" \t\x1a"):
                    cause = (
                        "the file may be cut"
                        if len(cells) < width
                        else f"a cell may hold an unquoted {header.separator!r}"
                    )
                    raise IncompleteError(f"{len(cells)} cells under {width} columns; {cause}", line)
                line += len(record)
                record.clear()
        except csv.Error as error:
            raise IncompleteError(f"the quoting is broken ({error}); the file may be cut", line) from error
