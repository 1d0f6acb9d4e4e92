"""Orders that were paid more than they cost, over all of a merchant's channels in one currency."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from datetime import date, timedelta
from pathlib import Path

import numpy as np
import polars as pl

from recon.matchers.across import marks
from recon.model.day import Day, Entries
from recon.model.entry import MAX_ROWS
from recon.model.kinds import SIDES, Kind, Side
from recon.model.scope import Scope
from recon.store import duck, parquet
from recon.store.key_index import Hashes, KeyIndex, Rows, hashed
from recon.store.lake import Lake

_REGAINED: tuple[Kind, ...] = ("refund_reversal", "chargeback_reversal")
_COUNTED: tuple[Kind, ...] = ("payment", "refund", "chargeback", "payment_reversal", *_REGAINED)
_FILES = {"scope": pl.String, "business_date": pl.Date, "side": pl.String, "filename": pl.String}


class Orders:
    """`days` are all the days of `scopes`, which have one merchant and currency."""

    def __init__(self, lake: Lake, scratch: Path, scopes: Sequence[Scope], days: Iterable[Day]) -> None:
        self._lake, self._scratch, self._currency = lake, scratch, scopes[0].currency
        self._lookback = timedelta(max(scope.lookback_days for scope in scopes))
        self._days = {(day.scope, day.business_date): day for day in days}
        self._entries: dict[tuple[str, date, Side], Entries] = {
            (*place, side): day.result.matching.own(side)
            for place, day in self._days.items()
            if day.result
            for side in SIDES
        }
        self._indexes: dict[tuple[str, date, Side], KeyIndex] = {}

    def overpaid(self, changed: Collection[marks.Place], unseen: Collection[marks.Place]) -> marks.Files:
        """The marks of all the days, since those that were marked are looked at again.

        `unseen` are the changed days whose entries may be new too.
        """
        marked = [day for day in self._days.values() if "overpaid" in day.marks]
        orders = pl.concat(
            [
                self._orders_in(day.marks["overpaid"] for day in marked),
                *(self._left_over(self._days[place]) for place in changed),
                *(orders for place in unseen for orders in self._suspects(*place)),
                undone := pl.concat(
                    [_no_orders(), *(o for p in unseen for o in self._undone(self._days[p]))]
                ),
            ]
        )
        if orders.null_count() == len(orders):
            return {}
        since = min([*(day - self._lookback for _, day in changed), *(day.business_date for day in marked)])
        # A refund that is taken back may be of any age.
        return self._judge(orders, min(day for _, day in self._days) if len(undone) else since)

    def _suspects(self, scope: str, day: date) -> Iterator[pl.Series]:
        """A twin alone under its order is overpaid only if its own record says so."""
        yield self._orders_of((scope, day, "local"), pl.col("amount") > pl.col("order_amount"))
        near = [p for p in self._entries if abs(p[1] - day) <= self._lookback and p[:2] != (scope, day)]
        for side in SIDES:
            index = self._index((scope, day, side))
            yield self._payments((scope, day, side), np.concatenate([*index.repeated("order_id")]))
            others = [place for place in near if "bill" in (side, place[2])]
            shared = index.shared_with("order_id", [self._index(place) for place in others])
            yield from map(self._payments, others, shared)

    def _left_over(self, day: Day) -> pl.Series:
        result = day.result
        return pl.concat(map(self._orders_in, (result.cases, result.rulings))) if result else _no_orders()

    def _undone(self, day: Day) -> Iterator[pl.Series]:
        """The orders that have lost a row to a new version, or had a refund reversed."""
        if not day.result:
            return
        for change in day.result.matching.changes:
            if change.removed or change.changed:
                lost = parquet.scan(self._lake, change.path).filter(pl.col("change") != "added")
                yield lost.select(order_id="old_order_id").collect().to_series()
                yield lost.select("order_id").collect().to_series()
        bill: tuple[str, date, Side] = day.scope, day.business_date, "bill"
        if any(total.kind in _REGAINED for total in self._entries[bill].totals):
            yield self._orders_of(bill, pl.col("kind").is_in(_REGAINED))

    def _judge(self, orders: pl.Series, since: date) -> marks.Files:
        first, wanted = since - self._lookback, _hashes(orders)
        found = {p: self._index(p).find("order_id", wanted) for p in self._entries if p[1] >= first}
        paths = {place: self._lake / self._entries[place].path for place, rows in found.items() if len(rows)}
        if not paths:
            return {}
        files = pl.DataFrame([(*place, str(path)) for place, path in paths.items()], _FILES, orient="row")
        rows = files.with_columns(row_no=pl.Series([pl.Series(found[place]) for place in paths]))
        with duck.borrow(self._scratch) as db:
            duck.load(db, "wanted", rows.explode("row_no"))
            duck.bind(db, currency=self._currency, since=since, days=self._lookback.days, no_row=MAX_ROWS)
            db.execute(f"create view entries as from {duck.parquet('entries', set(paths.values()))}")
            days = (day for day in self._days.values() if day.business_date >= first and day.open_differences)
            marks.view_cases(db, self._lake, days)
            db.execute(duck.script(__package__, "overpaid"))
            return marks.store(db, self._lake, self._scratch)

    def _index(self, place: tuple[str, date, Side]) -> KeyIndex:
        if place not in self._indexes:
            self._indexes[place] = KeyIndex(self._lake, self._entries[place], place[2])
        return self._indexes[place]

    def _payments(self, place: tuple[str, date, Side], rows: Rows) -> pl.Series:
        if not len(rows):
            return _no_orders()
        is_named = pl.col("index").is_in(pl.Series(rows, dtype=pl.UInt32).implode())
        return self._orders_of(place, is_named & (pl.col("kind") == "payment"))

    def _orders_of(self, place: tuple[str, date, Side], rows: pl.Expr) -> pl.Series:
        entries = parquet.scan(self._lake, self._entries[place].path).with_row_index()
        return entries.filter(rows).select("order_id").collect().to_series()

    def _orders_in(self, paths: Iterable[str]) -> pl.Series:
        if not (listed := list(paths)):
            return _no_orders()
        return (
            parquet.scan(self._lake, *listed).filter(kind="payment").select("order_id").collect().to_series()
        )


def _no_orders() -> pl.Series:
    return pl.Series("order_id", [], pl.String)


def _hashes(orders: pl.Series) -> Hashes:
    asked = orders.drop_nulls().unique().to_frame().join(pl.DataFrame({"kind": _COUNTED}), how="cross")
    return np.sort(asked.select(hashed("order_id")).to_series().to_numpy())
