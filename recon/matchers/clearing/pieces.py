"""Cut a large reach into pieces that can be decided apart, so that memory stays bounded."""

from collections.abc import Iterable, Iterator

import numpy as np
import polars as pl

from recon.matchers.clearing.calendar import Calendar
from recon.matchers.clearing.reach import Reach
from recon.store.key_index import KEYS, MEETS, NO_KEY, Hashes, Key, Rows

ROWS_AT_ONCE = 1_000_000


def cut(calendar: Calendar, whole: Reach) -> Iterator[Reach]:
    touched, lone = whole.touched, whole.lone
    if whole.rows <= ROWS_AT_ONCE:
        yield whole
        return
    for links in lone.iter_slices(ROWS_AT_ONCE):
        yield Reach(touched.clear(), links)
    if count := -(-touched.height // ROWS_AT_ONCE):
        # Spread the labels, which are row numbers and may all be even.
        piece = pl.Series(_components(calendar, touched)).hash() % count
        for number in range(count):
            if (is_in_piece := piece == number).any():
                yield Reach(touched.filter(is_in_piece), lone.clear())


def joined(pieces: Iterable[Reach]) -> Iterator[Reach]:
    """Several scopes' small pieces as one, since the SQL costs more to plan than to run on each."""
    waiting, rows = list[Reach](), 0
    for piece in pieces:
        if waiting and rows + piece.rows > ROWS_AT_ONCE:
            yield _as_one(waiting)
            waiting, rows = [], 0
        waiting.append(piece)
        rows += piece.rows
    if waiting:
        yield _as_one(waiting)


def _as_one(pieces: list[Reach]) -> Reach:
    return Reach(pl.concat(piece.touched for piece in pieces), pl.concat(piece.lone for piece in pieces))


def _components(calendar: Calendar, touched: pl.DataFrame) -> Rows:
    """A label for each row, the same for rows that keys connect, and for all rows without a key."""
    groupings, has_key = [], np.zeros(touched.height, np.bool_)
    for key in KEYS["local"]:
        hashes = np.concatenate([_hashes(calendar, touched, own) for own, met in MEETS.items() if met == key])
        order = np.argsort(hashes)[np.count_nonzero(hashes == NO_KEY) :]
        rows = (order % touched.height).astype(np.int32)
        has_key[rows] = True
        if len(hashes := hashes[order]):
            starts = np.flatnonzero(np.append(True, hashes[1:] != hashes[:-1])).astype(np.int32)
            groupings.append((rows, starts))
    # The rows that decisions name stay together, like those of one key.
    if len(named := touched["is_named"].arg_true().to_numpy().astype(np.int32)):
        groupings.append((named, np.zeros(1, np.int32)))
    labels = np.where(has_key, np.arange(touched.height, dtype=np.int32), np.int32(has_key.argmin()))
    while True:
        before = labels.copy()
        for rows, starts in groupings:
            least = np.repeat(np.minimum.reduceat(labels[rows], starts), np.diff(starts, append=len(rows)))
            np.minimum.at(labels, rows, least)  # A row with an alias comes twice.
        labels = labels[labels]  # Halves the length of every chain.
        if np.array_equal(labels, before):
            return labels


def _hashes(calendar: Calendar, touched: pl.DataFrame, key: Key) -> Hashes:
    """`touched` holds each side of a day in one stretch."""
    hashes, start = np.zeros(touched.height, np.uint64), 0
    while start < touched.height:
        day, side = touched.row(start)[:2]
        rows = touched.lazy().filter(business_date=day, side=side).select("row_no").collect().to_series()
        if key in calendar.index(day, side).keys:
            hashes[start : start + len(rows)] = calendar.index(day, side).hashes_at(key, rows.to_numpy())
        start += len(rows)
    return hashes
