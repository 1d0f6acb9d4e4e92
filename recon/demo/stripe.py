"""Made-up sales as Stripe would report them."""

from pathlib import Path

import polars as pl

from recon.demo.traffic import digits, scatter, yuan


def write_report(rows: pl.LazyFrame, path: Path) -> None:
    """An itemized report in USD, of rows shaped like `traffic.sales`. Times are in the scope's zone."""
    is_refund = pl.col("kind") == "refund"
    gross = pl.when(is_refund).then(-pl.col("amount")).otherwise("amount")
    created = pl.col("occurred_at")
    columns = {
        "balance_transaction_id": pl.format(
            "txn_{}{}{}",
            created.dt.to_string("%y%m%d"),
            digits(pl.col("n"), 9),
            digits(scatter(5) % 10**9, 9),
        ),
        "created": created.dt.to_string("%Y-%m-%d %H:%M:%S"),
        "available_on": (created + pl.duration(days=2)).dt.to_string("%Y-%m-%d 00:00:00"),
        "currency": pl.lit("usd"),
        "gross": yuan(gross),
        "fee": yuan(pl.col("fee")),
        "net": yuan(gross - pl.col("fee")),
        "reporting_category": pl.when(is_refund).then(pl.lit("refund")).otherwise(pl.lit("charge")),
        "source_id": pl.col("channel_txn_id"),
        "description": pl.lit("Coffee beans, large bag"),
        "customer_facing_amount": yuan(gross),
        "customer_facing_currency": pl.lit("usd"),
        "payment_intent_id": pl.col("payment_id"),
        "payment_metadata[order_id]": pl.col("order_id"),
        "refund_metadata[refund_id]": pl.col("refund_id"),
    }
    path.parent.mkdir(parents=True, exist_ok=True)
    rows.select(**columns).sink_csv(path)
