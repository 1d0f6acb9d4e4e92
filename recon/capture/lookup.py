"""Ask the merchant's database for the records of a day's leftovers, whatever their date."""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import timedelta
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import polars as pl

from recon.capture.delivery import Arrival, Delivery
from recon.capture.feed import Feed
from recon.capture.live import Query
from recon.capture.reading import Reading
from recon.model.day import Day, Matching, RawFile, Snapshot
from recon.model.dialect import Column
from recon.model.digest import digest
from recon.model.entry import ENTRY
from recon.model.errors import IncompleteError
from recon.model.source import SqlSource
from recon.store import entries, parquet
from recon.store.key_index import Hashes, KeyIndex, hashed
from recon.store.run import Run

FILE = "lookup"


@dataclass(frozen=True)
class Lookup:
    run: Run
    feed: Feed
    source: SqlSource
    day: Day
    matching: Matching

    def snapshot(self) -> Snapshot | None:
        """None if the database has nothing to add to the day's own rows."""
        unpaired, records = self._leftovers()
        wanted: dict[Column, pl.Series] = {
            "channel_txn_id": pl.concat([unpaired["channel_txn_id"], unpaired["alias_id"]]),
            "order_id": unpaired["order_id"],
            "id": records["id"],
        }
        if not any(ids.count() for ids in wanted.values()):
            return None
        raw, found = self._ask(wanted)
        found = self._unspent(self._new(found.unique(entries.CONTENT, maintain_order=True)))
        found = _bearing_on(found, unpaired, records)
        if not found.height:
            return None
        lake, before = self.run.lake, self.day.lookup
        written = entries.write(lake, self.day.business_date, "local", [FILE], [found])
        if before and before.entries and entries.are_alike(lake, before.entries, written):
            entries.discard(lake, written)
            return before
        return Snapshot(
            source=self.feed.key,
            verdict="complete",
            content=digest(written.path),
            files=(raw,),
            entries=written,
            read_at=self.run.clock(),
        )

    def _leftovers(self) -> tuple[pl.DataFrame, pl.DataFrame]:
        """Bill rows with no record, and records that are not cleanly matched, but for earlier lookups."""
        lake, matching = self.run.lake, self.matching
        is_looked_up = pl.col("local_row") >= matching.unasked("local").rows
        links = pl.concat(
            [parquet.scan(lake, matching.leftovers), parquet.scan(lake, matching.twins).filter(is_looked_up)]
        ).with_columns(pl.when(~is_looked_up).then("local_row"))
        unpaired = self._rows(
            matching.entries["bill"].path, links.filter(pl.col("local_row").is_null()).select("channel_row")
        )
        return unpaired, self._rows(matching.unasked("local").path, links.select("local_row"))

    def _rows(self, path: str, numbers: pl.LazyFrame) -> pl.DataFrame:
        wanted = numbers.drop_nulls().collect().to_series().implode()
        rows = parquet.scan(self.run.lake, path).with_row_index()
        return rows.filter(
            pl.col("index").is_in(wanted) & ~pl.col("kind").is_in(self.feed.scope.totalled)
        ).collect()

    def _ask(self, wanted: dict[Column, pl.Series]) -> tuple[RawFile, pl.DataFrame]:
        run, feed, date = self.run, self.feed, self.day.business_date
        named = {
            self.source.columns.get(c, c): ids.drop_nulls().unique().to_list() for c, ids in wanted.items()
        }
        with TemporaryDirectory(dir=run.scratch) as scratch:
            file = Arrival(FILE, Path(scratch) / FILE)
            with Query(feed, self.source, run.clock).caught_up(date) as database:
                database.look_up(named, file.path)
            raw = run.lake.archive(file.path, FILE, Path(scratch))
            reading = Reading(
                Delivery(files=(file,)), "table", feed.expected(date), Path(scratch), lambda _: raw.sha256
            )
            empty = pl.DataFrame(schema={**ENTRY, "file": pl.Enum([FILE])})
            found = pl.concat([empty, *reading.batches()]).filter(feed.claim(date).rows)
        if found["id"].has_nulls():
            cause = "a record has no id, so it could count twice; select one, and name it with columns.id"
            raise IncompleteError(cause, file=FILE)
        return raw, found

    def _new(self, found: pl.DataFrame) -> pl.DataFrame:
        """Without the records that the day has already, just as they are."""
        own = parquet.scan(self.run.lake, self.matching.unasked("local").path)
        held = own.filter(pl.col("id").is_in(found["id"].implode())).collect()
        return found.join(held, entries.CONTENT, how="anti", nulls_equal=True, maintain_order="left")

    def _unspent(self, found: pl.DataFrame) -> pl.DataFrame:
        """Without those that a day beyond the lookback has counted: a record backs one payment."""
        for far in self._far_days() if found.height else ():
            rows = KeyIndex(self.run.lake, far.entries["local"], "local").find("id", _id_hashes(found))
            if len(rows):
                counted = self._rows(far.entries["local"].path, pl.LazyFrame({"row": rows}))
                counted = counted.filter(status="succeeded")
                found = found.join(counted, ["kind", "id"], how="anti", maintain_order="left")
        return found

    def _far_days(self) -> Iterator[Matching]:
        reach = timedelta(self.feed.scope.lookback_days)
        for other in self.run.control.days([self.day.scope]):
            if other.matching and abs(other.business_date - self.day.business_date) > reach:
                yield other.matching


def _id_hashes(rows: pl.DataFrame) -> Hashes:
    return np.sort(rows.select(hashed("id")).to_series().to_numpy())


def _bearing_on(found: pl.DataFrame, bills: pl.DataFrame, records: pl.DataFrame) -> pl.DataFrame:
    """An order's other records, such as the old payment of a new refund, would look like shortages."""
    found = found.with_row_index()

    def sharing(rows: pl.DataFrame, **keys: str) -> pl.DataFrame:
        return found.join(rows.select("kind", **keys), ["kind", *keys], how="semi")

    by_id = pl.concat(
        [
            sharing(records, id="id"),
            sharing(bills, channel_txn_id="channel_txn_id"),
            sharing(bills, order_id="order_id", refund_id="refund_id"),
        ]
    )
    # Other ids may be on many records. Each bill row takes one of its own amount, the latest.
    bills = bills.join(by_id, ["kind", "channel_txn_id"], how="anti")
    bills = bills.join(by_id, ["kind", "order_id", "refund_id"], how="anti")
    rest = found.join(by_id, "index", how="anti").sort("occurred_at", "id", descending=True, nulls_last=True)
    taken = [by_id]
    for ours, theirs, candidates in (
        ("channel_txn_id", "alias_id", rest),
        ("order_id", "order_id", rest.filter(pl.col("channel_txn_id").is_null())),
    ):
        lot = ["kind", ours, "amount"]
        room = bills.group_by("kind", pl.col(theirs).alias(ours), "amount").len()
        fitting = candidates.join(room, lot, maintain_order="left")
        taken.append(fitting.filter(pl.int_range(pl.len()).over(lot) < pl.col("len")).drop("len"))
    return pl.concat(taken).unique("index").sort("index").drop("index")
