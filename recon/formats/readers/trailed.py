"""Delimited text that ends in a trailer: short lines that state its totals."""

from collections.abc import Iterator
from pathlib import Path

from recon.formats.readers import delimited, unpack
from recon.formats.readers.cells import Cells
from recon.formats.readers.delimited import Header
from recon.model.dialect import Dialect
from recon.model.errors import IncompleteError


def last_rows(path: Path, header: Header, count: int) -> list[list[str]]:
    """Without empty rows and empty cells, with which a spreadsheet pads them."""
    with path.open("rb") as file:
        file.seek(max(0, path.stat().st_size - unpack.HEAD_BYTES))
        lines = file.read().decode("utf-8", "replace").split(header.newline)
    filled = [line for line in lines if line.strip(f'{header.separator} \t\r\x1a"')]
    return [list(filter(None, delimited.split(line, header.separator))) for line in filled[-count:]]


def read_cells(path: Path, header: Header, dialect: Dialect, *, quoting: bool) -> Iterator[Cells]:
    """Short rows pass. A long one, which a separator in its text has shifted, does not."""
    columns = list(header.unique_names)
    # A spreadsheet that saves such a row pads the header to its length.
    padding = columns[max(place for place, name in enumerate(header.names, 1) if name) :]
    for cells in delimited.read_cells(path, header, dialect, quoting=quoting, columns=columns):
        for column in padding:
            if (is_long := cells.text(column).is_not_null()).any():
                cause = f"a cell stands under no column; another may hold an unquoted {header.separator!r}"
                raise IncompleteError(cause, cells.lines.filter(is_long)[0])
        yield cells
