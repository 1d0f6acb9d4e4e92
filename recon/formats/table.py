"""Any table with one movement, document or balance a row, under the user's own names."""

import re
from collections.abc import Iterator
from pathlib import Path

import polars as pl

from recon.formats import shapes
from recon.formats.contract import Expected
from recon.formats.readers import containers, delimited
from recon.formats.readers.cells import Cells
from recon.formats.readers.containers import Table
from recon.formats.readers.delimited import Header
from recon.model.dialect import Column
from recon.model.errors import IncompleteError

_TOTAL_LABEL = re.compile(r"((grand|sub)?totals?|sum|[合总小]计|汇总)(amount|金额)?([:(].*)?")
_NO_TOTALS = "remove it, or state totals in a manifest"
# A day's rows may all lack these, so JSON need not mention them.
_OFTEN_EMPTY: tuple[Column, ...] = ("refund_id", "alias_id", "fee", "order_amount", "ref_id", "payout_id")


def covers(path: Path, expected: Expected) -> None:
    if not containers.is_workbook(path):  # Its header cannot be had without reading all of it.
        _open(path, expected)


def notes(path: Path, expected: Expected) -> list[str]:
    """A column under another name is easily missed, and then its default applies."""
    table = _open(path, expected)
    names = _column_names(table, expected)
    read = {*names.values(), *map(table.header.find, expected.dialect.where)}
    lists: dict[str, list[str]] = {
        "columns not read": [name for name in table.header.names if name and name not in read],
        "columns absent": [
            column for column in shapes.columns(expected) if column not in (*names, "alias_id")
        ],
    }
    return [f"{title}: {', '.join(columns)}" for title, columns in lists.items() if columns]


def read(path: Path, expected: Expected) -> Iterator[pl.DataFrame]:
    table = _open(path, expected)
    names = _column_names(table, expected)
    wanted = {
        _require(table.header, name, "where"): values for name, values in expected.dialect.where.items()
    }
    columns = sorted({*names.values(), *wanted}, key=table.header.names.index)
    batches = table.read_cells(columns, [names[c] for c in shapes.TEXT_IDS if c in names])
    net, last = 0, None
    for batch in batches:
        _refuse_total_row(batch)
        cells = batch
        for name, values in wanted.items():
            cells = cells.where(cells.among(name, values))
        yield (read := shapes.read(cells, names, expected))
        if read.height:
            net, last = net + int(read["amount"].cast(pl.Int128).sum()), read.row(-1, named=True)
    # A row of totals would have no kind, status or time either.
    marks = (*shapes.IDS, "account", "subject", "kind", "status", "occurred_at")
    is_bare = last and not any(last[c] for c in marks if c in names)
    if last and is_bare and net == 2 * last["amount"] != 0:
        raise IncompleteError(
            f"the last row has no id, and is the sum of the others; {_NO_TOTALS}", last["line"]
        )


def _open(path: Path, expected: Expected) -> Table:
    known = [expected.dialect.columns.get(column, column) for column in shapes.columns(expected)]
    return containers.open_table(
        path, expected.dialect, [*known, "merchant"] if expected.is_shared else known
    )


def _column_names(table: Table, expected: Expected) -> dict[Column, str]:
    header, mapped = table.header, expected.dialect.columns
    names: dict[Column, str] = {}
    for column in shapes.columns(expected):
        if column not in mapped:
            name = header.find(column) or (header.find("merchant") if column == "sub_account" else None)
            # A column that the user has given another meaning does not also keep its default one.
            if name and name not in map(header.find, mapped.values()):
                names[column] = name
        elif header.find(mapped[column]) or not (table.is_sparse and column in _OFTEN_EMPTY):
            names[column] = _require(header, mapped[column], f"columns.{column}")
    for column in shapes.required(expected, names):
        if column not in names:
            cause = f"there is no column {column}; name yours with columns.{column}"
            raise IncompleteError(f"{cause} (the file has {', '.join(header.names)})", header.line)
    return names


def _require(header: Header, name: str, setting: str) -> str:
    if found := header.find(name):
        return found
    cause = f"{setting} names the column {name!r}, but the file has {', '.join(header.names)}"
    raise IncompleteError(cause, header.line)


def _refuse_total_row(cells: Cells) -> None:
    """It would be read as one more payment."""
    for row, line in zip(cells.frame.tail(3).rows(), cells.lines.tail(3), strict=True):
        label = next((cell for cell in row if cell and cell.strip()), "")
        if _TOTAL_LABEL.fullmatch(delimited.fold(label)):
            raise IncompleteError(f"{label!r} starts a row of totals; {_NO_TOTALS}", line)
