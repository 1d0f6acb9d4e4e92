"""Stripe balance transactions with their sources expanded, one a line, in any number."""

from pathlib import Path

import polars as pl

from benchmarks.bills.stripe_report import stripe_sales
from recon.demo.traffic import digits


def write(folder: Path, rows: int) -> Path:
    path, is_refund = folder / "stripe_balance.jsonl", pl.col("kind") == "refund"
    gross = pl.when(is_refund).then(-pl.col("amount")).otherwise("amount")
    category = pl.when(is_refund).then(pl.lit("refund")).otherwise(pl.lit("charge"))
    folder.mkdir(parents=True, exist_ok=True)
    stripe_sales(rows).select(
        id="txn_" + digits(pl.col("n"), 24),
        object=pl.lit("balance_transaction"),
        amount=gross,
        created=pl.col("occurred_at").dt.epoch("s"),
        currency=pl.lit("usd"),
        fee="fee",
        net=gross - pl.col("fee"),
        reporting_category=category,
        source=pl.struct(
            id="channel_txn_id",
            object=category,
            amount="amount",
            currency=pl.lit("usd"),
            metadata=pl.struct("order_id", "refund_id"),
            payment_intent="payment_id",
        ),
    ).sink_ndjson(path)
    return path
