"""The lake's Parquet files, for Polars."""

from pathlib import Path

import polars as pl

from recon.store.lake import Lake


def scan(lake: Lake, *paths: str) -> pl.LazyFrame:
    return pl.scan_parquet([lake / path for path in paths], glob=False, hive_partitioning=False)


def sink(rows: pl.LazyFrame, path: Path) -> None:
    # Rows are found by their number, so statistics would be work for nothing.
    rows.sink_parquet(path, compression="lz4", statistics=False, data_page_size=1 << 16)
