"""What PayPal's rows mean, whether they come in a settlement report or from Transaction Search."""

import polars as pl

from recon.formats.readers.cells import Cells
from recon.model.entry import KIND, entries
from recon.model.kinds import Kind

_FEE: tuple[Kind, Kind] = ("fee", "fee")
_PAYOUT: tuple[Kind, Kind] = ("payout", "payout")
_ADJUSTMENT: tuple[Kind, Kind] = ("adjustment", "adjustment")
_UNKNOWN: tuple[Kind, Kind] = ("unknown", "unknown")

# An event code, or the group that it begins with: its kind as a credit, and as a debit.
EVENTS: dict[str, tuple[Kind, Kind]] = {
    "T00": ("payment", "transfer"),  # As a debit, the merchant paid someone.
    "T01": _FEE,
    "T02": _ADJUSTMENT,  # Conversion, with a row in each currency.
    "T03": _ADJUSTMENT,  # Funding from a bank.
    "T04": _PAYOUT,
    "T06": _PAYOUT,  # To a card.
    "T07": _ADJUSTMENT,  # Funding from a card.
    "T08": _ADJUSTMENT,  # Bonus.
    "T1101": _PAYOUT,  # A withdrawal came back.
    "T1104": _ADJUSTMENT,  # Funding went back.
    "T1105": _ADJUSTMENT,  # Release of a hold.
    "T1106": ("unknown", "chargeback"),  # PayPal reversed a payment.
    "T1107": ("transfer_reversal", "refund"),
    "T1108": _FEE,
    "T1109": _FEE,
    "T1110": _ADJUSTMENT,  # Hold for a dispute.
    "T1111": _ADJUSTMENT,  # Its release.
    "T1114": ("transfer_reversal", "unknown"),  # A mass payment was reversed,
    "T1115": ("transfer_reversal", "unknown"),  # or refunded.
    "T1200": _ADJUSTMENT,
    "T1201": ("unknown", "chargeback"),
    "T1202": ("chargeback_reversal", "unknown"),
    "T1205": ("chargeback_reversal", "unknown"),  # Reimbursed.
    "T1208": ("chargeback_reversal", "unknown"),  # Cancelled.
    "T15": _ADJUSTMENT,  # Temporary holds.
    "T17": _PAYOUT,  # To somewhere other than a bank.
    "T20": _ADJUSTMENT,  # Between the merchant's own accounts.
    "T21": _ADJUSTMENT,  # Reserves.
}
# A transaction or an order. Other references, such as a subscription's, span many payments.
_REFERENCES = ("TXN", "ODR")


def as_entries(
    cells: Cells, names: dict[str, str], amounts: pl.Series, **columns: pl.Series | pl.Expr
) -> pl.DataFrame:
    """`names` has the columns of the id, invoice, reference, reference type and event code."""
    codes = cells.text(names["code"])
    cells.refuse(codes.is_null(), names["code"], "where an event code such as T0006 belongs")
    known = {
        code: EVENTS.get(code.upper()) or EVENTS.get(code[:3].upper(), _UNKNOWN) for code in codes.unique()
    }
    places = codes.cast(pl.Enum(list(known))).to_physical()
    credit, debit = (pl.Series([kinds[side] for kinds in known.values()], dtype=KIND) for side in (0, 1))
    return entries(
        line=cells.lines,
        # A row that moves no money is at most a fee, and has no record to pair with.
        kind=pl.when(amounts > 0)
        .then(credit.gather(places))
        .when(amounts < 0)
        .then(debit.gather(places))
        .otherwise(pl.lit("fee", KIND)),
        channel_txn_id=cells.ids(names["id"]),
        alias_id=cells.ids(names["reference"], cells.among(names["reference_type"], _REFERENCES)),
        order_id=cells.ids(names["invoice"]),
        amount=amounts,
        settled_amount=amounts,
        **columns,
    )
