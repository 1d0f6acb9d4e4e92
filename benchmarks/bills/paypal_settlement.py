"""A PayPal settlement report of any size."""

from datetime import date
from pathlib import Path

import polars as pl

from recon.demo.traffic import sales

ACCOUNT = "DEMO7MERCHANT"


def write(folder: Path, rows: int) -> Path:
    path, is_refund = folder / "STL-20261201.01.009.CSV", pl.col("kind") == "refund"
    traffic = sales(date(2026, 12, 1), rows)
    cells = _cells(is_refund)
    sums = traffic.select(
        gross_credits=pl.col("amount").filter(~is_refund).sum(),
        gross_debits=pl.col("amount").filter(is_refund).sum(),
        fee_credits=-pl.col("fee").filter(is_refund).sum(),
        fee_debits=pl.col("fee").filter(~is_refund).sum(),
    )
    footer = ",".join(['"USD"', *map(str, sums.collect().row(0)), *['"CR",0'] * 6, str(rows)])
    folder.mkdir(parents=True, exist_ok=True)
    with path.open("w", encoding="utf-8") as file:
        print(f'"RH",2026/12/02 02:00:00 -0800,"A","{ACCOUNT}",009,\n"FH",01', file=file)
        print(f'"SH",2026/12/01 00:00:00 -0800,2026/12/01 23:59:59 -0800,"{ACCOUNT}",""', file=file)
        print(",".join(f'"{name}"' for name in cells), file=file, flush=True)
        traffic.select(**cells).sink_csv(file.buffer, include_header=False, quote_style="never")
        print(f'"SF",{footer}\n"SC",{rows}\n"RF",{footer}\n"RC",{rows}\n"FF",{rows}', file=file)
    return path


def _cells(is_refund: pl.Expr) -> dict[str, pl.Expr]:
    def quoted(text: pl.Expr | str) -> pl.Expr:
        return pl.lit('"') + text + pl.lit('"')

    def either(payment: str, refund: str) -> pl.Expr:
        return quoted(pl.when(is_refund).then(pl.lit(refund)).otherwise(pl.lit(payment)))

    time = pl.col("occurred_at").dt.to_string("%Y/%m/%d %H:%M:%S -0800")
    return {
        "CH": quoted("SB"),
        "Transaction ID": quoted(pl.col("channel_txn_id").str.tail(17)),
        "Invoice ID": quoted(pl.col("order_id")),
        "PayPal Reference ID": quoted(pl.when(is_refund).then(pl.col("payment_id").str.tail(17))),
        "PayPal Reference ID Type": either("", "TXN"),
        "Transaction Event Code": either("T0006", "T1107"),
        "Transaction Initiation Date": time,
        "Transaction Completion Date": time,
        "Transaction Debit or Credit": either("CR", "DR"),
        "Gross Transaction Amount": pl.col("amount"),
        "Gross Transaction Currency": quoted("USD"),
        "Fee Debit or Credit": either("DR", "CR"),
        "Fee Amount": pl.col("fee").abs(),
        "Fee Currency": quoted("USD"),
        "Custom Field": quoted(pl.col("id")),
        "Consumer ID": quoted("DEMO7CONSUMER"),
        **dict.fromkeys(("Payment Tracking ID", "Store ID", "Bank Reference ID"), quoted("")),
        **dict.fromkeys(("Credit Transactional Fee", "Credit Promotional Fee", "Credit Term"), pl.lit(None)),
    }
