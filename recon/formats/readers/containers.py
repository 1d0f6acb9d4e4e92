"""The kinds of file that hold a table, behind one interface."""

from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from recon.formats.readers import delimited, fixed_width, json_lines, parquet, text, unpack
from recon.formats.readers.cells import Cells
from recon.formats.readers.delimited import Header, fold
from recon.model.dialect import Dialect
from recon.model.errors import IncompleteError

_WANTED = "columns such as order_id and amount"


@dataclass(frozen=True)
class Table:
    header: Header
    read_cells: Callable[[Collection[str], Collection[str]], Iterator[Cells]]
    """Given the columns to read, and those of them that are ids."""
    is_sparse: bool = False
    """A column that is empty in every row is not in the header."""


def is_workbook(path: Path) -> bool:
    return unpack.begins(path, *unpack.WORKBOOKS)


def open_table(path: Path, dialect: Dialect, known: Collection[str]) -> Table:
    """The table whose header has two or more of the `known` names."""
    folded = set(map(fold, known))
    mapped = ", ".join(f'columns.{column} = "{name}"' for column, name in dialect.columns.items())
    wanted = (
        f"{_WANTED} (recon.toml has {mapped})"
        if mapped
        else f"{_WANTED} (give your own names under `columns`)"
    )

    def is_header(header: Header) -> bool:
        return len(folded.intersection(map(fold, header.names))) >= 2

    if unpack.begins(path, unpack.PARQUET):
        header = Header(0, tuple(parquet.schema(path)))
        return Table(header, partial(parquet.read_cells, path, dialect=dialect))
    if is_workbook(path):
        from recon.formats.readers import workbook  # Its libraries are slow to load.

        sheet = workbook.find_sheet(path, dialect, is_header, wanted)
        return Table(sheet.header, partial(sheet.read_cells, dialect=dialect))
    if dialect.fixed_width:
        return Table(Header(0, tuple(dialect.fixed_width)), lambda *_: _fixed_width_cells(path, dialect))
    if json_lines.recognises(path):
        header = Header(1, json_lines.field_paths(path, [*known, *dialect.where]))
        if not is_header(header):
            raise IncompleteError(f"found no {wanted}; the JSON has {', '.join(header.names)[:200]}", 1)
        return Table(header, lambda names, _: json_lines.read_cells(path, [*names], dialect), is_sparse=True)
    header = delimited.find_header(path, is_header, wanted)
    return Table(header, lambda *_: delimited.read_cells(path, header, dialect, quoting=True))


def _fixed_width_cells(path: Path, dialect: Dialect) -> Iterator[Cells]:
    sent, encoding = text.as_sent(path)
    heading = fixed_width.count_heading_lines(path, dialect.fixed_width)
    return fixed_width.read_cells(sent, dialect.fixed_width, dialect, encoding, heading)
