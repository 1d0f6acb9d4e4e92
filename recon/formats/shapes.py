"""A table's columns and entries, for each shape that its rows can have."""

from collections.abc import Mapping, Sequence
from typing import Any

import polars as pl

from recon.formats.contract import Expected
from recon.formats.readers.cells import Cells
from recon.model.dialect import Column
from recon.model.entry import CURRENCY, KIND, STATUS, entries
from recon.model.kinds import INCOMING, MOVEMENTS, OUTGOING, REFUNDS, STATUSES
from recon.model.layout import Shape

IDS: tuple[Column, ...] = ("id", "order_id", "refund_id", "channel_txn_id", "alias_id")
TEXT_IDS: tuple[Column, ...] = (*IDS, "sub_account", "ref_id", "payout_id", "account", "subject")

_MOVEMENT: tuple[Column, ...] = (
    *IDS,
    "kind",
    "status",
    "amount",
    "fee",
    "currency",
    "order_amount",
    "occurred_at",
)
_COLUMNS: dict[Shape, tuple[Column, ...]] = {
    "movements": _MOVEMENT,
    "events": _MOVEMENT,
    "vouchers": (*_MOVEMENT, "ref_id"),
    "deposits": _MOVEMENT,
    "documents": ("id", "ref_id", "state", "amount", "currency", "occurred_at"),
    "subjects": ("subject", "closing", "currency"),
    "balances": ("account", "subject", "opening", "closing", "currency"),
    "postings": ("id", "account", "sequence", "amount", "balance_after", "currency", "occurred_at"),
}
_REQUIRED: dict[Shape, tuple[Column, ...]] = {
    "documents": ("id", "amount"),
    "subjects": ("subject", "closing"),
    "balances": ("account", "closing"),
    "postings": ("account", "sequence", "amount", "balance_after"),
}
_WANTED: dict[str, Column] = {"method": "method", "ref_id": "payout_id", "memo": "memo"}

Names = dict[Column, str]
Columns = dict[str, pl.Series | pl.Expr]


def columns(expected: Expected) -> list[Column]:
    more: list[Column] = ["sub_account"] if expected.is_shared else []
    return [*_COLUMNS[expected.layout.shape], *more, *(_WANTED[name] for name in sorted(expected.wants))]


def required(expected: Expected, names: Names) -> list[Column]:
    """Given the columns that the table has."""
    layout, dialect = expected.layout, expected.dialect
    keys = {"movements": "channel_txn_id", "events": "id", "vouchers": "ref_id"}
    needs: dict[Column, object] = {
        **dict.fromkeys(_REQUIRED.get(layout.shape, ("amount",)) + layout.needs, True),
        "order_id": layout.shape in keys and not names.keys() & {keys[layout.shape], "channel_txn_id"},
        "currency": not expected.currency,
        "sub_account": expected.is_shared,
        "kind": dialect.kinds,
        "status": dialect.statuses,
        "state": dialect.states or (layout.states and not layout.default_state),
    }
    return [column for column, is_needed in needs.items() if is_needed]


def read(cells: Cells, names: Names, expected: Expected) -> pl.DataFrame:
    if "currency" in names:
        currency = cells.currencies(names["currency"])
        if allowed := expected.layout.currencies:
            cells.refuse(~currency.is_in(allowed), names["currency"], "which no scope on this source has")
    else:
        currency = _constant(cells, expected.currency, CURRENCY)
    found: Columns = {column: cells.exported_ids(names[column]) for column in TEXT_IDS if column in names}
    if "occurred_at" in names:
        found["occurred_at"] = cells.instants(names["occurred_at"], expected.timezone)
    convert = _records if expected.layout.shape in _REQUIRED else _movements
    return entries(line=cells.lines, currency=currency, **convert(cells, names, expected, currency, found))


def _movements(
    cells: Cells, names: Names, expected: Expected, currency: pl.Series, found: Columns
) -> Columns:
    shape, dialect = expected.layout.shape, expected.dialect
    amount = cells.money(names["amount"], currency)
    if "kind" in names or shape == "movements":
        kind = _words(cells, names, "kind", dialect.kinds, MOVEMENTS, "kinds").cast(KIND)
    else:
        by_sign = ["credit", "debit"] if shape == "deposits" else ["payment", "refund"]
        kind = pl.Series(by_sign, dtype=KIND).gather((amount < 0).cast(pl.UInt32))
    if "kind" not in names and shape == "movements":
        cause = "but without a kind column every row is a payment; name yours with columns.kind"
        cells.refuse(amount < 0, names["amount"], cause)
    if "channel_txn_id" in found:  # Many tables hold 0 until the channel has given an id.
        found["channel_txn_id"] = pl.when(found["channel_txn_id"] != "0").then(found["channel_txn_id"])
    if "refund_id" in found:
        found["refund_id"] = pl.when(kind.is_in(REFUNDS)).then(found["refund_id"])
    found |= {
        c: cells.money(names[c], currency, optional=True) for c in ("fee", "order_amount") if c in names
    }
    found |= {c: cells.text(names[c]) for c in ("method", "memo") if c in names}
    # In the books, a negative payment reverses one.
    incoming = amount if shape in ("events", "vouchers") else amount.abs()
    signed = pl.when(kind.is_in(INCOMING)).then(incoming).when(kind.is_in(OUTGOING)).then(-amount.abs())
    status = _words(cells, names, "status", dialect.statuses, STATUSES, "statuses").cast(STATUS)
    return _with_references(found, shape) | {
        "kind": kind,
        "status": status,
        "amount": signed.otherwise(amount),
    }


def _with_references(found: Columns, shape: Shape) -> Columns:
    """An event stands where a bill row does, so the id by which a voucher names it is the channel's."""
    absent = pl.lit(None, pl.String)
    txn = found.get("channel_txn_id", absent)
    if shape == "events" and "id" in found:
        found["channel_txn_id"] = pl.coalesce(found["id"], txn)
        found["alias_id"] = pl.when(found["id"].is_not_null()).then(txn)
    if shape == "vouchers" and "ref_id" in found:
        found["channel_txn_id"] = pl.coalesce(found.pop("ref_id"), txn)
    if "payout_id" in found:
        found["ref_id"] = found.pop("payout_id")
    return found


def _records(cells: Cells, names: Names, expected: Expected, currency: pl.Series, found: Columns) -> Columns:
    """Postings and balances keep the sign that they were written with. A document's state gives its own."""
    layout = expected.layout
    for column in (*_REQUIRED[layout.shape], *layout.needs):
        if isinstance(ids := found.get(column), pl.Series) and column != "ref_id":
            cells.refuse(ids.is_null(), names[column], "so the row is about nothing")
    money: dict[Column, str] = {
        "amount": "amount",
        "opening": "opening",
        "closing": "closing",
        "balance_after": "closing",
    }
    found |= {name: cells.money(names[column], currency) for column, name in money.items() if column in names}
    if "sequence" in names:
        found["sequence"] = sequence = cells.text(names["sequence"]).cast(pl.Int64, strict=False)
        cells.refuse(sequence.is_null(), names["sequence"], "where a whole number belongs")
    if layout.states:
        found["amount"] = found["amount"].abs()
        known = (layout.default_state, *layout.states) if layout.default_state else layout.states
        found["state"] = _words(
            cells, names, "state", expected.dialect.states, tuple(dict.fromkeys(known)), "states"
        )
    kind = {"documents": "document", "postings": "posting"}.get(layout.shape, "balance")
    if "amount" not in found:
        found["amount"] = found["closing"]
    return found | {"kind": pl.lit(kind, KIND), "status": pl.lit("succeeded", STATUS)}


def _words(
    cells: Cells,
    names: Names,
    column: Column,
    own: Mapping[Any, tuple[str, ...]],
    known: Sequence[str],
    setting: str,
) -> pl.Series:
    """The first of `known` where the table lacks the column."""
    if column not in names:
        return _constant(cells, known[0], pl.Enum(known))
    meanings = {word: word for word in known}
    meanings |= {spelling.strip().lower(): word for word, spellings in own.items() for spelling in spellings}
    found = cells.words(names[column], meanings, pl.Enum(known))
    cause = f"which is no known {column}; list it under `{setting}`, as one of {', '.join(known)}"
    cells.refuse(found.is_null(), names[column], cause)
    return found


def _constant(cells: Cells, value: str | None, dtype: pl.Enum) -> pl.Series:
    return pl.Series([value], dtype=dtype).new_from_index(0, len(cells.lines))
