"""An Alipay account bill of any size, zipped with its summary."""

from datetime import date
from pathlib import Path

import polars as pl

from recon.demo.alipay import Table, as_columns, write_zip
from recon.demo.traffic import digits, sales, scatter, yuan


def write(folder: Path, rows: int) -> Path:
    path, day = folder / "alipay_account.csv.zip", date(2026, 12, 1)
    is_refund = pl.col("kind") == "refund"
    income, outgo = pl.col("amount") * ~is_refund, -pl.col("amount") * is_refund
    cells = {
        "账务流水号": pl.format("3{}\t", digits(pl.col("n"), 14)),
        "业务流水号": pl.col("payment_id") + "\t",
        "商户订单号": pl.col("order_id") + "\t",
        "商品名称": "咖啡豆 大袋\t",
        "发生时间": pl.col("occurred_at").dt.to_string("%Y-%m-%d %H:%M:%S"),
        "对方账号": pl.format("**(138****{})\t", digits(scatter(4) % 10_000, 4)),
        "收入金额（+元）": yuan(income),
        "支出金额（-元）": yuan(outgo),
        "账户余额（元）": yuan((income + outgo).cum_sum()),
        "交易渠道": "支付宝",
        "业务类型": pl.when(is_refund).then(pl.lit("交易退款")).otherwise(pl.lit("在线支付")),
        "备注": "",
    }
    totals = {
        "类型": pl.lit("合计"),
        "收入笔数": (~is_refund).sum(),
        "收入金额（+元）": yuan(income.sum()),
        "支出笔数": is_refund.sum(),
        "支出金额（-元）": yuan(outgo.sum()),
        "总金额（元）": yuan((income + outgo).sum()),
    }
    summary = sales(day, rows).select(**totals).collect()
    _, incomes, received, outgoes, spent, _ = summary.row(0)
    footer = (f"#支出合计：{outgoes}笔，共{spent}元", f"#收入合计：{incomes}笔，共{received}元")
    write_zip(path, day, "账务", Table(as_columns(sales(day, rows), cells), footer), Table(summary.lazy()))
    return path
