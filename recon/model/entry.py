"""The one schema that every format is read into."""

import polars as pl

from recon.model.kinds import KINDS, STATUSES
from recon.model.money import EXPONENTS

# A side of one day. The key index keeps a row's number in 28 bits.
MAX_ROWS = 1 << 28

KIND = pl.Enum(KINDS)
STATUS = pl.Enum(STATUSES)
CURRENCY = pl.Enum(sorted(EXPONENTS))

ENTRY = pl.Schema(
    {
        "line": pl.UInt32(),
        "kind": KIND,
        "status": STATUS,
        "id": pl.String(),
        "order_id": pl.String(),
        "refund_id": pl.String(),
        "channel_txn_id": pl.String(),
        # A second id by which the merchant may know a bill row, such as Stripe's payment intent.
        "alias_id": pl.String(),
        # Only on a platform's shared source.
        "sub_account": pl.String(),
        "currency": CURRENCY,
        "amount": pl.Int64(),
        "fee": pl.Int64(),
        "order_amount": pl.Int64(),
        "settled_amount": pl.Int64(),
        # These two are empty when they equal `currency`.
        "settled_currency": CURRENCY,
        "fee_currency": CURRENCY,
        "occurred_at": pl.Datetime("us", "UTC"),
        # What a row leads to: a document's next one, or a bill row's payout. A payout names itself.
        "ref_id": pl.String(),
        # The rest are read only for the matchers and rules that need them.
        "method": pl.String(),
        "contract_fee": pl.Int64(),
        "memo": pl.String(),
        "state": pl.String(),
        "account": pl.String(),
        "subject": pl.String(),
        "sequence": pl.Int64(),
        "opening": pl.Int64(),
        "closing": pl.Int64(),
    }
)
_EMPTY = {name: pl.lit(None).cast(dtype).alias(name) for name, dtype in ENTRY.items()}


def entries(**columns: pl.Series | pl.Expr) -> pl.DataFrame:
    """A batch of entries. The columns that a format does not give are empty."""
    return pl.select([values.alias(name) for name, values in columns.items()]).select(
        pl.col(name).cast(dtype) if name in columns else _EMPTY[name] for name, dtype in ENTRY.items()
    )
