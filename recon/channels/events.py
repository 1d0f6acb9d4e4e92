"""Read the events that a merchant posts. A fault raises ValueError, which names the event and cause."""

from collections.abc import Mapping
from dataclasses import fields
from datetime import UTC, datetime, timedelta
from typing import Any

from recon.channels import documents, records
from recon.channels.records import Record
from recon.model.event import Event, is_payment_intent
from recon.model.kinds import Side
from recon.model.money import to_minor
from recon.model.scope import Scope

MAX_EVENTS = 10_000
MAX_TEXT = 256
MAX_MINOR = 10**18
MAX_AHEAD = timedelta(days=1)
_EARLIEST = datetime(2000, 1, 1, tzinfo=UTC)
_SIDES: dict[str | None, Side] = {"channel": "bill", "local": "local"}
_COLUMNS = {"side", "alias_id", "occurred_at", *(field.name for field in fields(Record))}


def read(body: bytes, scopes: Mapping[str, Scope], now: datetime) -> list[tuple[Scope, Event]]:
    """One event, or a list of them. `scopes` are by currency."""
    try:
        document = documents.parse(body)
    except (ValueError, RecursionError) as error:
        raise ValueError(f"the body is not JSON: {error}") from None
    rows = document if isinstance(document, list) else [document]
    if len(rows) > MAX_EVENTS:
        raise ValueError(f"a batch has at most {MAX_EVENTS:,} events, and this has {len(rows):,}")
    events = []
    for number, row in enumerate(rows, 1):
        try:
            events.append(_event(row, scopes, now))
        except ValueError as error:
            raise ValueError(f"event {number}: {error}") from None
    return events


def of_record(record: Record, currency: str, side: Side = "local") -> Event:
    """`currency` is for a record that states none."""
    currency = record.currency or currency
    return Event(
        side=side,
        kind=record.kind,
        status=record.status,
        id=record.id,
        order_id=record.order_id,
        refund_id=record.refund_id,
        channel_txn_id=record.channel_txn_id,
        alias_id=None,
        currency=currency,
        amount=to_minor(record.amount, currency),
        fee=None if record.fee is None else to_minor(record.fee, currency),
        occurred_at=None,
    )


def _event(row: Any, scopes: Mapping[str, Scope], now: datetime) -> tuple[Scope, Event]:
    _check_shape(row)
    if not (side := _SIDES.get(records.text(row, "side"))):
        raise ValueError("side must be channel or local")
    record = records.record(row)
    if not (scope := scopes.get(record.currency or (next(iter(scopes)) if len(scopes) == 1 else ""))):
        raise ValueError(f"currency must be one of {', '.join(scopes)}")
    event = of_record(record, scope.currency, side)._replace(
        alias_id=records.text(row, "alias_id"), occurred_at=_time(row, scope, now)
    )
    if max(event.amount, abs(event.fee or 0)) >= MAX_MINOR:
        raise ValueError("an amount has over 18 digits in minor units")
    _check_names(event, scope)
    return scope, event


def _check_shape(row: Any) -> None:
    if not isinstance(row, dict):
        raise ValueError("it is not an object")
    for name, value in row.items():
        # A misspelt `status` would otherwise read as succeeded.
        if name not in _COLUMNS:
            raise ValueError(f"unknown key {name[:MAX_TEXT]!r}")
        if isinstance(value, str) and not (len(value) <= MAX_TEXT and value.isprintable()):
            raise ValueError(f"{name} must be up to {MAX_TEXT} printable characters")


def _check_names(event: Event, scope: Scope) -> None:
    if event.side == "local":
        if not event.id or not (event.order_id or event.channel_txn_id):
            raise ValueError("a local event needs id, and order_id or channel_txn_id")
    elif not event.channel_txn_id or not event.occurred_at:
        raise ValueError("a channel event needs channel_txn_id and occurred_at")
    elif is_payment_intent(event.channel_txn_id) and scope.source("bill").format.startswith("stripe"):
        raise ValueError("channel_txn_id must be the charge, as on the bill; give the intent as alias_id")


def _time(row: dict[str, Any], scope: Scope, now: datetime) -> datetime | None:
    if not (written := records.text(row, "occurred_at")):
        return None
    instant = documents.instant(written, scope.timezone)
    if not instant or not _EARLIEST <= instant <= now + MAX_AHEAD:
        raise ValueError(f"occurred_at is {written!r}, where a time from 2000 until a day from now belongs")
    return instant.astimezone(UTC)
