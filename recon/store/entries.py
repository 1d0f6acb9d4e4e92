"""Entries in the lake: one Parquet file for each side of a day. A row's number is its position."""

from collections.abc import Iterable, Iterator, Sequence
from datetime import date
from functools import partial

import polars as pl
from polars.io.plugins import register_io_source

from recon.model.day import Entries, Total
from recon.model.entry import ENTRY, MAX_ROWS
from recon.model.errors import IncompleteError
from recon.model.kinds import Side
from recon.store import parquet
from recon.store.key_index import IndexWriter
from recon.store.lake import Lake

_GROUPS = ("currency", "kind", "status")


def write(
    lake: Lake, day: date, side: Side, files: Sequence[str], batches: Iterable[pl.DataFrame]
) -> Entries:
    """Stream batches of entries, each with its `file`, into the lake."""
    schema = pl.Schema({"file": pl.Enum(files), **ENTRY})
    tally = Tally()
    failures: list[BaseException] = []

    def source(index: IndexWriter, *_: object) -> Iterator[pl.DataFrame]:
        try:
            for batch in batches:
                tally.add(batch)
                index.add(batch)
                yield batch.select(pl.col(name).cast(dtype) for name, dtype in schema.items())
        except BaseException as failure:  # Polars would pass on its text alone.
            failures.append(failure)

    with lake.attempt("entries", day) as folder:
        path, index = folder / "entries.parquet", IndexWriter(lake, folder, side)
        parquet.sink(register_io_source(partial(source, index), schema=schema), path)
        if failures:
            raise failures[0]
        index.finish()
        return Entries(path=lake.relative(path), totals=tally.totals())


class Tally:
    """Totals by currency, kind and status, of entries that pass by in batches."""

    def __init__(self) -> None:
        self._sums: dict[tuple[str, ...], tuple[int, int, int]] = {}
        self._rows = 0

    def add(self, batch: pl.DataFrame) -> None:
        rows = batch.select(*_GROUPS, count=pl.lit(1, pl.UInt32), amount="amount", fee="fee")
        if batch["fee_currency"].null_count() < batch.height:
            # A fee in another currency is summed under that currency.
            is_foreign = batch["fee_currency"].is_not_null()
            fees = rows.with_columns(pl.col("count", "amount") * 0, currency=batch["fee_currency"])
            rows = pl.concat([rows.with_columns(pl.when(~is_foreign).then("fee")), fees.filter(is_foreign)])
        sums = rows.group_by(_GROUPS).agg(pl.sum("count"), pl.col("amount", "fee").cast(pl.Int128).sum())
        for *group, count, amount, fee in sums.iter_rows():
            before = self._sums.get(tuple(group), (0, 0, 0))
            self._sums[tuple(group)] = (before[0] + count, before[1] + amount, before[2] + fee)
        self._rows += batch.height
        if self._rows > MAX_ROWS:
            raise IncompleteError(f"a source may have at most {MAX_ROWS:,} rows a day; split the scope")
        if sum(abs(amount) for _, amount, _ in self._sums.values()) >= 10**18:
            raise IncompleteError("the amounts add up to more than 10^18 minor units")

    def totals(self) -> tuple[Total, ...]:
        return tuple(
            Total.model_validate(dict(zip(Total.model_fields, group + sums, strict=True)))
            for group, sums in sorted(self._sums.items())
        )
