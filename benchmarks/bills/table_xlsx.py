"""A merchant's export as a workbook, with its money as numbers and its times as dates."""

from pathlib import Path

import polars as pl
from xlsxwriter import Workbook

from benchmarks.bills import table_csv


def write(folder: Path, rows: int) -> Path:
    path = folder / "table.xlsx"
    types = {"amount": pl.Float64, "fee": pl.Float64, "occurred_at": pl.Datetime}
    export = pl.read_csv(table_csv.write(folder, rows), infer_schema=False, schema_overrides=types)
    with Workbook(path, {"constant_memory": True, "default_date_format": "yyyy-mm-dd hh:mm:ss"}) as book:
        sheet = book.add_worksheet()
        sheet.write_row(0, 0, export.columns)
        for number, row in enumerate(export.iter_rows(), 1):
            sheet.write_row(number, 0, row)
    return path
