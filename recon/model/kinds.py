"""The closed vocabularies of entries, differences and the desk."""

from typing import Literal, get_args

Side = Literal["bill", "local"]
SIDES: tuple[Side, ...] = get_args(Side)

Status = Literal["succeeded", "pending", "failed", "closed"]
STATUSES: tuple[Status, ...] = get_args(Status)

Kind = Literal[
    "payment",
    "refund",
    "chargeback",
    "transfer",
    "payment_reversal",
    "refund_reversal",
    "chargeback_reversal",
    "transfer_reversal",
    "credit",
    "debit",
    "fee",
    "payout",
    "adjustment",
    "unknown",
]
KINDS: tuple[Kind, ...] = get_args(Kind)

# Money into the merchant's account is positive. Other kinds keep the sign they were written with.
INCOMING: tuple[Kind, ...] = (
    "payment",
    "refund_reversal",
    "chargeback_reversal",
    "transfer_reversal",
    "credit",
)
OUTGOING: tuple[Kind, ...] = ("payment_reversal", "refund", "chargeback", "transfer", "debit")

REFUNDS: tuple[Kind, ...] = ("refund", "refund_reversal")

# The channel's own bookings: no record of the merchant's stands for them.
TOTALLED: tuple[Kind, ...] = ("fee", "payout", "adjustment")

Category = Literal[
    "unclaimed",
    "duplicate_channel",
    "duplicate_local",
    "currency_mismatch",
    "local_unpaid",
    "local_closed",
    "amount_mismatch",
    "fee_mismatch",
    "order_mismatch",
    "time_mismatch",
    "ambiguous",
    "duplicate_payment",
    "missing_local",
    "missing_channel",
    # Of a ticket only.
    "flood",
]
ONE_SIDED: tuple[Category, ...] = ("duplicate_payment", "missing_local", "missing_channel")

TicketState = Literal["discovered", "confirmed", "processing", "closed", "false_alarm", "rejected"]
ActionName = Literal["book_payment", "create_record", "refund", "reverse_record", "adjust_amount"]

# Each may do all that those before it may.
Role = Literal["viewer", "operator", "approver", "admin"]
ROLES: tuple[Role, ...] = get_args(Role)
