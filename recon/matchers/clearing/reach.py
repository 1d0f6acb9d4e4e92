"""Find the rows that a change can affect, by following shared keys through the per-day indexes.

Finding too many rows is harmless, because gather.sql decides by their text.
"""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date
from functools import cached_property

import numpy as np
import polars as pl
from numpy.typing import NDArray

from recon.matchers.clearing.calendar import Calendar, Table
from recon.model.kinds import SIDES, Side
from recon.store import parquet
from recon.store.key_index import (
    KEYS,
    NO_KEY,
    ROW_MASK,
    Hashes,
    Key,
    KeyIndex,
    Rows,
    hashed,
    in_pieces,
    meetings,
    row_numbers,
)

Keys = dict[Key, list[Hashes]]
Mask = NDArray[np.bool_]
Found = dict[tuple[date, Side], Rows]

_COLUMN: dict[Side, str] = {"bill": "channel_row", "local": "local_row"}
_NO_ROWS: Rows = np.empty(0, np.int32)
# Between them, these show every clean pair that another day has too.
_REPEATS: tuple[tuple[Side, Key], ...] = (("bill", "channel_txn_id"), ("bill", "order_id"), ("local", "id"))
_KEY_COLUMNS: dict[Table, dict[Key, tuple[str, ...]]] = {
    "rulings": {"channel_txn_id": ("channel_txn_id",), "order_id": ("order_id",), "id": ("id",)},
    "cases": {
        "channel_txn_id": ("channel_txn_id", "local_txn_id"),
        "order_id": ("order_id", "local_order_id"),
        "id": ("local_id",),
    },
}


@dataclass(frozen=True)
class Reach:
    touched: pl.DataFrame
    """`business_date, side, row_no, is_leftover`: the rows to decide again."""
    lone: pl.DataFrame
    """The changed days' leftovers that share no key with any other row. They need no passes."""

    @cached_property
    def dates(self) -> list[date]:
        return sorted({*self.touched["business_date"].unique(), *self.lone["business_date"].unique()})


def reach(calendar: Calendar) -> Reach:
    leftovers = {day: calendar.leftovers(day) for day in calendar.changed}
    seeds: defaultdict[tuple[date, Side], list[Rows]] = defaultdict(list)
    neighbours = [
        day for day in calendar.near(calendar.changed, calendar.scope.lookback_days) if day not in leftovers
    ]
    open_keys = _sorted([_stored_keys(calendar, table, neighbours) for table in _KEY_COLUMNS])
    for day, links in leftovers.items():
        crowded = links.filter(_is_crowded(calendar, day, links))
        for side in SIDES:
            seeds[day, side] += [_rows(crowded, side), _find(calendar, day, side, open_keys)]
        for side, key in _REPEATS:
            seeds[day, side] += _repeats(calendar, day, side, key)
    # Whatever was connected to a day's old version may have lost its partner.
    old_keys = {day: _stored_keys(calendar, "rulings", [day]) for day in calendar.changed}
    found = _spread(calendar, {place: np.concatenate(rows) for place, rows in seeds.items()}, old_keys)

    touched = [
        pl.DataFrame(
            schema={
                "business_date": pl.Date,
                "side": pl.String,
                "row_no": pl.Int32,
                "is_leftover": pl.Boolean,
            }
        )
    ]
    for (day, side), rows in found.items():
        links = leftovers[day] if day in leftovers else calendar.leftovers(day)
        touched.append(
            pl.select(
                business_date=day,
                side=pl.lit(side),
                row_no=rows,
                is_leftover=np.isin(rows, _rows(links, side)),
            )
        )
    lone = [
        links.filter(
            ~pl.any_horizontal(
                pl.col(_COLUMN[side])
                .is_in(pl.Series(found.get((day, side), _NO_ROWS)).implode())
                .fill_null(False)
                for side in SIDES
            )
        ).with_columns(business_date=day, local_date=pl.when(pl.col("local_row").is_not_null()).then(day))
        for day, links in leftovers.items()
    ]
    return Reach(pl.concat(touched), pl.concat(lone))


def _spread(calendar: Calendar, seeds: Found, asked: dict[date, Keys]) -> Found:
    """Add every row that shares a key with a row already found, until there are no more."""
    lookback = calendar.scope.lookback_days
    found: Found = {}
    while True:
        for (day, side), candidates in seeds.items():
            known = found.get((day, side), _NO_ROWS)
            if len(candidates) and len(rows := np.setdiff1d(candidates, known)):
                found[day, side] = np.append(known, rows)
                for key in KEYS[side]:
                    asked.setdefault(day, {}).setdefault(key, []).append(
                        calendar.index(day, side).hashes(key)[rows]
                    )
        asked = {day: keys for day, keys in asked.items() if keys}
        if not asked:
            return found
        seeds = {}
        for day in calendar.near(asked, lookback):
            wanted = _sorted([keys for origin, keys in asked.items() if abs((origin - day).days) <= lookback])
            seeds |= {(day, side): _find(calendar, day, side, wanted) for side in SIDES}
        asked = {}


def _is_crowded(calendar: Calendar, day: date, links: pl.DataFrame) -> Mask:
    """Which leftovers share a key with a row other than their partner, or have no key at all."""
    is_crowded, has_key = np.zeros(links.height, np.bool_), np.zeros(links.height, np.bool_)
    days = calendar.near([day], calendar.scope.lookback_days) if links.height else []
    for key in KEYS["local"] if days else ():
        sides = [side for side in SIDES if key in KEYS[side]]
        indexes = [calendar.index(other, side) for other in days for side in sides]
        held = [_hashes_of(calendar.index(day, side).hashes(key), links[_COLUMN[side]]) for side in sides]
        for hashes in held:
            has_key |= hashes != NO_KEY
            own = np.array([other == hashes for other in held]).sum(axis=0, dtype=np.uint8)
            # A pair's rows mostly hold the same key, which is then looked up once.
            is_asked = (hashes != NO_KEY) & ((hashes is held[0]) | (own == 1))
            is_crowded |= _is_held_by_more(indexes, key, hashes, own, is_asked)
    return is_crowded | ~has_key


def _is_held_by_more(
    indexes: list[KeyIndex], key: Key, hashes: Hashes, own: NDArray[np.uint8], is_asked: Mask
) -> Mask:
    probes = np.flatnonzero(is_asked).view(np.uint64)
    probes |= hashes[is_asked] & ~ROW_MASK
    probes.sort()
    result = np.zeros(len(hashes), np.bool_)

    def look_up(piece: slice) -> None:
        prefixes, numbers = probes[piece] & ~ROW_MASK, row_numbers(probes[piece])
        result[numbers] = sum(index.count(key, prefixes) for index in indexes) > own[numbers]

    if len(probes):
        in_pieces(len(probes), look_up)
    return result


def _hashes_of(hashes: Hashes, rows: pl.Series) -> Hashes:
    if rows.null_count() == len(rows):
        return np.zeros(len(rows), np.uint64)
    taken = hashes.take(rows.fill_null(0).to_numpy())
    taken[rows.is_null().to_numpy()] = NO_KEY
    return taken


def _repeats(calendar: Calendar, day: date, side: Side, key: Key) -> list[Rows]:
    ours, repeats = calendar.index(day, side), []
    for other in calendar.near([day], calendar.scope.longest_grace_days):
        if other != day and not (other < day and other in calendar.changed):
            theirs = calendar.index(other, side)
            repeats += [rows for rows, _ in meetings(ours.ordered(key), theirs.ordered(key))]
    return repeats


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
    return np.concatenate([_NO_ROWS, *(index.find(key, wanted[key]) for key in index.keys if key in wanted)])


def _rows(links: pl.DataFrame, side: Side) -> Rows:
    return links[_COLUMN[side]].drop_nulls().to_numpy()
