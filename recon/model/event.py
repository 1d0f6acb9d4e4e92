"""An event is one side's word on a movement, ahead of any bill or export."""

from datetime import datetime
from typing import NamedTuple

from recon.model.kinds import Kind, Side, Status


class Event(NamedTuple):
    """Amounts are minor units, and never negative: the kind gives the sign."""

    side: Side
    kind: Kind
    status: Status
    id: str | None
    order_id: str | None
    refund_id: str | None
    channel_txn_id: str | None
    alias_id: str | None
    currency: str
    amount: int
    fee: int | None
    occurred_at: datetime | None

    @property
    def is_channel_success(self) -> bool:
        return (self.side, self.kind, self.status) == ("bill", "payment", "succeeded")


def is_payment_intent(channel_txn_id: str | None) -> bool:
    """Stripe's bill has a payment under its charge, with the intent as its alias."""
    return (channel_txn_id or "").startswith("pi_")
