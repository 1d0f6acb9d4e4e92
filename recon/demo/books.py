"""Plant faults among made-up sales."""

from collections.abc import Iterable
from typing import Any

import polars as pl

from recon.demo import traffic

Row = dict[str, Any]


class Books:
    """Both sides of each day. A fault takes a sale off both, and puts back what each side saw."""

    def __init__(self, sales: Iterable[pl.LazyFrame]) -> None:
        self._sales = pl.collect_all(sales)
        self._planted: dict[str, list[list[Row]]] = {
            side: [[] for _ in self._sales] for side in ("bill", "local")
        }

    def take(self, day: int) -> Row:
        sales = self._sales[day]
        sale = sales.filter(pl.col("order_id").is_unique() & (pl.col("kind") == "payment")).row(
            day * 17, named=True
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
