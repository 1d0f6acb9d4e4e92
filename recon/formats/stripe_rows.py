"""What Stripe's balance transactions mean, whether they come in a report or from the API.

Both readers bring them into one frame: what `settled` gives, the ids `txn_id`, `source_id`,
`intent_id`, `charge_id`, `order_id` and `refund_id`, `occurred_at`, `sub_account`, and what
`presented` adds. They add `method` and `payout_id` when those are wanted.
"""

from collections.abc import Callable, Iterator
from pathlib import Path

import polars as pl

from recon.formats.readers import text
from recon.formats.readers.cells import Cells
from recon.model.dialect import Dialect
from recon.model.entry import KIND, STATUS, entries
from recon.model.kinds import INCOMING, OUTGOING, REFUNDS, Kind
from recon.model.money import EXPONENTS

# The rest of an authorisation that was captured in part. No customer was refunded.
RELEASE = "partial_capture_reversal"

CATEGORIES: dict[Kind, tuple[str, ...]] = {
    "payment": ("charge",),
    "payment_reversal": ("charge_failure",),
    "refund": ("refund",),
    "refund_reversal": ("refund_failure",),
    "chargeback": ("dispute",),
    "chargeback_reversal": ("dispute_reversal",),
    "transfer": ("transfer",),
    "transfer_reversal": ("transfer_reversal",),
    "fee": ("fee", "network_cost", "tax", "contribution", "platform_earning", "platform_earning_refund"),
    "payout": ("payout", "payout_reversal"),
    "adjustment": (
        RELEASE,
        "advance",
        "advance_funding",
        "anticipation_repayment",
        "climate_order_purchase",
        "climate_order_refund",
        "connect_collection_transfer",
        "connect_reserved_funds",
        "currency_conversion",
        "financing_paydown",
        "financing_paydown_reversal",
        "financing_payout",
        "financing_payout_reversal",
        "other_adjustment",
        "payment_network_reserve_hold",
        "payment_network_reserve_release",
        "payout_minimum_balance_hold",
        "payout_minimum_balance_release",
        "risk_reserved_funds",
        "topup",
        "topup_reversal",
        "unreconciled_customer_funds",
    ),
}
_KINDS = {category: kind for kind, categories in CATEGORIES.items() for category in categories}
_CATEGORY = pl.Enum(list(_KINDS))

# Where the API's integers depart from ISO 4217.
_DECIMALS = {"ISK": 2, "UGX": 2, "MGA": 0}

_KIND, _GROSS = pl.col("kind"), pl.col("gross")
IS_MOVEMENT = _KIND.is_in(INCOMING + OUTGOING)
# A transfer can be reversed in parts, which all name the transfer as their source.
_NAMES_WHOLE_TRANSFER = (_KIND == "transfer_reversal") & ~pl.col("source_id").str.starts_with("trr_")


def decimals(dialect: Dialect, currency: str) -> int:
    return dialect.exponents.get(currency, _DECIMALS.get(currency, EXPONENTS[currency]))


def settled(cells: Cells, category: str, currencies: pl.Series, money: dict[str, pl.Series]) -> pl.DataFrame:
    """Each row's effect on the balance. `money` has the gross, fee and net columns, in that order."""
    (gross_name, fee_name, net_name), (gross, fee, net) = money, money.values()
    cells.refuse(gross - fee != net, net_name, f"which is not {gross_name} less {fee_name}")
    categories = cells.words(category, dict(zip(_KINDS, _KINDS, strict=True)), _CATEGORY)
    if categories.has_nulls():
        cells.refuse(cells.text(category).is_null(), category, "where a category such as charge belongs")
    rows = pl.DataFrame(
        {
            "line": cells.lines,
            "kind": categories.replace_strict(_KINDS, default="unknown", return_dtype=KIND),
            "is_release": categories.eq_missing(RELEASE),
            "settled_currency": currencies,
            "gross": gross,
            "fee": fee,
        }
    )
    goes_wrong_way = _KIND.is_in(INCOMING) & (_GROSS < 0) | _KIND.is_in(OUTGOING) & (_GROSS > 0)
    return rows.with_columns(
        kind=pl.when(goes_wrong_way)
        .then(pl.lit("unknown", KIND))
        # Such as a further fee on a dispute, which is no second chargeback.
        .when(IS_MOVEMENT & (_GROSS == 0))
        .then(pl.lit("fee", KIND))
        .otherwise(_KIND)
    )


def presented(
    rows: pl.DataFrame, currencies: pl.Series, amounts: pl.Series, captured: pl.Series | None = None
) -> pl.DataFrame:
    """Add what the customer paid, given the currency and amounts of each row's source.

    A source may have several rows, so its own amount counts only where Stripe converted it.
    """
    is_converted = (
        (IS_MOVEMENT | pl.col("is_release"))
        & ~_NAMES_WHOLE_TRANSFER.fill_null(False)
        & (pl.col("settled_currency") != currencies)
    )
    authorised = pl.when(is_converted).then(_GROSS.sign() * amounts.abs()).otherwise(_GROSS)
    taken = pl.when(_KIND == "payment").then(pl.lit(captured).cast(pl.Int64))
    is_one_of_several_captures = ~is_converted & (taken > _GROSS)
    return rows.with_columns(
        currency=pl.when(is_converted).then(currencies).otherwise("settled_currency"),
        authorised=authorised,
        amount=pl.when(is_converted & (taken > 0)).then(taken).otherwise(authorised),
        shares_source=(_NAMES_WHOLE_TRANSFER | is_one_of_several_captures).fill_null(False),
    )


def read(path: Path, batches: Callable[[], Iterator[pl.DataFrame]]) -> Iterator[pl.DataFrame]:
    """The entries of a file's rows. Only a file that has partial captures is read twice."""
    rows = batches()
    if _mentions(path, RELEASE.encode()):
        rows = _as_captured(rows, pl.concat(batch.filter("is_release") for batch in batches()))
    return map(_entries, rows)


def _mentions(path: Path, word: bytes) -> bool:
    tail = b""
    for block in text.blocks(path):
        if word in block or word in tail + block[: len(word)]:
            return True
        tail = block[-len(word) :]
    return False


def _as_captured(batches: Iterator[pl.DataFrame], releases: pl.DataFrame) -> Iterator[pl.DataFrame]:
    """Move each release's amount into its charge, which was booked as it was authorised."""
    charge_id = pl.coalesce("intent_id", "charge_id", pl.when(_KIND == "payment").then("source_id"))
    charge = pl.format("{} {}", charge_id, "currency")
    unplaced = dict(releases.group_by(charge).agg(pl.sum("amount")).drop_nulls().iter_rows())
    placed: list[str] = []
    for batch in batches:
        rows = batch.filter(~pl.col("is_release"))
        paid = pl.when(_KIND == "payment").then(charge)
        charges = rows.select(pl.when(paid.is_first_distinct()).then(paid)).to_series()
        released = charges.replace_strict(unplaced, default=None, return_dtype=pl.Int64)
        for key in charges.filter(released.is_not_null()):
            placed.append(key)
            del unplaced[key]
        yield rows.with_columns(amount=pl.coalesce(pl.col("authorised") + released, "amount"))
    yield releases.with_columns(amount=pl.when(charge.is_in(placed)).then(0).otherwise("amount"))


def _entries(rows: pl.DataFrame) -> pl.DataFrame:
    # Rows that share a source and a kind go by their own ids, lest they be taken for duplicates.
    shares_source = pl.col("shares_source")
    other_currency = pl.when(pl.col("settled_currency") != pl.col("currency")).then("settled_currency")
    columns = rows.select(
        "line",
        "kind",
        "order_id",
        "sub_account",
        "currency",
        "amount",
        "fee",
        "occurred_at",
        status=pl.lit("succeeded", STATUS),
        refund_id=pl.when(_KIND.is_in(REFUNDS)).then("refund_id"),
        channel_txn_id=pl.coalesce(pl.when(~shares_source).then("source_id"), "txn_id"),
        alias_id=pl.coalesce(
            "intent_id",
            pl.when(shares_source).then("source_id"),
            pl.when(_KIND != "payment").then("charge_id"),
        ),
        settled_amount=_GROSS,
        settled_currency=other_currency,
        fee_currency=other_currency,
    )
    if "method" in rows:
        columns = columns.with_columns(rows["method"])
    if "payout_id" in rows:
        columns = columns.with_columns(_payouts(rows, columns["alias_id"]))
    return entries(**columns.to_dict())


def _payouts(rows: pl.DataFrame, aliases: pl.Series) -> pl.DataFrame:
    """A failed payout names itself, so the later one that pays its money out again becomes its alias."""
    is_payout, paid_in = _KIND == "payout", pl.col("payout_id")
    own_id = pl.coalesce("source_id", paid_in, "txn_id")
    return rows.select(
        ref_id=pl.when(is_payout).then(own_id).otherwise(paid_in),
        alias_id=pl.when(is_payout & (paid_in != own_id)).then(paid_in).otherwise(aliases),
    )
