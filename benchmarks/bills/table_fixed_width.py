"""A merchant's export in columns of fixed width."""

from pathlib import Path

import polars as pl

from benchmarks.bills import table_csv
from recon.model.dialect import Dialect

DIALECT = Dialect(
    fixed_width={
        "id": (1, 20),
        "kind": (21, 28),
        "order_id": (29, 50),
        "refund_id": (51, 72),
        "channel_txn_id": (73, 104),
        "status": (105, 114),
        "amount": (115, 126),
        "fee": (127, 136),
        "currency": (137, 140),
        "occurred_at": (141, 159),
    }
)


def write(folder: Path, rows: int) -> Path:
    path = folder / "table_fixed_width.txt"
    padded = [
        pl.col(name).fill_null("").str.pad_end(last - first + 1)
        for name, (first, last) in DIALECT.fixed_width.items()
    ]
    export = pl.scan_csv(table_csv.write(folder, rows), infer_schema=False)
    export.select(pl.concat_str(padded)).sink_csv(path, include_header=False, quote_style="never")
    return path
