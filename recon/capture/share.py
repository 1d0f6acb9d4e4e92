"""A scope's own rows of a snapshot that it may share with other currencies and sub-merchants."""

from collections.abc import Sequence
from datetime import date
from itertools import chain, permutations

import polars as pl

from recon.capture.feed import Feed
from recon.model.day import Entries, Snapshot
from recon.model.kinds import Side
from recon.store import entries, parquet
from recon.store.lake import Lake


def of(lake: Lake, feed: Feed, day: date, captured: Entries) -> Entries:
    claim = feed.claim(day)
    seen = [total.currency for total in captured.totals] + list(
        captured.settled_currencies * claim.is_by_settlement
    )
    if not feed.platform and all(map(claim.currencies.has, seen)):
        return captured
    ours = _ours(feed, day)
    rows = parquet.scan(lake, captured.path).filter(ours)
    return entries.write(
        lake, day, feed.indexed_side, entries.files_of(lake, captured, ours), rows.collect_batches()
    )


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
    if feed.platform and not is_inverted and "" not in marks:
        # The file is sorted by sub-account, and this form lets Polars skip the others' row groups.
        return claim.rows & pl.any_horizontal(False, *(pl.col("sub_account") == mark for mark in marks))
    return claim.rows
