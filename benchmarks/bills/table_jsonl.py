"""A merchant's export as JSON Lines, with its money as numbers."""

from pathlib import Path

import polars as pl

from benchmarks.bills import table_csv


def write(folder: Path, rows: int) -> Path:
    path = folder / "table.jsonl"
    export = pl.scan_csv(table_csv.write(folder, rows), infer_schema=False)
    export.cast({"amount": pl.Float64, "fee": pl.Float64}).sink_ndjson(path)
    return path
