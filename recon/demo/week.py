"""A week of a coffee shop's payments on three channels, with the things that go wrong in a real one."""

import shutil
from dataclasses import dataclass
from datetime import date, datetime, time, timedelta
from pathlib import Path
from zoneinfo import ZoneInfo

import polars as pl

from recon.demo import alipay, beyond, stripe, traffic
from recon.demo.books import Books, Row
from recon.model.day import dates
from recon.model.errors import UsageError

ROWS_PER_DAY = (4210, 3980, 4395, 4120, 5260, 6840, 6105)
TIMEZONE = "Asia/Shanghai"
_MARKER = ".recon-demo"

_SCOPE = """\
[[scope]]
merchant = "acme"
channel = "{channel}"
currency = "{currency}"
{account}timezone = "{timezone}"
start = {start}

[scope.sources.bill]
format = "{format}"
path = "inbox/{channel}/{{date:%Y%m%d}}*"

[scope.sources.local]
format = "table"
path = "inbox/local/{prefix}{{date}}.csv"
"""
_FEES = '\n[[scope.fees]]\nsince = {start}\npercent = "0.6"\nrefund_returns_fee = true\n'
_CHANNELS = {
    "alipay": {"format": "alipay_trade", "currency": "CNY", "account": f'account = "{alipay.ACCOUNT}"\n'},
    "stripe": {"format": "stripe_report", "currency": "USD", "account": ""},
    # Last, so that its endpoint can be added at the end of the file.
    "wechat": {"format": "wechat_trade", "currency": "CNY", "account": f'account = "{traffic.ACCOUNT}"\n'},
}


@dataclass(frozen=True)
class Demo:
    dates: list[date]
    suggestions: list[str]


def scope_block(channel: str, start: date) -> str:
    prefix = "" if channel == "wechat" else f"{channel}-"
    return _SCOPE.format(channel=channel, timezone=TIMEZONE, start=start, prefix=prefix, **_CHANNELS[channel])


def wechat_export(folder: Path, day: date) -> Path:
    return folder / "inbox" / "local" / f"{day}.csv"


def write(folder: Path, now: datetime) -> Demo:
    """Make the workspace for the seven days before `now`, in place of an earlier demo."""
    if folder.exists() and any(folder.iterdir()):
        if not (folder / _MARKER).exists():
            raise UsageError(f"{folder} has files that are not a demo's; name another folder")
        shutil.rmtree(folder)
    today = now.astimezone(ZoneInfo(TIMEZONE)).date()
    week = dates(today - timedelta(days=7), today - timedelta(days=1))
    folder.mkdir(parents=True, exist_ok=True)
    (folder / _MARKER).touch()
    blocks = [beyond.write(folder, matcher, week[-1], 3000, faults=1)[0] for matcher in beyond.MATCHERS]
    blocks += (scope_block(channel, week[0]) + _FEES.format(start=week[0]) for channel in _CHANNELS)
    (folder / "recon.toml").write_text("\n".join(blocks))
    misbooked, paid_again = _write_alipay(folder / "inbox", week)
    _write_stripe(folder / "inbox", week)
    return Demo(week, _write_wechat(folder, week, misbooked, paid_again))


def _sales(week: list[date], share: int = 1) -> list[pl.LazyFrame]:
    return [traffic.sales(day, rows // share) for day, rows in zip(week, ROWS_PER_DAY, strict=True)]


def _write_alipay(inbox: Path, week: list[date]) -> tuple[Row, Row]:
    """Returns a payment that the shop booked under WeChat, and one whose order was paid there too."""
    trade_no = pl.format("{}2200{}", pl.col("payment_id").str.slice(10, 8), pl.col("payment_id").str.tail(16))
    # The shop's refunds quote the trade that they are against, which is all that Alipay tells it.
    books = Books(_renamed(sales, "A", trade_no, trade_no) for sales in _sales(week, share=3))
    books.plant(1, status="pending", channel_txn_id=None)
    books.plant(3, amount=-500)
    # Two fees that depart from the contract and cancel. The shop copies what it is charged.
    for gap in (7, -7):
        sale = books.take(2)
        for side in ("bill", "local"):
            books.put(side, 2, sale | {"fee": sale["fee"] + gap})
    books.put("bill", 0, misbooked := books.take(0))
    paid_again = books.plant(0)
    due = pl.when(pl.col("order_id") == paid_again["order_id"]).then(paid_again["amount"])
    for number, day in enumerate(week):
        alipay.write_bill(books.rows("bill", number), inbox / "alipay" / f"{day:%Y%m%d}.csv.zip", day)
        local = books.rows("local", number).with_columns(order_amount=due)
        traffic.write_local_export(local, inbox / "local" / f"alipay-{day}.csv")
    return misbooked, paid_again


def _write_stripe(inbox: Path, week: list[date]) -> None:
    is_refund = pl.col("kind") == "refund"
    source = pl.when(is_refund).then(pl.lit("re_")).otherwise(pl.lit("ch_")) + pl.col("id")
    intent = "pi_" + pl.col("payment_id").str.tail(18)
    books = Books(_renamed(sales, "S", source, intent) for sales in _sales(week, share=20))
    books.put("bill", 2, books.take(2))
    books.plant(4, fee=30)
    for number, day in enumerate(week):
        stripe.write_report(books.rows("bill", number), inbox / "stripe" / f"{day:%Y%m%d}.csv")
        # The shop knows its payments by their payment intents, and the report by their charges.
        local = books.rows("local", number).with_columns(
            channel_txn_id=pl.when(is_refund).then("channel_txn_id").otherwise("payment_id")
        )
        traffic.write_local_export(local, inbox / "local" / f"stripe-{day}.csv", "USD")


def _renamed(sales: pl.LazyFrame, letter: str, own_id: pl.Expr, payment_id: pl.Expr) -> pl.LazyFrame:
    """Each channel's sales are other orders."""
    return sales.with_columns(
        pl.col("id", "order_id", "refund_id") + letter, channel_txn_id=own_id, payment_id=payment_id
    )


def _write_wechat(folder: Path, week: list[date], misbooked: Row, paid_again: Row) -> list[str]:
    books = Books(_sales(week))
    midnight_order = _plant_faults(books, week)
    books.put("local", 0, misbooked)
    again = books.take(1) | {name: paid_again[name] for name in ("order_id", "amount", "fee")}
    for side in ("bill", "local"):
        books.put(side, 1, again)
    for number, day in enumerate(week):
        bill = folder / "inbox" / "wechat" / f"{day:%Y%m%d}.csv"
        traffic.write_wechat_bill(books.rows("bill", number), bill)
        traffic.write_local_export(books.rows("local", number), wechat_export(folder, day))
    # The last download broke off. The whole bill waits to be copied over it.
    whole = bill.read_bytes()
    (folder / "whole-bill.csv").write_bytes(whole)
    bill.write_bytes(whole[: len(whole) * 2 // 3])
    return [
        f"recon trace {midnight_order}",
        'recon sql "select category, state, count(*) from differences group by all"',
        'recon sql "select channel, business_date, overcharged_major, undercharged_major from fee_claims"',
        f"cp whole-bill.csv {bill.relative_to(folder)} && recon run --date {week[-1]} --scope '*/wechat/*'",
        "recon up",
    ]


def _plant_faults(books: Books, week: list[date]) -> str:
    # Paid a second before midnight, and on the next day's bill.
    late = books.take(0) | {"occurred_at": datetime.combine(week[0], time(23, 59, 59))}
    books.put("local", 0, late)
    books.put("bill", 1, late | {"occurred_at": late["occurred_at"] + timedelta(seconds=2)})
    # One callback came a day late, one never came, and one came after the order was closed.
    books.put("local", 2, books.plant(1, status="pending", channel_txn_id=None))
    books.plant(1, status="pending", channel_txn_id=None)
    books.plant(2, status="closed", channel_txn_id=None)
    # Two wrong amounts that cancel, so the day's totals agree.
    books.plant(2, amount=900)
    books.plant(2, amount=-900)
    books.plant(3, fee=12)
    books.plant(3, order_id="SO-TYPED-BY-HAND")
    # Billed twice, booked twice, and paid twice.
    books.put("bill", 3, books.plant(3))
    booked = books.plant(4)
    books.put("local", 4, booked | {"id": booked["id"] + "-RETRY"})
    paid = books.plant(4)
    books.put("bill", 4, paid | {"payment_id": paid["payment_id"][:-10] + "9" * 10})
    # Money that the shop never recorded, and a record with no money behind it.
    books.put("bill", 4, books.take(4))
    books.put("local", 4, books.take(4))
    # The same on the last matched day stays pending: the next bill may explain it.
    books.put("local", 5, books.take(5))
    # Two records without channel ids, and neither fits the order's one payment.
    split = books.plant(5, amount=-300, channel_txn_id=None)
    books.put("local", 5, split | {"id": split["id"] + "-B", "amount": 500, "channel_txn_id": None})
    return str(late["order_id"])
