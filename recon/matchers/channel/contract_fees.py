"""Give each bill row the fee that the contract allows, in integers throughout."""

from collections.abc import Callable, Iterable
from datetime import date, timedelta
from decimal import Decimal
from functools import partial

import polars as pl

from recon.model.day import Entries
from recon.model.fees import PERCENT_PLACES, FeeRule, Rounding
from recon.model.money import to_minor
from recon.model.scope import Scope
from recon.store import entries, parquet
from recon.store.lake import Lake

# A refund returns what its payment was charged, perhaps under a rule that has since been replaced.
REFUNDABLE = timedelta(days=366)

_WHOLE: int = 100 * 10**PERCENT_PLACES
_BASE = pl.coalesce("settled_amount", "amount").abs()
_UNJUDGED = pl.lit(None, pl.Int64)


def priced(lake: Lake, scope: Scope, day: date, bill: Entries) -> Entries:
    """The same rows with their `contract_fee`."""
    if not any(rule.since <= day for rule in scope.fees):
        return bill
    rows = parquet.scan(lake, bill.path).with_columns(contract_fee=contract_fee(scope, day))
    return entries.write(lake, day, "bill", entries.files_of(lake, bill), rows.collect_batches())


def contract_fee(scope: Scope, day: date) -> pl.Expr:
    """The billed fee where the contract allows it, else the contract's. Empty where it cannot be judged."""
    of_payment, of_refund = (partial(fee, currency=scope.currency) for fee in (_of_payment, _of_refund))
    returned = _by_rule(scope.fees, day, of_refund)
    for replaced_on in {rule.since for rule in scope.fees if day - REFUNDABLE < rule.since <= day}:
        was_allowed = _by_rule(scope.fees, replaced_on - timedelta(1), of_refund) == pl.col("fee")
        returned = pl.when(was_allowed).then("fee").otherwise(returned)
    is_comparable = pl.all_horizontal(
        pl.col("status") == "succeeded",
        pl.col("currency") == scope.currency,
        pl.col("fee").is_not_null(),
        pl.col("fee_currency", "settled_currency").is_null(),
    )
    return (
        pl.when(is_comparable & (pl.col("kind") == "payment"))
        .then(_by_rule(scope.fees, day, of_payment))
        .when(is_comparable & (pl.col("kind") == "refund"))
        .then(returned)
    )


def _by_rule(rules: Iterable[FeeRule], day: date, fee: Callable[[FeeRule], pl.Expr]) -> pl.Expr:
    """The latest rule in force for the row's method, or else the latest general one."""
    chosen, method = _UNJUDGED, pl.col("method").str.strip_chars().str.to_lowercase()
    for rule in sorted(rules, key=lambda rule: (bool(rule.methods), rule.since)):
        if rule.since <= day:
            applies = method.is_in(rule.methods) if rule.methods else pl.lit(True)
            chosen = pl.when(applies).then(fee(rule)).otherwise(chosen)
    return chosen


def _of_payment(rule: FeeRule, currency: str) -> pl.Expr:
    fee = _share(rule.percent, rule.rounding) + to_minor(rule.fixed, currency)
    for tier in rule.tiers:
        percent = rule.percent if tier.percent is None else tier.percent
        fixed = rule.fixed if tier.fixed is None else tier.fixed
        in_tier = _share(percent, rule.rounding) + to_minor(fixed, currency)
        fee = pl.when(pl.col("amount") >= to_minor(tier.at_least, currency)).then(in_tier).otherwise(fee)
    cap = None if rule.cap is None else to_minor(rule.cap, currency)
    return _allowing(fee.clip(to_minor(rule.minimum, currency), cap), to_minor(rule.tolerance, currency))


def _of_refund(rule: FeeRule, currency: str) -> pl.Expr:
    tolerance = to_minor(rule.tolerance, currency)
    if rule.refund_returns_fee is False:
        return _allowing(pl.lit(0, pl.Int64), tolerance)
    if rule.refund_returns_fee and rule.is_proportional:
        # A part of a rounded fee is rounded again, and no row says whether it is a part.
        return _allowing(-_share(rule.percent, rule.rounding), max(tolerance, 1))
    return _UNJUDGED


def _allowing(fee: pl.Expr, tolerance: int) -> pl.Expr:
    return pl.when((pl.col("fee") - fee).abs() <= tolerance).then("fee").otherwise(fee) if tolerance else fee


def _share(percent: Decimal, rounding: Rounding) -> pl.Expr:
    rate = int(percent.scaleb(PERCENT_PLACES))
    # In two parts, so that no product passes 64 bits.
    lower = _BASE % _WHOLE * rate
    floor, rest = _BASE // _WHOLE * rate + lower // _WHOLE, lower % _WHOLE
    rounds_up = {
        "half_up": 2 * rest >= _WHOLE,
        "half_even": 2 * rest + floor % 2 > _WHOLE,
        "up": rest > 0,
        "down": pl.lit(False),
    }
    return floor + rounds_up[rounding].cast(pl.Int64)
