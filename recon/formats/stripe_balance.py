"""Stripe's balance transactions as its API gives them: one a line, one alone, or a list reply."""

import re
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import Any

import polars as pl

from recon.formats import stripe_rows
from recon.formats.contract import Expected
from recon.formats.readers import captured_json, implied, json_lines, proofs, text
from recon.formats.readers.cells import Cells
from recon.model.errors import IncompleteError

BATCH_ROWS = 20_000
# A reply of 100 rows, expanded and indented, is about half a megabyte.
MAX_DOCUMENT_BYTES = 16 << 20

MONEY = ("amount", "fee", "net")
_SIGNATURE = re.compile(
    r'\{.*?(?:"object"\s*:\s*"balance_transaction"|"reporting_category"\s*:|/v1/balance_transactions")',
    re.DOTALL,
)


def covers(path: Path, expected: Expected) -> None:
    captured_json.check_signature(path, expected, _SIGNATURE, "Stripe's balance transactions")


def read(path: Path, expected: Expected) -> Iterator[pl.DataFrame]:
    return stripe_rows.read(path, lambda: _batches(path, expected))


def _batches(path: Path, expected: Expected) -> Iterator[pl.DataFrame]:
    # A field may be an id in one row and an object in the next, which no Polars schema allows.
    rows = ((line, _fields(item, expected)) for line, item in _transactions(path))
    schema = dict.fromkeys(_fields({}, expected), pl.String)
    while batch := list(islice(rows, BATCH_ROWS)):
        lines, fields = zip(*batch, strict=True)
        cells = Cells(pl.DataFrame(fields, schema), pl.Series(lines, dtype=pl.UInt32), expected.dialect)
        yield _rows(cells, expected)


def _transactions(path: Path) -> Iterator[tuple[int, Any]]:
    """The rows of a list reply are numbered on from its first line."""
    for line, value in _values(path):
        if "has_more" not in value:
            yield line, value
        elif value["has_more"] is False and isinstance(value.get("data"), list):
            yield from enumerate(value["data"], line)
        else:
            raise IncompleteError("has_more is not false, so this reply is only one page of the list", line)


def _values(path: Path) -> Iterator[tuple[int, dict[str, Any]]]:
    if not re.match(r"\s*\{[ \t]*[\r\n]", text.head(path)):
        for first, block in text.whole_lines(path):
            yield from json_lines.objects(block, first)
    elif path.stat().st_size <= MAX_DOCUMENT_BYTES:
        yield 1, json_lines.parse_object(path.read_bytes(), 1)
    else:
        raise IncompleteError(
            f"indented JSON may have {MAX_DOCUMENT_BYTES >> 20} MiB; write one row a line", 1
        )


def _fields(item: Any, expected: Expected) -> dict[str, str | None]:
    row, dialect = _expanded(item), expected.dialect
    source = _expanded(row.get("source"))
    # A transfer names the charge that it passes on as its source transaction.
    charge = _expanded(source.get("charge") or source.get("source_transaction"))
    intent = _expanded(source.get("payment_intent") or charge.get("payment_intent"))
    orders = (_expanded(owner.get("metadata")).get(dialect.order_key) for owner in (source, charge, intent))
    fields = {
        **{name: row.get(name) for name in ("id", "reporting_category", "created", "currency", *MONEY)},
        **{f"source.{name}": source.get(name) for name in ("id", "currency", "amount", "amount_captured")},
        "exchange_rate": row.get("exchange_rate"),
        "charge": charge.get("id"),
        "payment_intent": intent.get("id"),
        "order": next(filter(None, orders), None),
        "refund": _expanded(source.get("metadata")).get(dialect.refund_key),
        "automatic_payout_id": row.get("automatic_payout_id"),
    }
    if "method" in expected.wants:
        details = source.get("payment_method_details") or charge.get("payment_method_details")
        fields["method"] = _expanded(details).get("type")
    return {name: None if value is None else str(value) for name, value in fields.items()}


def _expanded(value: Any) -> dict[str, Any]:
    return value if isinstance(value, dict) else {"id": value}


def _rows(cells: Cells, expected: Expected) -> pl.DataFrame:
    cells.refuse(cells.text("id").is_null(), "id", "so this is no balance transaction")
    currencies = cells.currencies("currency")
    money = {name: _minor_units(cells, name, currencies) for name in MONEY}
    for name, units in money.items():
        cells.refuse(units.is_null(), name, "where a whole number belongs")
    instants = pl.from_epoch(cells.frame["created"].cast(pl.Int64, strict=False)).dt.replace_time_zone("UTC")
    payouts = cells.text("automatic_payout_id")
    # A row that was listed under its payout belongs to the payout's day.
    is_dated = payouts.is_null() | payouts.eq_missing(cells.text("source.id"))
    proofs.check_day(cells.where(is_dated), "created", instants.filter(is_dated), expected, expected.timezone)
    rows = stripe_rows.settled(cells, "reporting_category", currencies, money).with_columns(
        txn_id=cells.text("id"),
        source_id=cells.text("source.id"),
        intent_id=cells.text("payment_intent"),
        charge_id=cells.text("charge"),
        order_id=cells.text("order"),
        refund_id=cells.text("refund"),
        occurred_at=instants,
        sub_account=None,
    )
    if "method" in expected.wants:
        rows = rows.with_columns(method=cells.text("method"))
    if "ref_id" in expected.wants:
        rows = rows.with_columns(payout_id=payouts)
    return _presented(cells, rows)


def _presented(cells: Cells, rows: pl.DataFrame) -> pl.DataFrame:
    is_converted = (
        rows.select(stripe_rows.IS_MOVEMENT).to_series() & cells.text("exchange_rate").is_not_null()
    )
    is_bare = cells.text("source.amount").is_null() | cells.text("source.currency").is_null()
    cause = "but what the customer paid is missing; fetch it with expand[]=data.source"
    cells.refuse(is_converted & is_bare, "exchange_rate", cause)
    currencies = implied.currencies(cells, "source.currency", rows["settled_currency"])
    amounts = _minor_units(cells, "source.amount", currencies).fill_null(rows["gross"])
    return stripe_rows.presented(
        rows, currencies, amounts, _minor_units(cells, "source.amount_captured", currencies)
    )


def _minor_units(cells: Cells, column: str, currencies: pl.Series) -> pl.Series:
    return implied.minor_units(
        cells, column, currencies, lambda code: stripe_rows.decimals(cells.dialect, code)
    )
