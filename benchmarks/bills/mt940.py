"""One MT940 statement of SEPA transfers."""

from datetime import date
from pathlib import Path

import polars as pl

from recon.demo.traffic import digits, sales, yuan

_ENTRY = (
    ":61:2612011201{}{}NTRFNONREF//B{}\n"
    ":86:166?00GUTSCHRIFT?20EREF+{}?21SVWZ+Coffee bean\n"
    "s, large bag?30BANKDEFFXXX?31DE00123456780000000002"
)


def write(folder: Path, rows: int) -> Path:
    traffic, amount = sales(date(2026, 12, 1), rows), pl.col("amount")
    is_debit = pl.col("kind") == "refund"
    closing = traffic.select(_euros(pl.when(is_debit).then(-amount).otherwise(amount).sum())).collect().item()
    mark = pl.when(is_debit).then(pl.lit("D")).otherwise(pl.lit("C"))
    lines = [
        pl.LazyFrame({"text": [":20:START", ":25:12345678/0000000001", ":28C:41/1", ":60F:C261130EUR0,"]}),
        traffic.select(
            text=pl.format(_ENTRY, mark, _euros(amount), digits(pl.col("n") + 10**9, 15), "order_id")
        ),
        pl.LazyFrame({"text": [f":62F:C261201EUR{closing}"]}),
    ]
    path = folder / "mt940.sta"
    pl.concat(lines).sink_csv(path, include_header=False, quote_style="never")
    return path


def _euros(cents: pl.Expr) -> pl.Expr:
    return yuan(cents).str.replace(".", ",", literal=True)
