"""Items of PayPal's Transaction Search, one a line, in any number."""

from datetime import date
from pathlib import Path

import polars as pl

from recon.demo.traffic import sales, yuan


def write(folder: Path, rows: int) -> Path:
    path, is_refund = folder / "paypal_search.jsonl", pl.col("kind") == "refund"
    time = pl.col("occurred_at").dt.to_string("%Y-%m-%dT%H:%M:%S+0000")
    folder.mkdir(parents=True, exist_ok=True)
    sales(date(2026, 12, 1), rows).select(
        transaction_info=pl.struct(
            transaction_id=pl.col("channel_txn_id").str.tail(17),
            transaction_event_code=pl.when(is_refund).then(pl.lit("T1107")).otherwise(pl.lit("T0006")),
            transaction_initiation_date=time,
            transaction_updated_date=time,
            transaction_amount=_dollars(pl.when(is_refund).then(-pl.col("amount")).otherwise("amount")),
            fee_amount=_dollars(-pl.col("fee")),
            transaction_status=pl.lit("S"),
            invoice_id="order_id",
        )
    ).sink_ndjson(path)
    return path


def _dollars(cents: pl.Expr) -> pl.Expr:
    return pl.struct(currency_code=pl.lit("USD"), value=yuan(cents))
