"""A scope's own rows of a snapshot that it may share with other currencies and sub-merchants."""

from datetime import date
from itertools import chain

import polars as pl

from recon.capture.feed import Feed
from recon.model.day import Entries
from recon.store import entries, parquet
from recon.store.lake import Lake


def of(lake: Lake, feed: Feed, day: date, captured: Entries) -> Entries:
    claim = feed.claim(day)
    if not feed.platform and all(claim.currencies.has(total.currency) for total in captured.totals):
        return captured
    ours = claim.rows
    marks, is_inverted = claim.sub_accounts
    if feed.platform and not is_inverted and "" not in marks:
        # The file is sorted by sub-account, and this form lets Polars skip the others' row groups.
        ours &= pl.any_horizontal(False, *(pl.col("sub_account") == mark for mark in marks))
    rows = parquet.scan(lake, captured.path).filter(ours)
    return entries.write(lake, day, feed.side, entries.files_of(lake, captured, ours), rows.collect_batches())


def with_lookups(lake: Lake, day: date, own: Entries, found: Entries) -> Entries:
    """The day's rows keep their numbers, and the looked-up ones follow."""
    files = [*entries.files_of(lake, own), *entries.files_of(lake, found)]
    batches = chain.from_iterable(parquet.scan(lake, part.path).collect_batches() for part in (own, found))
    return entries.write(lake, day, "local", files, batches)
