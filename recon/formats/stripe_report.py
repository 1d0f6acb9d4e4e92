"""Stripe's itemized balance reports, with whichever columns the user chose."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from datetime import timedelta
from pathlib import Path

import polars as pl

from recon.formats import stripe_rows
from recon.formats.contract import Expected
from recon.formats.readers import delimited, implied, proofs
from recon.formats.readers.cells import Cells
from recon.formats.readers.delimited import Header
from recon.model.entry import ENTRY
from recon.model.errors import IncompleteError
from recon.model.window import Window

MONEY = ("gross", "fee", "net")
REQUIRED = ("balance_transaction_id", "reporting_category", "currency", *MONEY)
PRESENTMENT = ("customer_facing_currency", "customer_facing_amount")
# `created` is in a zone that the report does not name. None is further than this from UTC.
ZONE_SLACK = timedelta(hours=14)


def covers(path: Path, _expected: Expected) -> None:
    _header(path)


def notes(path: Path, expected: Expected) -> list[str]:
    header = _header(path)
    losses = {
        ("source_id",): "rows go by their balance transaction ids",
        (f"payment_metadata[{expected.dialect.order_key}]",): "payments have no order number; see order_key",
        PRESENTMENT: "amounts are in the settlement currency",
        ("created_utc", "created"): "the report's day is not checked",
    }
    return [
        f"there is no column {names[0]}, so {loss}"
        for names, loss in losses.items()
        if not any(_find(header, name) for name in names)
    ]


def read(path: Path, expected: Expected) -> Iterator[pl.DataFrame]:
    header = _header(path)
    return stripe_rows.read(path, lambda: _batches(path, header, expected))


def _header(path: Path) -> Header:
    def is_header(header: Header) -> bool:
        return bool(
            header.find("reporting_category") and any(map(header.find, ("balance_transaction_id", "gross")))
        )

    return delimited.find_header(path, is_header, "reporting_category, as Stripe's itemized report has")


def _find(header: Header, name: str) -> str | None:
    """Metadata keys such as `orderId` and `order_id` may stand side by side."""
    return name if name in header.names else header.find(name)


def _batches(path: Path, header: Header, expected: Expected) -> Iterator[pl.DataFrame]:
    needed = REQUIRED + PRESENTMENT * any(map(header.find, PRESENTMENT))
    names = {name: header.require(name) for name in needed}
    captured_in_parts = _captured_in_parts(path, header, expected)
    for cells in delimited.read_cells(path, header, expected.dialect, quoting=True):
        currencies = cells.currencies(names["currency"])
        money = {names[name]: cells.money(names[name], currencies) for name in MONEY}
        rows = stripe_rows.settled(cells, names["reporting_category"], currencies, money).with_columns(
            **_ids(cells, header, expected), occurred_at=_instants(cells, header, expected)
        )
        rows = stripe_rows.presented(rows, *_presentment(cells, names, rows))
        if captured_in_parts:
            is_part = (pl.col("kind") == "payment") & pl.col("source_id").is_in(captured_in_parts)
            rows = rows.with_columns(pl.col("shares_source") | is_part.fill_null(False))
        yield rows


def _captured_in_parts(path: Path, header: Header, expected: Expected) -> list[str]:
    """The charges that several balance transactions book. One that is listed twice stays a duplicate."""
    if not (source := header.find("source_id")):
        return []
    # Hashes keep this small, and in most reports no source repeats.
    repeated = proofs.repeated(delimited.hashes(path, header, source))
    if repeated.is_empty():
        return []
    txn, category = header.require("balance_transaction_id"), header.require("reporting_category")
    columns = [txn, category, source]
    booked: dict[str, set[str]] = defaultdict(set)
    for batch in delimited.read_cells(path, header, expected.dialect, quoting=True, columns=columns):
        cells = batch.where(batch.frame[source].hash().is_in(repeated.implode()))
        cells = cells.where(cells.among(category, stripe_rows.CATEGORIES["payment"]))
        for charge, txn_id in zip(cells.text(source), cells.text(txn), strict=True):
            booked[charge].add(txn_id)
    return [charge for charge, txn_ids in booked.items() if charge and len(txn_ids) > 1]


def _ids(cells: Cells, header: Header, expected: Expected) -> dict[str, pl.Expr]:
    def first_of(*names: str, read: Callable[[str], pl.Series] = cells.text) -> pl.Expr:
        found = [read(column) for name in names if (column := _find(header, name))]
        return pl.coalesce(found) if found else pl.lit(None, pl.String)

    accounts = ("connected_account_id", "connected_account") if expected.is_shared else ()
    if accounts and not any(map(header.find, accounts)):
        raise IncompleteError(f"a report that merchants share needs the column {accounts[0]}", header.line)
    order_key, refund_key = expected.dialect.order_key, expected.dialect.refund_key
    wanted = {}
    if "method" in expected.wants:
        wanted["method"] = first_of("payment_method_type")
    if "ref_id" in expected.wants:
        wanted["payout_id"] = first_of("automatic_payout_id")
    # Only the merchant's ids can look like numbers to a spreadsheet.
    return wanted | {
        "txn_id": first_of("balance_transaction_id"),
        "source_id": first_of("source_id"),
        "intent_id": first_of("payment_intent_id"),
        "charge_id": first_of("charge_id"),
        "order_id": first_of(
            *(f"{of}_metadata[{order_key}]" for of in ("refund", "transfer", "payment")), read=cells.ids
        ),
        "refund_id": first_of(f"refund_metadata[{refund_key}]", read=cells.ids),
        "sub_account": first_of(*accounts),
    }


def _instants(cells: Cells, header: Header, expected: Expected) -> pl.Series | pl.Expr:
    if column := header.find("created_utc"):
        instants = cells.instants(column, "UTC")
        proofs.check_day(cells, column, instants, expected, expected.timezone)
        return instants
    if column := header.find("created"):
        instants = cells.instants(column, expected.timezone)
        if day := expected.business_date:
            window = Window(day, expected.timezone)
            is_near = instants.is_between(window.start - ZONE_SLACK, window.end + ZONE_SLACK)
            cells.refuse(~is_near.fill_null(False), column, f"so this is not the bill of {day}")
        return instants
    return pl.lit(None, ENTRY["occurred_at"])


def _presentment(cells: Cells, names: dict[str, str], rows: pl.DataFrame) -> tuple[pl.Series, pl.Series]:
    """Amounts are read only where Stripe converted them."""
    settled, gross = rows["settled_currency"], rows["gross"]
    currency, amount = (names.get(name, "") for name in PRESENTMENT)
    if not currency or cells.frame[currency].equals(cells.frame[names["currency"]]):
        return settled, gross
    currencies = implied.currencies(cells, currency, settled)
    is_converted = currencies != settled
    amounts = cells.where(is_converted).money(amount, currencies.filter(is_converted))
    return currencies, gross.clone().scatter(is_converted.arg_true(), amounts)
