"""A week of a coffee shop's WeChat payments, with the things that go wrong in a real one."""

import shutil
from dataclasses import dataclass
from datetime import date, datetime, time, timedelta
from pathlib import Path
from typing import Any
from zoneinfo import ZoneInfo

import polars as pl

from recon.demo import traffic
from recon.model.day import dates
from recon.model.errors import UsageError

ROWS_PER_DAY = (4210, 3980, 4395, 4120, 5260, 6840, 6105)
TIMEZONE = "Asia/Shanghai"
_MARKER = ".recon-demo"

CONFIG = """\
[[scope]]
merchant = "acme"
channel = "wechat"
currency = "CNY"
account = "{account}"
timezone = "{timezone}"
start = {start}

[scope.sources.bill]
format = "wechat_trade"
path = "inbox/wechat/{{date:%Y%m%d}}*"

[scope.sources.local]
format = "table"
path = "inbox/local/{{date}}.csv"
"""

Row = dict[str, Any]


@dataclass(frozen=True)
class Demo:
    dates: list[date]
    suggestions: list[str]


class _Books:
    """Both sides of each day. A fault takes a sale off both, and puts back what each side saw."""

    def __init__(self, week: list[date]) -> None:
        self._sales = [
            traffic.sales(day, rows).collect() for day, rows in zip(week, ROWS_PER_DAY, strict=True)
        ]
        self._planted: dict[str, list[list[Row]]] = {side: [[] for _ in week] for side in ("bill", "local")}

    def take(self, day: int) -> Row:
        sales = self._sales[day]
        sale = sales.filter(pl.col("order_id").is_unique() & (pl.col("kind") == "payment")).row(
            day * 97, named=True
        )
        self._sales[day] = sales.filter(pl.col("n") != sale["n"])
        return sale

    def put(self, side: str, day: int, *rows: Row) -> None:
        self._planted[side][day] += rows

    def plant(self, day: int, **local_changes: object) -> Row:
        sale = self.take(day)
        self.put("bill", day, sale)
        self.put(
            "local",
            day,
            sale
            | {
                name: sale[name] + change if isinstance(change, int) else change
                for name, change in local_changes.items()
            },
        )
        return sale

    def rows(self, side: str, day: int) -> pl.LazyFrame:
        planted = pl.DataFrame(self._planted[side][day], self._sales[day].schema)
        return (
            pl.concat([self._sales[day], planted])
            .lazy()
            .sort("occurred_at" if side == "local" else traffic.scatter(5))
        )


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
    (folder / "recon.toml").write_text(
        CONFIG.format(account=traffic.ACCOUNT, timezone=TIMEZONE, start=week[0])
    )

    books = _Books(week)
    midnight_order = _plant_faults(books, week)
    for number, day in enumerate(week):
        bill = folder / "inbox" / "wechat" / f"{day:%Y%m%d}.csv"
        traffic.write_wechat_bill(books.rows("bill", number), bill)
        traffic.write_local_export(books.rows("local", number), folder / "inbox" / "local" / f"{day}.csv")
    # The last download broke off. The whole bill waits to be copied over it.
    whole = bill.read_bytes()
    (folder / "whole-bill.csv").write_bytes(whole)
    bill.write_bytes(whole[: len(whole) * 2 // 3])
    return Demo(
        week,
        [
            f"recon trace {midnight_order}",
            'recon sql "select category, state, count(*) from differences group by all"',
            f"cp whole-bill.csv {bill.relative_to(folder)} && recon run --date {week[-1]}",
            "recon up",
        ],
    )


def _plant_faults(books: _Books, week: list[date]) -> str:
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
