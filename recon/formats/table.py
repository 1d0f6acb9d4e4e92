"""Any table with one money movement a row, under the user's own names."""

import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, get_args

import polars as pl

from recon.formats.contract import Expected
from recon.formats.readers import containers, delimited
from recon.formats.readers.cells import Cells
from recon.formats.readers.containers import Table
from recon.formats.readers.delimited import Header
from recon.model.dialect import Column
from recon.model.entry import CURRENCY, KIND, STATUS, entries
from recon.model.errors import IncompleteError
from recon.model.kinds import INCOMING, OUTGOING, REFUNDS

COLUMNS: tuple[Column, ...] = get_args(Column)
_TOTAL_LABEL = re.compile(r"((grand|sub)?totals?|sum|[合总小]计|汇总)(amount|金额)?([:(].*)?")
_NO_TOTALS = "remove it, or state totals in a manifest"
IDS: tuple[Column, ...] = ("id", "order_id", "refund_id", "channel_txn_id", "alias_id")
# A day's rows may all lack these, so JSON need not mention them.
_OFTEN_EMPTY: tuple[Column, ...] = ("refund_id", "alias_id", "fee", "order_amount")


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
        "columns absent": [column for column in _columns(expected) if column not in (*names, "alias_id")],
    }
    return [f"{title}: {', '.join(columns)}" for title, columns in lists.items() if columns]


def read(path: Path, expected: Expected) -> Iterator[pl.DataFrame]:
    table = _open(path, expected)
    names = _column_names(table, expected)
    wanted = {
        _require(table.header, name, "where"): values for name, values in expected.dialect.where.items()
    }
    columns = sorted({*names.values(), *wanted}, key=table.header.names.index)
    batches = table.read_cells(columns, [names[c] for c in (*IDS, "sub_account") if c in names])
    net, last = 0, None
    for batch in batches:
        _refuse_total_row(batch)
        cells = batch
        for name, values in wanted.items():
            cells = cells.where(cells.among(name, values))
        yield (read := _entries(cells, names, expected))
        if read.height:
            net, last = net + int(read["amount"].cast(pl.Int128).sum()), read.row(-1, named=True)
    # A row of totals would have no kind, status or time either.
    is_bare = last and not any(last[c] for c in (*IDS, "kind", "status", "occurred_at") if c in names)
    if last and is_bare and net == 2 * last["amount"] != 0:
        raise IncompleteError(
            f"the last row has no id, and is the sum of the others; {_NO_TOTALS}", last["line"]
        )


def _columns(expected: Expected) -> list[Column]:
    return [column for column in COLUMNS if column != "sub_account" or expected.is_shared]


def _open(path: Path, expected: Expected) -> Table:
    known = [expected.dialect.columns.get(column, column) for column in _columns(expected)]
    return containers.open_table(
        path, expected.dialect, [*known, "merchant"] if expected.is_shared else known
    )


def _column_names(table: Table, expected: Expected) -> dict[Column, str]:
    header, mapped = table.header, expected.dialect.columns
    names: dict[Column, str] = {}
    for column in _columns(expected):
        if column not in mapped:
            name = header.find(column) or (header.find("merchant") if column == "sub_account" else None)
            # A column that the user has given another meaning does not also keep its default one.
            if name and name not in map(header.find, mapped.values()):
                names[column] = name
        elif header.find(mapped[column]) or not (table.is_sparse and column in _OFTEN_EMPTY):
            names[column] = _require(header, mapped[column], f"columns.{column}")
    needs: dict[Column, object] = {
        "amount": True,
        "order_id": "channel_txn_id" not in names,
        "currency": not expected.currency,
        "sub_account": expected.is_shared,
        "kind": expected.dialect.kinds,
        "status": expected.dialect.statuses,
    }
    for column, needed in needs.items():
        if needed and column not in names:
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


def _entries(cells: Cells, names: dict[Column, str], expected: Expected) -> pl.DataFrame:
    def constant(value: str | None, dtype: pl.Enum) -> pl.Series:
        return pl.Series([value], dtype=dtype).new_from_index(0, len(cells.lines))

    def words(column: Column, own: Mapping[Any, tuple[str, ...]], dtype: pl.Enum, setting: str) -> pl.Series:
        known = dtype.categories.to_list()
        if column not in names:
            return constant(known[0], dtype)
        meanings = {word: word for word in known}
        meanings |= {
            spelling.strip().lower(): word for word, spellings in own.items() for spelling in spellings
        }
        cause = f"which is no known {column}; list it under `{setting}`, as one of {', '.join(known)}"
        found = cells.words(names[column], meanings, dtype)
        cells.refuse(found.is_null(), names[column], cause)
        return found

    kind = words("kind", expected.dialect.kinds, KIND, "kinds")
    currency = (
        cells.currencies(names["currency"]) if "currency" in names else constant(expected.currency, CURRENCY)
    )
    amount = cells.money(names["amount"], currency)
    if "kind" not in names:
        cause = "but without a kind column every row is a payment; name yours with columns.kind"
        cells.refuse(amount < 0, names["amount"], cause)

    columns: dict[str, pl.Series | pl.Expr] = {
        c: cells.exported_ids(names[c]) for c in (*IDS, "sub_account") if c in names
    }
    if "channel_txn_id" in columns:  # Many tables hold 0 until the channel has given an id.
        columns["channel_txn_id"] = pl.when(columns["channel_txn_id"] != "0").then(columns["channel_txn_id"])
    if "refund_id" in columns:
        columns["refund_id"] = pl.when(kind.is_in(REFUNDS)).then(columns["refund_id"])
    for column in ("fee", "order_amount"):
        if column in names:
            columns[column] = cells.money(names[column], currency, optional=True)
    if "occurred_at" in names:
        columns["occurred_at"] = cells.instants(names["occurred_at"], expected.timezone)
    return entries(
        line=cells.lines,
        kind=kind,
        status=words("status", expected.dialect.statuses, STATUS, "statuses"),
        currency=currency,
        amount=pl.when(kind.is_in(INCOMING))
        .then(amount.abs())
        .when(kind.is_in(OUTGOING))
        .then(-amount.abs())
        .otherwise(amount),
        **columns,
    )
