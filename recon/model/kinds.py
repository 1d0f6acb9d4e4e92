"""The closed vocabularies of entries, differences and the desk."""

from typing import Literal, get_args

# Every matcher has these two sides. A lifecycle's further documents are sides under their own names.
Side = str
SIDES: tuple[Side, ...] = ("bill", "local")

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
    "document",
    "posting",
    "balance",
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

# The kinds that a table of movements may have.
MOVEMENTS = KINDS[: KINDS.index("document")]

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
    "fee_overcharge",
    "fee_undercharge",
    "fee_mismatch",
    "order_mismatch",
    "time_mismatch",
    "ambiguous",
    "duplicate_payment",
    "missing_local",
    "missing_channel",
    "scope_mismatch",
    "overpaid_order",
    "missing_voucher",
    "missing_event",
    "duplicate_voucher",
    "duplicate_event",
    "missing_verification",
    "missing_transaction",
    "missing_payment",
    "missing_settlement",
    "missing_order",
    "state_conflict",
    "illegal_transition",
    "ledger_mismatch",
    "balance_break",
    "sequence_gap",
    "opening_mismatch",
    "payout_mismatch",
    "missing_deposit",
    "unexpected_deposit",
    # Of a ticket only.
    "flood",
    "reissued_bill",
]
ONE_SIDED: tuple[Category, ...] = (
    "duplicate_payment",
    "missing_local",
    "missing_channel",
    "missing_voucher",
    "missing_event",
)

TicketState = Literal["discovered", "confirmed", "processing", "closed", "false_alarm", "rejected"]
ActionName = Literal[
    "book_payment",
    "create_record",
    "refund",
    "reverse_record",
    "adjust_amount",
    "create_payment",
    "create_order",
]

# Each may do all that those before it may.
Role = Literal["viewer", "operator", "approver", "admin"]
ROLES: tuple[Role, ...] = get_args(Role)
