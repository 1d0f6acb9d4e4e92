"""What the desk asks of a channel's query and refund API, and of the merchant's endpoint.

A call that gets no trustworthy answer raises UnreachableError, or RefusedError for a wrong key or
address. After a call that changes something, either means that its outcome is unknown.
"""

from dataclasses import dataclass
from typing import Literal, Protocol


@dataclass(frozen=True)
class Outcome:
    state: Literal["done", "accepted", "refused"]
    """`accepted` is under way, and `refused` is final: nothing has happened under this key, or will."""
    reference: str | None = None
    """The other side's id of what was done. For a refund, as the bill will have it in `channel_txn_id`."""
    detail: str = ""


@dataclass(frozen=True)
class Payment:
    """Amounts are minor units of the currency that the customer paid in."""

    is_paid: bool | None
    """Whether the money came, even if refunded since. None where the channel's word could mean either."""
    amount: int | None = None
    currency: str | None = None
    refunded: int | None = 0
    """None when there are refunds or a dispute, and the channel does not say of how much."""


@dataclass(frozen=True)
class Refund:
    key: str
    """32 hexadecimal digits: the refund's number and its idempotency key."""
    order_id: str | None
    channel_txn_id: str
    """Of the payment, as the bill has it."""
    amount: int
    paid: int
    currency: str


class PaymentsApi(Protocol):
    def payment(self, order_id: str | None, channel_txn_id: str | None) -> Payment:
        """By the channel's id if there is one, else by the order. One that it does not know is not paid."""

    def refund(self, refund: Refund) -> Outcome:
        """One request, never repeated here."""

    def find_refund(self, refund: Refund) -> Outcome | None:
        """What became of the key, however long ago. None if the channel has not seen it."""
