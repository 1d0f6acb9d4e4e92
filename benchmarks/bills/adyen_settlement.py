"""One Adyen batch of card sales, and its payout."""

from datetime import date
from pathlib import Path

import polars as pl

from recon.demo.traffic import digits, sales, yuan


def write(folder: Path, rows: int) -> Path:
    is_refund, is_payment = pl.col("kind") == "refund", pl.col("kind") == "payment"
    amount, n = pl.col("amount"), pl.col("n")
    fees = {"Markup": amount // 250, "Scheme Fees": amount // 900, "Interchange": amount // 330}
    net = pl.when(is_refund).then(-amount).otherwise(amount - sum(fees.values()))
    cells: dict[str, pl.Expr | str | None] = {
        "Company Account": "AcmeCompany",
        "Merchant Account": "AcmeECOM",
        "Psp Reference": "PSP" + pl.col("payment_id").str.tail(13),
        "Merchant Reference": pl.col("order_id"),
        "Payment Method": "visa",
        "Creation Date": pl.col("occurred_at").dt.to_string("%Y-%m-%d %H:%M:%S"),
        "TimeZone": "CET",
        "Type": pl.when(is_refund).then(pl.lit("Refunded")).otherwise(pl.lit("Settled")),
        "Modification Reference": "MOD" + digits(n, 13),
        "Gross Currency": "EUR",
        "Gross Debit (GC)": pl.when(is_refund).then(yuan(amount)),
        "Gross Credit (GC)": pl.when(is_payment).then(yuan(amount)),
        "Exchange Rate": "1",
        "Net Currency": "EUR",
        "Net Debit (NC)": pl.when(is_refund).then(yuan(-net)),
        "Net Credit (NC)": pl.when(is_payment).then(yuan(net)),
        "Commission (NC)": None,
        **{f"{name} (NC)": pl.when(is_payment).then(yuan(fee)) for name, fee in fees.items()},
        "Payment Method Variant": "visastandardcredit",
        "Modification Merchant Reference": pl.col("refund_id"),
        "Batch Number": "41",
        **dict.fromkeys(f"Reserved{number}" for number in range(4, 11)),
    }
    traffic = sales(date(2026, 12, 1), rows - 1)
    details = traffic.select(
        (cell if isinstance(cell, pl.Expr) else pl.lit(cell, pl.String)).alias(name)
        for name, cell in cells.items()
    )
    payout = {name: cell for name, cell in cells.items() if isinstance(cell, str)} | {
        "Creation Date": "2026-12-02 06:00:00",
        "Type": "MerchantPayout",
        "Modification Reference": "TX1000000041XT batch 41, AcmeECOM",
        "Net Debit (NC)": traffic.select(yuan(net.sum())).collect().item(),
    }
    path = folder / "settlement_detail_report_batch_41.csv"
    pl.concat([details, pl.LazyFrame([payout])], how="diagonal").sink_csv(path)
    return path
