"""A made-up day for each matcher beyond the bill, with faults planted in it."""

from collections.abc import Callable
from datetime import date
from pathlib import Path

import polars as pl

from recon.demo.traffic import digits, sales, scatter, yuan

_SUBJECTS, _PAYOUTS, _POSTINGS = 50, 20, 9
_N = pl.col("n")
_MONEY = ("amount", "fee", "opening", "closing", "balance_after")

Sources = dict[str, pl.LazyFrame]
Planted = tuple[Sources, int]
"""The rows of each source, and how many differences they hold."""


def write(folder: Path, matcher: str, day: date, rows: int, faults: int) -> tuple[str, int]:
    """Returns the scope's block, and its number of differences. `rows` are of all its sources together."""
    sources, differences = MATCHERS[matcher](day, rows, faults)
    block = (
        f'[[scope]]\nmerchant = "acme"\nchannel = "{matcher}"\nmatcher = "{matcher}"\ncurrency = "CNY"\n'
        f'timezone = "Asia/Shanghai"\nstart = {day}\nend = {day}\n'
    )
    for salt, (name, table) in enumerate(sources.items(), 11):
        (path := folder / "inbox" / f"{matcher}-{name}" / f"{day}.csv").parent.mkdir(parents=True)
        money = (yuan(pl.col(column)).alias(column) for column in table.collect_schema() if column in _MONEY)
        table.sort(scatter(salt)).with_columns(money).drop("n").sink_csv(path, datetime_format="%F %T")
        block += f'sources.{name}.path = "inbox/{matcher}-{name}/{{date}}.csv"\n'
    return block, differences


def _fault(number: int, rows: int, faults: int) -> pl.Expr:
    """True of `faults` rows, spread over the day."""
    step = rows // faults
    return (number == _N % step) & (step * faults > _N)


def _internal(day: date, rows: int, faults: int) -> Planted:
    events = sales(day, rows // 2).select("n", "id", "kind", "order_id", "amount", "occurred_at")
    lost, doubled, wrong = (_fault(number, rows // 2, faults) for number in range(3))
    vouchers = events.with_columns(id="V" + pl.col("id"), ref_id="id", amount=pl.col("amount") + 900 * wrong)
    again = vouchers.filter(doubled).with_columns(pl.col("id") + "-RETRY")
    return {"events": events, "vouchers": pl.concat([vouchers.filter(~lost), again])}, 3 * faults


def _lifecycle(day: date, rows: int, faults: int) -> Planted:
    refunded, unsettled, unverified = (_fault(number, rows // 3, faults) for number in range(3))

    def documents(own: str, following: str | None, state: pl.Expr) -> pl.LazyFrame:
        number = pl.col("id").str.slice(1)
        return sales(day, rows // 3, refund_percent=0).select(
            "n",
            "amount",
            "occurred_at",
            id=own + number,
            ref_id=pl.lit(following, pl.String) + number,
            state=state,
        )

    payment = pl.when(refunded).then(pl.lit("refunded")).otherwise(pl.lit("paid"))
    return {
        "verification": documents("VER", "PAY", pl.lit("verified")).filter(~unverified),
        "payment": documents("PAY", "SET", payment),
        "settlement": documents("SET", None, pl.lit("settled")).filter(~unsettled),
    }, 3 * faults


def _general_ledger(_day: date, rows: int, _faults: int) -> Planted:
    balances = _accounts(rows).with_columns(closing=scatter(3) % 900_000)
    totals = balances.group_by("subject").agg(pl.min("n"), pl.sum("closing"))
    return {"general": totals.with_columns(pl.col("closing") + _cancelling()), "balances": balances}, 2


def _continuity(day: date, rows: int, faults: int) -> Planted:
    count = rows // (_POSTINGS + 1)
    turns = pl.LazyFrame({"sequence": range(1, _POSTINGS + 1)})
    sequence, step = pl.col("sequence"), scatter(3) % 9000 - 4000
    is_edited = _fault(0, count, faults) & (sequence == _POSTINGS // 2)
    postings = (
        _accounts(count)
        .join(turns, how="cross")
        .select(
            "account",
            "sequence",
            n=_N * _POSTINGS + sequence,
            id=pl.format(f"J{day:%Y%m%d}{{}}{{}}", digits(_N, 9), sequence),
            amount=step,
            balance_after=pl.col("opening") + step * sequence + 50_000 * is_edited,
        )
    )
    balances = _accounts(count).with_columns(closing=pl.col("opening") + step * _POSTINGS)
    return {"postings": postings, "balances": balances}, faults


def _payout(day: date, rows: int, _faults: int) -> Planted:
    payout_id = pl.format("po_{}", digits(_N % _PAYOUTS, 8))
    paid = sales(day, rows).select(
        "n", "kind", "order_id", "channel_txn_id", "amount", "fee", payout_id=payout_id
    )
    net = pl.when(pl.col("kind") == "refund").then(-pl.col("amount")).otherwise("amount") - pl.col("fee")
    payouts = paid.group_by("payout_id").agg(pl.min("n"), amount=net.sum())
    payouts = payouts.with_columns(-pl.col("amount") + _cancelling(), kind=pl.lit("payout"))
    bank = payouts.filter(_N != _PAYOUTS - 1).select(
        "n", -pl.col("amount"), memo="ACQUIRER " + pl.col("payout_id")
    )
    return {"bill": pl.concat([paid, payouts], how="diagonal"), "bank": bank}, 3


def _accounts(count: int) -> pl.LazyFrame:
    return pl.select(n=pl.int_range(count), eager=False).with_columns(
        account=pl.format("ACC{}", digits(_N, 12)),
        subject=pl.format("2241{}", digits(_N % _SUBJECTS, 2)),
        opening=scatter(2) % 900_000 + 50_000,
    )


def _cancelling() -> pl.Expr:
    return pl.when(_N == 0).then(900).when(_N == 1).then(-900).otherwise(0)


MATCHERS: dict[str, Callable[[date, int, int], Planted]] = {
    "lifecycle": _lifecycle,
    "internal": _internal,
    "general_ledger": _general_ledger,
    "continuity": _continuity,
    "payout": _payout,
}
