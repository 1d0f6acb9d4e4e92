"""Entries in the lake: one Parquet file for each side of a day. A row's number is its position."""

import shutil
from collections.abc import Callable, Iterable, Iterator, Sequence
from datetime import date
from itertools import islice
from pathlib import Path

import polars as pl
from polars.io.plugins import register_io_source

from recon.model.day import Entries, Total
from recon.model.entry import ENTRY, MAX_ROWS
from recon.model.errors import IncompleteError
from recon.model.kinds import Side
from recon.store import parquet
from recon.store.key_index import IndexWriter
from recon.store.lake import Lake

CONTENT = [name for name in ENTRY if name != "line"]
_GROUPS = ("currency", "kind", "status")
_TALLIED = [*map(pl.col, _GROUPS), pl.lit(1, pl.UInt32).alias("count"), pl.col("amount"), pl.col("fee")]
_SUMS = [pl.sum("count"), *(pl.col(name).cast(pl.Int128).sum() for name in ("amount", "fee"))]


def write(
    lake: Lake, day: date, side: Side | None, files: Sequence[str], batches: Iterable[pl.DataFrame]
) -> Entries:
    """Stream batches of entries, each with its `file`, into the lake. With a side, they are indexed."""
    schema = _schema(files)
    return _write(lake, day, side, schema, (_cast(batch, schema) for batch in batches))


def write_again(lake: Lake, day: date, side: Side | None, rows: pl.DataFrame) -> Entries:
    """Some rows of stored entries, as entries of their own."""
    schema = _schema(_files_in(rows))
    return _write(lake, day, side, schema, iter([rows.with_columns(rows["file"].cast(schema["file"]))]))


def write_by_sub_account(
    lake: Lake, day: date, files: Sequence[str], batches: Iterable[pl.DataFrame]
) -> Entries:
    """A platform's entries, each batch sorted, so that a sub-merchant reads few of the file's row groups."""
    schema = _schema(files)
    with lake.attempt("entries", day) as folder:
        path = folder / "entries.parquet"
        ordered = (_cast(batch, schema).sort("sub_account", maintain_order=True) for batch in batches)
        return _stream(ordered, schema, path, is_sorted=True).entries(lake.relative(path))


def files_of(lake: Lake, entries: Entries, rows: pl.Expr | bool = True) -> list[str]:
    return _files_in(parquet.scan(lake, entries.path).filter(rows).select(pl.col("file").unique()).collect())


def _files_in(rows: pl.DataFrame) -> list[str]:
    return sorted(rows["file"].unique().to_list())


def are_alike(lake: Lake, one: Entries, other: Entries) -> bool:
    """Whether they have the same rows, in whatever order, files and lines."""

    def sums(entries: Entries) -> tuple[int, ...]:
        hashes = (pl.struct(CONTENT).hash(seed).cast(pl.Int128).sum().alias(str(seed)) for seed in (1, 2))
        return parquet.scan(lake, entries.path).select(hashes).collect().row(0)

    return one.totals == other.totals and sums(one) == sums(other)


def discard(lake: Lake, unpublished: Entries) -> None:
    shutil.rmtree((lake / unpublished.path).parent)


def _schema(files: Sequence[str]) -> pl.Schema:
    return pl.Schema({"file": pl.Enum(files), **ENTRY})


def _cast(rows: pl.DataFrame, schema: pl.Schema) -> pl.DataFrame:
    return rows.select(pl.col(name).cast(dtype) for name, dtype in schema.items())


def _write(
    lake: Lake, day: date, side: Side | None, schema: pl.Schema, batches: Iterator[pl.DataFrame]
) -> Entries:
    with lake.attempt("entries", day) as folder:
        path = folder / "entries.parquet"
        if not side:
            return _stream(batches, schema, path).entries(lake.relative(path))
        index = IndexWriter(folder, side)
        tally = _stream(batches, schema, path, index.add)
        index.finish(Path.replace)  # Nobody knows the folder yet, and it is synced as a whole.
        return tally.entries(lake.relative(path)).but(has_aliases=index.has_aliases)


def _stream(
    batches: Iterator[pl.DataFrame],
    schema: pl.Schema,
    path: Path,
    observe: Callable[[pl.DataFrame], None] = lambda _: None,
    *,
    is_sorted: bool = False,
) -> "Tally":
    tally = Tally()
    failures: list[BaseException] = []

    def observed(batch: pl.DataFrame) -> pl.DataFrame:
        tally.add(batch)
        observe(batch)
        return batch

    # Starting a stream would be most of a small file's cost. No name may keep a batch of a large one.
    rest, first = map(observed, batches), list[pl.DataFrame]()
    while tally.rows <= parquet.SMALL_ROWS and (more := list(islice(rest, 1))):
        first.append(more.pop())
    if tally.rows <= parquet.SMALL_ROWS:
        parquet.write(pl.concat(first) if first else schema.to_frame(), path)
        return tally

    def source(*_: object) -> Iterator[pl.DataFrame]:
        try:
            while first:
                yield first.pop(0)
            yield from rest
        except BaseException as failure:  # Polars would pass on its text alone.
            failures.append(failure)

    parquet.sink(register_io_source(source, schema=schema), path, is_sorted=is_sorted)
    if failures:
        raise failures[0]
    return tally


class Tally:
    """Totals by currency, kind and status, of entries that pass by in batches."""

    def __init__(self) -> None:
        self._sums: dict[tuple[str, ...], tuple[int, int, int]] = {}
        self.rows = 0
        self._settled: set[str] = set()
        self._has_order_amounts = False

    def add(self, batch: pl.DataFrame) -> None:
        rows = batch.select(_TALLIED)
        if batch["fee_currency"].null_count() < batch.height:
            # A fee in another currency is summed under that currency.
            is_foreign = batch["fee_currency"].is_not_null()
            fees = rows.with_columns(pl.col("count", "amount") * 0, currency=batch["fee_currency"])
            rows = pl.concat([rows.with_columns(pl.when(~is_foreign).then("fee")), fees.filter(is_foreign)])
        sums = rows.group_by(_GROUPS).agg(_SUMS)
        for *group, count, amount, fee in sums.iter_rows():
            before = self._sums.get(tuple(group), (0, 0, 0))
            self._sums[tuple(group)] = (before[0] + count, before[1] + amount, before[2] + fee)
        self.rows += batch.height
        self._has_order_amounts |= batch["order_amount"].null_count() < batch.height
        if batch["settled_currency"].null_count() < batch.height:
            self._settled.update(batch["settled_currency"].drop_nulls().unique())
        if self.rows > MAX_ROWS:
            raise IncompleteError(f"a source may have at most {MAX_ROWS:,} rows a day; split the scope")
        if sum(abs(amount) for _, amount, _ in self._sums.values()) >= 10**18:
            raise IncompleteError("the amounts add up to more than 10^18 minor units")

    def entries(self, path: str) -> Entries:
        return Entries(
            path=path,
            totals=self.totals(),
            settled_currencies=tuple(sorted(self._settled)),
            has_order_amounts=self._has_order_amounts,
        )

    def totals(self) -> tuple[Total, ...]:
        return tuple(
            Total.model_validate(dict(zip(Total.model_fields, group + sums, strict=True)))
            for group, sums in sorted(self._sums.items())
        )
