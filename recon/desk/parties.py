"""An action's other side: the channel for a refund, and the merchant's endpoint for the rest."""

from dataclasses import dataclass

from recon.channels.merchant import Endpoint, Record
from recon.channels.payments import Outcome, Payment, PaymentsApi, Refund
from recon.desk.orders import Order
from recon.model.action import Action


@dataclass(frozen=True)
class Parties:
    endpoint: Endpoint
    channel: PaymentsApi | None

    def find(self, action: Action) -> Outcome | None:
        if action.name == "refund" and self.channel:
            return self.channel.find_refund(_refund(action))
        return self.endpoint.find(_key(action))

    def send(self, action: Action) -> Outcome:
        if action.name == "refund" and self.channel:
            return self.channel.refund(_refund(action))
        # Signed with the time of the intent: a worker that stalls after it can only send a stale request.
        return self.endpoint.send(_key(action), body_of(action), action.sent_at or action.created_at)

    def facts(self, action: Action, order: Order) -> tuple[list[Record], dict[str | None, Payment]]:
        """What the merchant and the channel say now."""
        evidence = action.evidence
        order_id = evidence.local_order_id or evidence.order_id
        records = self.endpoint.records(order_id) if order_id else []
        ids = []
        if self.channel and evidence.kind == "payment" and not action.undoes:
            siblings = [
                row.channel_txn_id
                for row in order.payments
                if row.scope == action.scope and row.channel_txn_id
            ]
            ids = list(
                dict.fromkeys([evidence.channel_txn_id, *(siblings if action.name == "refund" else ())])
            )
        return (
            [record for record in records if record.currency in (None, action.currency)],
            {txn: self.channel.payment(evidence.order_id, txn) for txn in ids if self.channel},
        )


def body_of(action: Action) -> dict[str, object]:
    evidence, (merchant, channel, currency) = action.evidence, action.scope.split("/")
    body: dict[str, object] = {
        "action": action.name,
        "difference_id": action.difference_id,
        "merchant": merchant,
        "channel": channel,
        "kind": evidence.kind,
        "order_id": evidence.local_order_id or evidence.order_id,
        "refund_id": evidence.refund_id,
        "channel_txn_id": evidence.channel_txn_id,
        "amount": action.amount,
        "currency": currency,
    }
    if evidence.document:
        body |= evidence.model_dump(
            include={"subject_id", "document", "local_id", "ref_id", "expected_state", "actual_state"}
        )
    if action.name == "adjust_amount":
        amounts = {"local_amount": abs(evidence.local_amount or 0), "local_fee": evidence.local_fee}
        body |= {"local_id": evidence.local_id, **amounts, "fee": evidence.channel_fee}
    if action.name == "reverse_record":
        body |= {"local_id": evidence.local_id} | ({"undoes": action.undoes} if action.undoes else {})
    return body


def _key(action: Action) -> str:
    if not action.key:
        raise ValueError(f"{action.id} has no attempt number")
    return action.key


def _refund(action: Action) -> Refund:
    txn = action.evidence.channel_txn_id or ""
    return Refund(_key(action), action.order_id, txn, action.amount, action.amount, action.currency)
