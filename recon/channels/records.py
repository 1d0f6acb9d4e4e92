"""An order's current records, as the merchant's endpoint lists them."""

import re
from dataclasses import dataclass
from decimal import Decimal
from typing import Any, TypeVar

from recon.channels import documents
from recon.model.kinds import KINDS, REFUNDS, STATUSES, Kind, Status
from recon.model.money import known_currency

Word = TypeVar("Word", bound=str)
_AMOUNT = re.compile(r"[-+]?[0-9]{1,18}(\.[0-9]{1,10})?")


@dataclass(frozen=True, kw_only=True)
class Record:
    """Amounts are in major units, since the currency may be left to the scope."""

    id: str | None = None
    kind: Kind = "payment"
    order_id: str | None = None
    refund_id: str | None = None
    channel_txn_id: str | None = None
    status: Status = "succeeded"
    currency: str | None = None
    amount: Decimal
    """Never negative."""
    fee: Decimal | None = None
    order_amount: Decimal | None = None


def read(document: Any, order_id: str) -> list[Record]:
    """Raises ValueError, which names the cause."""
    if not isinstance(document, list) or not all(isinstance(row, dict) for row in document):
        raise ValueError("the reply is not a list of objects")
    rows = [{name.lower(): value for name, value in row.items()} for row in document]
    # As in a file, a default applies only when the whole column is absent.
    blank = {name: None for row in rows for name in row}
    records = [record(blank | row) for row in rows]
    if any(each.order_id not in (order_id, None) for each in records):
        raise ValueError("a record is of another order than the one asked for")
    return records


def record(row: dict[str, Any]) -> Record:
    kind, amount = _word(row, "kind", KINDS), _money(row, "amount")
    if amount is None:
        raise ValueError("a record has no amount")
    if amount < 0 and "kind" not in row:
        raise ValueError("an amount is negative, but without a kind every record is a payment")
    currency, channel_txn_id = text(row, "currency"), text(row, "channel_txn_id")
    return Record(
        id=text(row, "id"),
        kind=kind,
        order_id=text(row, "order_id"),
        refund_id=text(row, "refund_id") if kind in REFUNDS else None,
        channel_txn_id=None if channel_txn_id == "0" else channel_txn_id,
        status=_word(row, "status", STATUSES),
        currency=currency and known_currency(currency),
        amount=amount.copy_abs(),
        fee=_money(row, "fee"),
        order_amount=_money(row, "order_amount"),
    )


def text(row: dict[str, Any], column: str) -> str | None:
    if isinstance(value := row.get(column), bool | dict | list):
        raise ValueError(f"{column} is neither text nor a number")
    return (documents.text(value) or "").strip() or None


def _word(row: dict[str, Any], column: str, known: tuple[Word, ...]) -> Word:
    if column not in row:
        return known[0]
    written = text(row, column) or ""
    for word in known:
        if word == written.lower():
            return word
    raise ValueError(f"{column} is {written!r}, which is none of {', '.join(known)}")


def _money(row: dict[str, Any], column: str) -> Decimal | None:
    if (written := text(row, column)) is None:
        return None
    if not _AMOUNT.fullmatch(written):
        raise ValueError(f"{column} is {written!r}, where an amount such as 12.50 belongs")
    return Decimal(written)
