"""What the fakes of WeChat Pay, Alipay and Stripe share: payments, and refunds against them."""

from dataclasses import dataclass, field
from typing import NamedTuple

from tests.channels.fakes.server import Fake


class Effect(NamedTuple):
    key: str
    payment_id: str
    amount: int


@dataclass(eq=False)
class Paid:
    order_id: str
    id: str
    amount: int
    account: str | None
    state: str | None = None
    """Set it to one of the channel's own words, for a payment that did not succeed."""
    refunds: list = field(default_factory=list)

    @property
    def refunded(self):
        return sum(refund.amount for refund in self.refunds if refund.status != "failed")

    def can_refund(self, amount):
        return not self.state and 0 < amount <= self.amount - self.refunded


@dataclass(eq=False)
class Refunded:
    payment: Paid
    key: str | None
    amount: int
    id: str
    """As the bill has it."""
    status: str = "succeeded"


class Channel(Fake):
    """Amounts are the channel's own integers."""

    def __init__(self):
        super().__init__()
        self.payments = {}
        """By the channel's id."""
        self.refunds = []
        """An Effect for each refund that a request made."""
        self.is_slow = False
        """Whether new refunds stay under way until `finish_refunds()`."""
        self._faulty = "bill"

    @property
    def faulty(self):
        """What `pages` holds and `misbehave` counts: "bill" or "refund". A change starts the count anew."""
        return self._faulty

    @faulty.setter
    def faulty(self, requests):
        if requests != self._faulty:
            self._faulty, self.pages = requests, []

    def is_page(self, seen):
        return {"bill": self.is_bill, "refund": self.is_refund}[self.faulty](seen)

    def paid(self, order_id, channel_txn_id, amount, account=None):
        self.payments[channel_txn_id] = Paid(order_id, channel_txn_id, amount, account)
        return self.payments[channel_txn_id]

    def refund_elsewhere(self, channel_txn_id, amount):
        """As from the channel's portal. It is not among `refunds`."""
        paid = self.payments[channel_txn_id]
        paid.refunds.append(Refunded(paid, None, amount, f"{channel_txn_id}-{len(paid.refunds)}"))

    def finish_refunds(self, status="succeeded"):
        """Or as "failed"."""
        for paid in self.payments.values():
            for refund in paid.refunds:
                if refund.status == "pending":
                    refund.status = status

    def _payment(self, account, field, value):
        own = (paid for paid in self.payments.values() if paid.account == account)
        return next((paid for paid in own if getattr(paid, field) == value), None)

    def _make_refund(self, paid, key, amount, name):
        paid.refunds.append(Refunded(paid, key, amount, name, "pending" if self.is_slow else "succeeded"))
        self.refunds.append(Effect(key, paid.id, amount))
        return paid.refunds[-1]
