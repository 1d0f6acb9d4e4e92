"""A database gives each record as it is now, so one day's reading can show that another's is out of date."""

from collections.abc import Sequence
from datetime import date

import numpy as np
import polars as pl

from recon.model.day import Day, Matching
from recon.model.window import Window
from recon.store import entries, parquet
from recon.store.key_index import KeyIndex
from recon.store.lake import Lake


def contradicted(lake: Lake, window: Window, fresh: Day, others: Sequence[Day]) -> list[date]:
    """The other days that hold a record of the fresh day's, which it now has otherwise or not at all."""
    held = {day.business_date: day.matching for day in others if day.matching}
    if not (held and fresh.is_complete and fresh.matching):
        return []
    now = fresh.matching.entries["local"]
    versions = {now, fresh.result.matching.entries["local"] if fresh.result else now}
    indexes = [KeyIndex(lake, matching.entries["local"], "local") for matching in held.values()]
    shared = zip(
        *(KeyIndex(lake, rows, "local").shared_with("id", indexes) for rows in versions), strict=True
    )
    suspects = [
        _records(lake, matching, np.concatenate(rows).tolist(), window).with_columns(day=day)
        for (day, matching), rows in zip(held.items(), shared, strict=True)
        if matching.before_lookups or any(map(len, rows))
    ]
    if not suspects:
        return []
    records = pl.concat(suspects).collect()
    current = parquet.scan(lake, now.path).filter(pl.col("id").is_in(records["id"].implode())).collect()
    return records.join(current, entries.CONTENT, how="anti", nulls_equal=True)["day"].unique().to_list()


def _records(lake: Lake, matching: Matching, numbers: list[int], window: Window) -> pl.LazyFrame:
    """These rows and the looked-up ones of the window, but no imported item, which no database gave."""
    row = pl.col("index")
    is_looked_up = row >= matching.unasked("local").rows
    is_of_window = pl.col("occurred_at").is_between(window.start, window.end, closed="left")
    is_named = row.is_in(numbers) & (is_looked_up | (row < matching.own("local").rows))
    rows = parquet.scan(lake, matching.entries["local"].path).with_row_index()
    return rows.filter(is_named | (is_looked_up & is_of_window)).select(entries.CONTENT)
