"""The `transaction_details` items of PayPal's Transaction Search, one a line."""

import re
from collections.abc import Iterator
from pathlib import Path

import polars as pl

from recon.formats.contract import Expected
from recon.formats.families import paypal_rows
from recon.formats.readers import captured_json, implied, json_lines
from recon.formats.readers.cells import Cells
from recon.formats.readers.proofs import CLOCK_SLACK
from recon.model.entry import STATUS
from recon.model.window import Window

FIELDS = {
    name: f"transaction_info.{path}"
    for name, path in {
        "id": "transaction_id",
        "invoice": "invoice_id",
        "reference": "paypal_reference_id",
        "reference_type": "paypal_reference_id_type",
        "code": "transaction_event_code",
        "status": "transaction_status",
        "initiated": "transaction_initiation_date",
        "updated": "transaction_updated_date",
        "amount": "transaction_amount.value",
        "currency": "transaction_amount.currency_code",
        "fee": "fee_amount.value",
        "fee_currency": "fee_amount.currency_code",
    }.items()
}
# A payment that was later reversed (V) did move money. Its reversal is a row of its own.
STATUSES = {"s": "succeeded", "v": "succeeded", "p": "pending", "d": "failed"}

_SIGNATURE = re.compile(r'\{(?!.*"transaction_details").*"transaction_info"\s*:')


def covers(path: Path, expected: Expected) -> None:
    captured_json.check_signature(path, expected, _SIGNATURE, "PayPal's transaction_info items")


def read(path: Path, expected: Expected) -> Iterator[pl.DataFrame]:
    # PayPal's decimals are the same in every country.
    dialect = expected.dialect.model_copy(update={"decimal_mark": "."})
    for cells in json_lines.read_cells(path, list(FIELDS.values()), dialect):
        cells.refuse(cells.text(FIELDS["id"]).is_null(), FIELDS["id"], "so this is no transaction")
        currencies = cells.currencies(FIELDS["currency"])
        fee_currencies = implied.currencies(cells, FIELDS["fee_currency"], currencies)
        statuses = cells.words(FIELDS["status"], STATUSES, STATUS)
        cells.refuse(statuses.is_null(), FIELDS["status"], "where S, P, D or V belongs")
        yield paypal_rows.as_entries(
            cells,
            FIELDS,
            cells.money(FIELDS["amount"], currencies),
            status=statuses,
            currency=currencies,
            fee=-cells.money(FIELDS["fee"], fee_currencies, optional=True),
            fee_currency=pl.when(fee_currencies != currencies).then(fee_currencies),
            occurred_at=_instants(cells, expected),
        )


def _instants(cells: Cells, expected: Expected) -> pl.Series:
    """A row may have begun before its day, or changed after it, but its life must touch the day."""
    column = FIELDS["initiated"]
    initiated = cells.instants(column, expected.timezone)
    cells.refuse(initiated.is_null(), column, "where the time belongs")
    if day := expected.business_date:
        window = Window(day, expected.timezone)
        updated = cells.instants(FIELDS["updated"], expected.timezone).fill_null(initiated)
        is_apart = (initiated > window.end) | (updated < window.start - CLOCK_SLACK)
        cells.refuse(is_apart, column, f"so this is not the bill of {day}")
    return initiated
