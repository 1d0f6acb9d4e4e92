"""Just before an action is sent: do the merchant's records and the channel still say what was approved?"""

from dataclasses import dataclass
from decimal import Decimal

from recon.channels.merchant import Record
from recon.channels.payments import Payment
from recon.desk.orders import Order
from recon.model.action import Action
from recon.model.money import to_major


@dataclass(frozen=True)
class Recheck:
    action: Action
    order: Order
    records: list[Record]
    """The order's current records in the scope's currency."""
    payments: dict[str | None, Payment]
    """The channel's word on the order's payments, by their ids. Empty where the scope has no API."""

    def objection(self) -> str | None:
        """Why the action must not go ahead, if there is a reason."""
        # The endpoint keeps records by order. It is sent what was seen of a document, and judges that itself.
        if self.action.evidence.kind == "document":
            return None
        if self.action.undoes:
            return self._new_refund() or self._to_undoing()
        # Without an order there are no records to ask for.
        if not self.action.order_id and self.order.own_bookings:
            return "Recon has had it recorded; undo that first"
        checks = {
            "book_payment": self._to_booking,
            "create_record": self._to_creating,
            "refund": self._to_refunding,
            "reverse_record": self._record_has_changed,
            "adjust_amount": self._record_has_changed,
        }
        return self._new_refund() or self._channel_disagrees() or checks[self.action.name]()

    def _new_refund(self) -> str | None:
        action, txn = self.action, self.action.evidence.channel_txn_id
        if action.evidence.kind != "payment":
            return None
        refunded_ids = {own.evidence.channel_txn_id for own in self.order.own_refunds}
        if txn in refunded_ids:
            return "Recon has refunded this payment"
        has_unknown = any(p.refunded is None and id_ not in refunded_ids for id_, p in self.payments.items())
        if self._refunded_by_others > action.known_refunds or (has_unknown and not action.known_refunds):
            return "the order has been refunded" + (" since this was requested" if action.signers else "")
        return None

    def _channel_disagrees(self) -> str | None:
        action, said = self.action, self.payments.get(self.action.evidence.channel_txn_id)
        if action.name == "reverse_record":
            return "the channel says that it was paid" if said and said.is_paid else None
        if said and said.is_paid is False:
            return "the channel denies the payment"
        if (
            said
            and said.amount is not None
            and (said.amount, said.currency) != (action.amount, action.currency)
        ):
            return "the channel gives another amount than its bill"
        is_unproved = action.name == "create_record" or action.evidence.is_early
        needs_its_word = action.name == "refund" or (is_unproved and not action.signers)
        return (
            "the channel does not confirm the payment"
            if needs_its_word and not (said and said.is_paid)
            else None
        )

    def _to_undoing(self) -> str | None:
        """Without an order, only the endpoint can tell, by refusing."""
        is_booked = any(record.status == "succeeded" for record in self._with_our_id)
        return None if is_booked or not self.action.order_id else "the booking is gone"

    def _to_booking(self) -> str | None:
        if any(record.status == "succeeded" for record in self._with_our_id):
            return "the payment has been booked meanwhile"
        return self._record_has_changed() or self._would_overpay()

    def _to_creating(self) -> str | None:
        evidence = self.action.evidence
        if evidence.local_rows:
            return self._record_has_changed()
        billed = sum(row.kind == evidence.kind for row in self.order.bills)
        recorded = [r for r in self._of_our_kind if r.status == "succeeded" or not r.channel_txn_id]
        if self._with_our_id or (recorded and len(recorded) >= billed):
            return "it has been recorded meanwhile"
        return None if self.action.signers else self._would_overpay()

    def _to_refunding(self) -> str | None:
        if any(record.status == "succeeded" for record in self._with_our_id):
            return "the payment has been booked meanwhile"
        if self.action.evidence.local_rows and (cause := self._record_has_changed()):
            return cause
        # The merchant's record of a refund that Recon made lowers nothing: that payment was never its due.
        recorded = self._sum("payment", "succeeded") - self._sum("refund", "succeeded")
        left = self._major(self.order.held(self._refunded_by_others) - self.action.amount)
        if left < max(recorded, Decimal(0)):
            return f"the channel would be left with {left} of an order whose records come to {recorded}"
        return None

    def _record_has_changed(self) -> str | None:
        evidence = self.action.evidence
        named = [r for r in self._of_our_kind if evidence.local_id and r.id == evidence.local_id]
        candidates = named or self._with_our_id or [r for r in self._of_our_kind if not r.channel_txn_id]
        for record in candidates:
            fees = record.fee, None if evidence.local_fee is None else self._major(evidence.local_fee)
            if (
                (record.status, record.amount)
                == (evidence.local_status, abs(self._major(evidence.local_amount or 0)))
                and (None in fees or fees[0] == fees[1])
                and (not record.channel_txn_id or record in self._with_our_id or evidence.kind != "payment")
            ):
                return None
        return "the record has changed" if candidates else "the record is gone"

    def _would_overpay(self) -> str | None:
        """Without the order's amount, only a person can tell an instalment from a second payment."""
        due = next((r.order_amount for r in self.records if r.order_amount), None)
        paid = self._sum("payment", "succeeded")
        if paid and (paid + self._major(self.action.amount) > due if due else not self.action.signers):
            return "the order has another payment"
        return None

    @property
    def _refunded_by_others(self) -> int:
        order, currency = self.order, self.action.currency
        recorded = self._sum("refund", "succeeded", "pending") + self._sum(
            "chargeback", "succeeded", "pending"
        )
        recorded -= self._sum("refund_reversal", "succeeded") + self._sum("chargeback_reversal", "succeeded")
        own_here = sum(own.amount for own in order.own_refunds if own.scope == self.action.scope)
        at_channel = sum(payment.refunded or 0 for payment in self.payments.values()) - own_here
        return max(order.refunded_by_others, int(recorded / to_major(1, currency)), at_channel)

    @property
    def _of_our_kind(self) -> list[Record]:
        return [record for record in self.records if record.kind == self.action.evidence.kind]

    @property
    def _with_our_id(self) -> list[Record]:
        evidence = self.action.evidence
        # Several refunds may share an alias, so it names only a payment.
        ids = {evidence.channel_txn_id, evidence.alias_id if evidence.kind == "payment" else None} - {None}
        return [
            record
            for record in self._of_our_kind
            if record.channel_txn_id in ids or (evidence.refund_id and record.refund_id == evidence.refund_id)
        ]

    def _sum(self, kind: str, *statuses: str) -> Decimal:
        others = (r for r in self.records if not self.order.is_own(r.refund_id, r.channel_txn_id))
        return sum((r.amount for r in others if r.kind == kind and r.status in statuses), Decimal(0))

    def _major(self, amount_minor: int) -> Decimal:
        return to_major(amount_minor, self.action.currency)
