"""A scope's own rows of a snapshot that it may share with other currencies and sub-merchants."""

from bisect import bisect_right
from collections.abc import Collection, Sequence
from datetime import date
from itertools import accumulate, chain, permutations
from threading import Lock

import polars as pl

from recon.capture.feed import Among, Feed
from recon.model.day import Entries, Snapshot
from recon.model.kinds import Side
from recon.store import entries, parquet
from recon.store.lake import Lake

# Small sub-merchants' rows are read together, up to so many of one source.
ROWS_TOGETHER = 500_000
_MARK = pl.col("sub_account").fill_null("")


class Shares:
    """For the scopes that are matched together, whose feeds these are."""

    def __init__(self, lake: Lake, day: date, feeds: Sequence[Feed]) -> None:
        self._lake, self._day, self._feeds = lake, day, feeds
        self._held: dict[tuple[Side, str], dict[str, pl.DataFrame]] = {}
        self._reading = Lock()

    def of(self, feed: Feed, captured: Entries) -> Entries:
        lake, day, claim = self._lake, self._day, feed.claim(self._day)
        seen = [total.currency for total in captured.totals] + list(
            captured.settled_currencies * claim.is_by_settlement
        )
        has_every_currency = all(map(claim.currencies.has, seen))
        if not feed.platform and has_every_currency:
            return captured
        if (rows := self._marked(feed, claim.sub_accounts, captured)) is not None:
            rows = rows if has_every_currency else rows.filter(claim.rows)
            return entries.write_again(lake, day, feed.indexed_side, rows)
        ours = _ours(feed, day)
        batches = parquet.scan(lake, captured.path).filter(ours).collect_batches()
        return entries.write(lake, day, feed.indexed_side, entries.files_of(lake, captured, ours), batches)

    def _marked(self, feed: Feed, marks: Among, captured: Entries) -> pl.DataFrame | None:
        """The rows with these marks, if they are few enough to be held."""
        if not feed.platform or marks.is_inverted or not marks.values:
            return None
        with self._reading:
            if (source := (feed.side, captured.path)) not in self._held:
                self._held[source] = self._read(*source)
        held = self._held[source]
        if not all(mark in held for mark in marks.values):
            return None
        own = [held[mark] for mark in marks.values]
        return pl.concat([rows for rows in own if rows.height] or own[:1])

    def _read(self, side: Side, path: str) -> dict[str, pl.DataFrame]:
        """The rows of each mark of the smaller sub-merchants."""
        claims = (feed.claim(self._day) for feed in self._feeds if feed.side == side)
        sizes = dict.fromkeys((mark for claim in claims for mark in claim.sub_accounts.values), 0)
        file = parquet.scan(self._lake, path)
        sizes.update(file.filter(_has(sizes)).group_by(_MARK).len().collect().iter_rows())
        smallest = sorted(sizes, key=sizes.__getitem__)
        marks = smallest[: bisect_right(list(accumulate(map(sizes.__getitem__, smallest))), ROWS_TOGETHER)]
        rows = file.filter(_has(marks)).collect().sort(_MARK, maintain_order=True)
        held, start = dict.fromkeys(marks, rows.clear()), 0
        for length, mark in rows.select(_MARK.rle()).to_series().struct.unnest().iter_rows():
            held[mark] = rows.slice(start, length)
            start += length
        return held


def joined(lake: Lake, day: date, side: Side, own: Entries, more: Sequence[Entries]) -> Entries:
    """The day's rows keep their numbers, and the others follow."""
    if not more:
        return own
    files = dict.fromkeys(name for part in (own, *more) for name in entries.files_of(lake, part))
    batches = chain.from_iterable(parquet.scan(lake, part.path).collect_batches() for part in (own, *more))
    return entries.write(lake, day, side, list(files), batches)


def with_own_totals(
    lake: Lake, feeds: list[Feed], day: date, snapshots: dict[Side, Snapshot]
) -> dict[Side, Snapshot]:
    """Other sub-merchants' rows say nothing of what one's own source should have."""
    result = dict(snapshots)
    for shared, own in permutations(feeds, 2):
        captured, alone = snapshots[shared.side].entries, snapshots[own.side]
        if captured and shared.platform and not own.platform and (alone.doubt or alone.covers is not None):
            tally = entries.Tally()
            for batch in parquet.scan(lake, captured.path).filter(_ours(shared, day)).collect_batches():
                tally.add(batch)
            result[shared.side] = snapshots[shared.side].but(own_totals=tally.totals())
    return result


def _ours(feed: Feed, day: date) -> pl.Expr:
    claim = feed.claim(day)
    marks, is_inverted = claim.sub_accounts
    return claim.rows & _has(marks) if feed.platform and not is_inverted else claim.rows


def _has(marks: Collection[str]) -> pl.Expr:
    """The file's batches are sorted by sub-account, and this form lets Polars skip the others' row groups."""
    column = pl.col("sub_account")
    is_named = column.is_in(pl.Series(list(marks), dtype=pl.String).implode())
    return is_named | column.is_null() if "" in marks else is_named
