"""A WeChat fund-flow bill of any size."""

from datetime import date
from pathlib import Path

import polars as pl

from recon.demo.traffic import sales, yuan


def write(folder: Path, rows: int) -> Path:
    path, day = folder / "wechat_fundflow.csv", sales(date(2026, 12, 1), rows)
    is_refund = pl.col("kind") == "refund"
    # A refund is booked less the fee that comes back, which is negative.
    income, outgo = pl.col("amount") * ~is_refund, (pl.col("amount") + pl.col("fee")) * is_refund

    def either(payment: str, refund: str) -> pl.Expr:
        return pl.when(is_refund).then(pl.lit(refund)).otherwise(pl.lit(payment))

    cells = {
        "记账时间": pl.col("occurred_at").dt.to_string("%Y-%m-%d %H:%M:%S"),
        "微信支付业务单号": pl.col("channel_txn_id"),
        "资金流水单号": pl.col("payment_id"),
        "业务名称": either("交易", "退款"),
        "业务类型": either("交易", "退款"),
        "收支类型": either("收入", "支出"),
        "收支金额(元)": yuan(income + outgo),
        "账户结余(元)": yuan((income - outgo).cum_sum()),
        "资金变更提交申请人": either("system", "1900000109API"),
        "备注": pl.format(
            "{}总金额{}元;含手续费{}元",
            either("结算", "退款"),
            yuan(pl.col("amount")),
            yuan(pl.col("fee").abs()),
        ),
        "业务凭证号": pl.coalesce("refund_id", "order_id"),
    }
    folder.mkdir(parents=True, exist_ok=True)
    day.select(**{name: "`" + cell for name, cell in cells.items()}).sink_csv(
        path, include_bom=True, line_terminator="\r\n", quote_style="never"
    )
    summary = {
        "资金流水总笔数": pl.len(),
        "收入笔数": (~is_refund).sum(),
        "收入金额": yuan(income.sum()),
        "支出笔数": is_refund.sum(),
        "支出金额": yuan(outgo.sum()),
    }
    with path.open("a", encoding="utf-8", newline="\r\n") as bill:
        print(*summary, sep=",", file=bill)
        print(*(f"`{total}" for total in day.select(**summary).collect().row(0)), sep=",", file=bill)
    return path
