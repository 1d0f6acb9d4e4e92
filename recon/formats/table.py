"""Any CSV or Parquet file with one money movement a row, under the user's own names."""

import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, get_args

import polars as pl

from recon.formats import delimited
from recon.formats.cells import Cells
from recon.formats.contract import Expected
from recon.formats.delimited import Header
from recon.model.dialect import Column, Dialect
from recon.model.entry import CURRENCY, KIND, STATUS, entries
from recon.model.errors import IncompleteError
from recon.model.kinds import INCOMING, OUTGOING, REFUNDS

COLUMNS: tuple[Column, ...] = get_args(Column)
_TOTAL_LABEL = re.compile(r"((grand|sub)?totals?|sum|[合总小]计|汇总)(amount|金额)?([:(].*)?")
_NO_TOTALS = "remove it, or state totals in a manifest"
IDS: tuple[Column, ...] = ("id", "order_id", "refund_id", "channel_txn_id")


def covers(path: Path, expected: Expected) -> None:
    _header(path, expected.dialect)


def notes(path: Path, expected: Expected) -> list[str]:
    """A column under another name is easily missed, and then its default applies."""
    header = _header(path, expected.dialect)
    names = _column_names(header, expected)
    read = {*names.values(), *map(header.find, expected.dialect.where)}
    lists: dict[str, list[str]] = {
        "columns not read": [name for name in header.names if name not in read],
        "columns absent": [column for column in COLUMNS if column not in names],
    }
    return [f"{title}: {', '.join(columns)}" for title, columns in lists.items() if columns]


def read(path: Path, expected: Expected) -> Iterator[pl.DataFrame]:
    dialect = expected.dialect
    header = _header(path, dialect)
    names = _column_names(header, expected)
    wanted = {_require(header, name, "where"): values for name, values in dialect.where.items()}
    if _is_parquet(path):
        batches = _parquet_cells(path, {*names.values(), *wanted}, names, dialect)
    else:
        batches = delimited.read_cells(path, header, dialect, quoting=True)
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


def _is_parquet(path: Path) -> bool:
    with path.open("rb") as file:
        return file.read(4) == b"PAR1"


def _header(path: Path, dialect: Dialect) -> Header:
    if _is_parquet(path):
        try:
            return Header(
                0, tuple(pl.scan_parquet(path, glob=False).collect_schema()), ",", "\n", quoted=False
            )
        except pl.exceptions.PolarsError as error:
            raise IncompleteError(f"the Parquet file is cut or damaged ({error})") from error
    known = {delimited.fold(dialect.columns.get(column, column)) for column in COLUMNS}

    def is_header(header: Header) -> bool:
        return len(known.intersection(map(delimited.fold, header.names))) >= 2

    wanted = "columns such as order_id and amount (give your own names under `columns`)"
    return delimited.find_header(path, is_header, wanted)


def _column_names(header: Header, expected: Expected) -> dict[Column, str]:
    mapped = expected.dialect.columns
    names = {column: _require(header, name, f"columns.{column}") for column, name in mapped.items()}
    # A column that the user has given another meaning does not also keep its default one.
    names |= {
        c: name
        for c in COLUMNS
        if c not in mapped and (name := header.find(c)) and name not in names.values()
    }
    needs: dict[Column, object] = {
        "amount": True,
        "order_id": "channel_txn_id" not in names,
        "currency": not expected.currency,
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


def _parquet_cells(
    path: Path, columns: set[str], names: dict[Column, str], dialect: Dialect
) -> Iterator[Cells]:
    """Typed columns are read as their text, so that one set of rules applies. A line is a row."""
    rows = pl.scan_parquet(path, glob=False).select(pl.selectors.by_name(columns))
    schema = rows.collect_schema()
    for name in (names[column] for column in IDS if column in names):
        if schema[name].is_float():
            raise IncompleteError(f"{name} holds floating-point numbers, which damage ids; write it as text")
    if name := next((name for name in names.values() if schema[name] == pl.Float32), ""):
        raise IncompleteError(f"{name} holds 32-bit floating-point numbers, which lose cents; write decimals")
    if schema[names["amount"]].is_numeric():
        dialect = dialect.model_copy(update={"decimal_mark": "."})
    line = 1
    try:
        for frame in rows.cast(pl.String).collect_batches(chunk_size=delimited.BATCH_ROWS):
            yield Cells(frame, pl.int_range(line, line + frame.height, eager=True), dialect)
            line += frame.height
    except pl.exceptions.PolarsError as error:
        raise IncompleteError(f"the Parquet file cannot be read ({error})", line) from error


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

    columns: dict[str, pl.Series | pl.Expr] = {c: cells.ids(names[c]) for c in IDS if c in names}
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
