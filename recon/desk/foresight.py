"""What the bill would say of one payment, going by the events and records so far."""

import hashlib
from collections import defaultdict
from collections.abc import Callable, Iterable
from datetime import date

from recon.model.event import Event, is_payment_intent
from recon.model.ticket import EARLY, Evidence

_FURTHEST_FIRST = ("succeeded", "closed", "failed", "pending")
# As in pass 2: succeeded records come first, and equal amounts decide.
_ROUNDS: tuple[Callable[[Event, Event], bool], ...] = (
    lambda payment, record: record.status == "succeeded" and record.amount == payment.amount,
    lambda payment, record: record.status == "succeeded",
    lambda payment, record: record.status == "pending" and record.amount == payment.amount,
    lambda payment, record: True,
)


class Heard:
    """One standing event for each payment and each record, whatever order they came in."""

    def __init__(self, events: Iterable[Event]) -> None:
        self._payments: dict[str | None, Event] = {}
        records: dict[str | None, Event] = {}
        for event in sorted(events, key=_precedence):
            if event.side == "local":
                records.setdefault(event.id, event)
            elif event.is_channel_success:
                self._payments.setdefault(event.channel_txn_id, event)
        self._named: defaultdict[tuple[str, str, str | None], list[Event]] = defaultdict(list)
        for event in (*self._payments.values(), *records.values()):
            for key, name in (("order", event.order_id), ("channel", event.channel_txn_id)):
                if name:
                    self._named[event.side, key, name].append(event)

    def payment(self, channel_txn_id: str | None) -> Event | None:
        return self._payments.get(channel_txn_id)

    def partner(self, payment: Event, records: list[Event] | None = None) -> Event | None:
        """The payment's record among these, or else among the local events."""
        if records is None:
            names = (("order", payment.order_id), *(("channel", name) for name in _ids(payment)))
            records = [record for name in names for record in self._named.get(("local", *name), ())]
        if named := [record for record in records if record.channel_txn_id in _ids(payment)]:
            return min(named, key=_precedence)
        claimed = {record.channel_txn_id for record in records}
        free = sorted((r for r in records if _could_be_any(r, payment)), key=_precedence)
        rivals = [
            p for p in self._named.get(("bill", "order", payment.order_id), ()) if not _ids(p) & claimed
        ]
        rivals.sort(key=lambda rival: (rival.occurred_at, rival.channel_txn_id))
        for fits in _ROUNDS:
            for rival in rivals.copy():
                if record := next((record for record in free if fits(rival, record)), None):
                    if rival == payment:
                        return record
                    rivals.remove(rival)
                    free.remove(record)
        return None


def difference_id(scope: str, payment: Event | Evidence) -> str:
    """As matchers/channel/judge.sql names the first difference of a billed payment."""
    return hashlib.sha1(f"{scope}|channel|payment||1|channel:{payment.channel_txn_id}".encode()).hexdigest()[
        :24
    ]


def is_unanswered(payment: Event, record: Event | None) -> bool:
    """Any other disagreement is left to the bill."""
    return not record or (record.status, record.currency) == ("pending", payment.currency)


def evidence(day: date, payment: Event, record: Event | None) -> Evidence:
    alone = Evidence(
        version=EARLY,
        business_date=day,
        category="missing_local",
        kind="payment",
        amount=payment.amount,
        order_id=payment.order_id,
        channel_txn_id=payment.channel_txn_id,
        alias_id=payment.alias_id,
        channel_rows=1,
        channel_amount=payment.amount,
        channel_fee=payment.fee,
        channel_currency=payment.currency,
        occurred_at=payment.occurred_at,
    )
    if not record:
        return alone
    order_id = payment.order_id or record.order_id
    return alone.but(
        category="local_unpaid",
        order_id=order_id,
        local_id=record.id,
        local_order_id=None if record.order_id == order_id else record.order_id,
        local_status=record.status,
        local_rows=1,
        local_amount=record.amount,
        local_fee=record.fee,
        local_currency=record.currency,
    )


def _ids(payment: Event) -> set[str]:
    return set(filter(None, (payment.channel_txn_id, payment.alias_id)))


def _could_be_any(record: Event, payment: Event) -> bool:
    """A record that quotes an intent may mean a charge whose event left its intent out."""
    return not record.channel_txn_id or (is_payment_intent(record.channel_txn_id) and not payment.alias_id)


def _precedence(event: Event) -> tuple[int, int, str]:
    """The furthest status, and then the event that says most."""
    return _FURTHEST_FIRST.index(event.status), event.count(None), str(event[3:])
