"""A Stripe itemized report of any size."""

from datetime import date
from pathlib import Path

import polars as pl

from recon.demo.stripe import write_report
from recon.demo.traffic import sales


def write(folder: Path, rows: int) -> Path:
    path = folder / "stripe_report.csv"
    write_report(stripe_sales(rows), path)
    return path


def stripe_sales(rows: int) -> pl.LazyFrame:
    prefix = pl.when(pl.col("kind") == "refund").then(pl.lit("re_")).otherwise(pl.lit("ch_"))
    return sales(date(2026, 12, 1), rows).with_columns(
        channel_txn_id=prefix + pl.col("channel_txn_id").str.tail(24),
        payment_id="pi_" + pl.col("payment_id").str.tail(24),
    )
