"""Find the rows that a change can affect, by following shared keys through the per-day indexes.

Finding too many rows is harmless, because gather.sql decides by their text.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import date

import numpy as np
import polars as pl

from recon.matchers.clearing.calendar import Calendar, Table
from recon.matchers.clearing.crowding import ROW_COLUMN, is_crowded
from recon.matchers.clearing.decided_rows import Decided, Found
from recon.model.kinds import SIDES, Side
from recon.store import parquet
from recon.store.key_index import (
    KEYS,
    MEETS,
    Hashes,
    Key,
    Rows,
    hashed,
)

Keys = dict[Key, list[Hashes]]

_NO_ROWS: Rows = np.empty(0, np.int32)
_NONE_TOUCHED = pl.DataFrame(
    schema={
        "business_date": pl.Date,
        "side": pl.String,
        "row_no": pl.Int32,
        "is_leftover": pl.Boolean,
        "is_named": pl.Boolean,
    }
)
_KEY_COLUMNS: dict[Table, dict[Key, tuple[str, ...]]] = {
    "rulings": {"channel_txn_id": ("channel_txn_id", "alias_id"), "order_id": ("order_id",), "id": ("id",)},
    "cases": {
        "channel_txn_id": ("channel_txn_id", "alias_id", "local_txn_id"),
        "order_id": ("order_id", "local_order_id"),
        "id": ("local_id",),
    },
}


@dataclass(frozen=True)
class Reach:
    touched: pl.DataFrame
    """The rows to decide again."""
    lone: pl.DataFrame
    """The changed days' leftovers that share no key with any other row. They need no passes."""

    @property
    def rows(self) -> int:
        return self.touched.height + self.lone.height


def reach(calendar: Calendar, decided: Decided) -> Reach:
    leftovers = {day: calendar.leftovers(day) for day in calendar.changed}
    # Whatever was connected to a day's old version may have lost its partner.
    old_keys = {day: _stored_keys(calendar, "rulings", [day]) for day in calendar.changed}
    found = _spread(calendar, decided, _seeds(calendar, leftovers), old_keys)
    touched = [_NONE_TOUCHED]
    for (day, side), rows in found.items():
        links = leftovers[day] if day in leftovers else calendar.leftovers(day)
        is_leftover = np.isin(rows, _rows(links, side))
        is_named = np.isin(rows, np.concatenate([_NO_ROWS, *decided.rows[day, side]]))
        touched.append(
            pl.select(
                business_date=day, side=pl.lit(side), row_no=rows, is_leftover=is_leftover, is_named=is_named
            )
        )
    return Reach(pl.concat(touched), pl.concat(_lone(day, links, found) for day, links in leftovers.items()))


def _seeds(calendar: Calendar, leftovers: dict[date, pl.DataFrame]) -> Found:
    """The changed days' crowded leftovers, their rows that other days' leftovers name, and repeats."""
    nearby = calendar.near(calendar.changed, calendar.scope.lookback_days)
    others = [day for day in nearby if day not in leftovers]
    open_keys = _sorted([_stored_keys(calendar, table, others) for table in _KEY_COLUMNS])
    seeds: defaultdict[tuple[date, Side], list[Rows]] = defaultdict(list)
    for day, links in leftovers.items():
        crowded = links.filter(mask) if (mask := is_crowded(calendar, day, links)).any() else links.clear()
        for side in SIDES:
            seeds[day, side] += [_rows(crowded, side), _find(calendar, day, side, open_keys)]
        for other, side, rows in _repeats(calendar, day):
            seeds[other, side].append(rows)
    return {place: np.concatenate(rows) for place, rows in seeds.items()}


def _lone(day: date, links: pl.DataFrame, found: Found) -> pl.DataFrame:
    for side in SIDES:
        if (day, side) in found:
            touched = pl.Series(found[day, side]).implode()
            links = links.filter(~pl.col(ROW_COLUMN[side]).is_in(touched).fill_null(False))
    return links.with_columns(business_date=day)


def _spread(calendar: Calendar, decided: Decided, seeds: Found, asked: dict[date, Keys]) -> Found:
    """Add every row that shares a key or a decision with a row already found, until there are no more."""
    found: Found = {}
    while True:
        named = decided.meet([*calendar.changed, *(day for (day, _), rows in seeds.items() if len(rows))])
        for (day, side), candidates in [*seeds.items(), *named.items()]:
            known = found.get((day, side), _NO_ROWS)
            if len(candidates) and len(rows := np.setdiff1d(candidates, known)):
                found[day, side] = np.append(known, rows)
                index = calendar.index(day, side)
                for key in index.keys:
                    asked.setdefault(day, {}).setdefault(MEETS[key], []).append(index.hashes_at(key, rows))
        asked = {day: keys for day, keys in asked.items() if keys}
        if not asked:
            return found
        seeds = {}
        lookback = {origin: calendar.lookback_days(origin) for origin in asked}
        for day in calendar.near(asked, max(lookback.values())):
            wanted = _sorted(
                [asked[origin] for origin in asked if abs((origin - day).days) <= lookback[origin]]
            )
            seeds |= {(day, side): _find(calendar, day, side, wanted) for side in SIDES}
        asked = {}


def _repeats(calendar: Calendar, day: date) -> Iterator[tuple[date, Side, Rows]]:
    """Other days' rows that have one of this day's ids or orders, which two twins would hide."""
    scope = calendar.scope
    watched: tuple[tuple[Side, Key, int], ...] = (
        ("bill", "channel_txn_id", scope.lookback_days),
        ("local", "id", scope.lookback_days),
        # An order often has clean rows on several days, and they rarely bear on each other.
        ("bill", "order_id", scope.longest_grace_days),
    )
    for side, key, days in watched:
        # Two changed days need to meet only once.
        others = [
            other for other in calendar.near([day], days) if other > day or other not in calendar.changed
        ]
        if others:
            found = calendar.index(day, side).shared_with(
                key, [calendar.index(other, side) for other in others]
            )
            yield from ((other, side, rows) for other, rows in zip(others, found, strict=True))


def _stored_keys(calendar: Calendar, table: Table, days: Sequence[date]) -> Keys:
    """The keys of the rows that these days do not hold as twins."""
    paths = calendar.stored(table, days)
    if not paths:
        return {}
    rows = parquet.scan(calendar.lake, *paths)
    if table == "cases":
        rows = rows.filter(pl.col("lone") & pl.col("state").ne_missing("cleared"))
    columns = _KEY_COLUMNS[table]
    hashes = rows.select(hashed(name).alias(name) for names in columns.values() for name in names).collect()
    return {key: [hashes[name].to_numpy() for name in names] for key, names in columns.items()}


def _sorted(many: Sequence[Keys]) -> dict[Key, Hashes]:
    lists = {key: [hashes for keys in many for hashes in keys.get(key, ())] for key in KEYS["local"]}
    return {key: np.sort(np.concatenate(hashes)) for key, hashes in lists.items() if hashes}


def _find(calendar: Calendar, day: date, side: Side, wanted: dict[Key, Hashes]) -> Rows:
    index = calendar.index(day, side)
    return np.concatenate(
        [_NO_ROWS, *(index.find(key, wanted[MEETS[key]]) for key in index.keys if MEETS[key] in wanted)]
    )


def _rows(links: pl.DataFrame, side: Side) -> Rows:
    return links[ROW_COLUMN[side]].drop_nulls().to_numpy()
