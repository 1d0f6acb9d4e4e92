"""A UnionPay ZM file of any size."""

from datetime import date
from pathlib import Path

import polars as pl

from recon.demo.traffic import digits, sales

MERCHANT = "777290058100109"
WIDTHS = (3, 11, 11, 6, 10, 19, 12, 4, 2, 21, 2, 32, 2, 6, 10, 13, 13, 4, 15, 2, 2)
WIDTHS += (6, 2, 4, 32, 1, 21, 15, 1, 15, 32, 13, 13, 8, 32, 13, 13, 12, 2, 1, 32, 98)


def write(folder: Path, rows: int) -> Path:
    day, is_refund = date(2026, 12, 1), pl.col("kind") == "refund"
    path = folder / f"INN{day:%y%m%d}88ZM_{MERCHANT}"
    amount = pl.when(is_refund).then(-pl.col("amount")).otherwise("amount")
    # By each field's number in the record. The others are blank.
    fields = {
        1: pl.when(is_refund).then(pl.lit("S30")).otherwise(pl.lit("S22")),
        4: digits(pl.col("n") % 1_000_000, 6),
        5: pl.col("occurred_at").dt.to_string("%m%d%H%M%S"),
        6: pl.lit("621626*********0018"),
        7: digits(pl.col("amount"), 12),
        10: pl.col("channel_txn_id").str.tail(21),
        12: pl.coalesce("refund_id", "order_id"),
        16: _signed(-pl.col("fee")),
        17: _signed(amount - pl.col("fee")),
        20: pl.when(is_refund).then(pl.lit("04")).otherwise(pl.lit("01")),
        27: pl.when(is_refund).then(pl.col("payment_id").str.tail(21)),
        28: pl.lit(MERCHANT),
        41: pl.when(is_refund).then("order_id"),
    }
    padded = (fields.get(n, pl.lit("")).fill_null("").str.pad_end(width) for n, width in enumerate(WIDTHS, 1))
    folder.mkdir(parents=True, exist_ok=True)
    sales(day, rows).select(pl.concat_str(padded, separator=" ")).sink_csv(
        path, include_header=False, quote_style="never", line_terminator="\r\n"
    )
    return path


def _signed(fen: pl.Expr) -> pl.Expr:
    return pl.when(fen < 0).then(pl.lit("D")).otherwise(pl.lit("C")) + digits(fen.abs(), 12)
