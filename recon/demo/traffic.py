"""Made-up sales, and the two files that a channel and a merchant would write about them."""

from datetime import date, datetime, time
from pathlib import Path

import polars as pl

ACCOUNT = "1900000109"
_TIME = "%Y-%m-%d %H:%M:%S"
_IS_REFUND = pl.col("kind") == "refund"


def sales(day: date, rows: int, refund_percent: int = 5) -> pl.LazyFrame:
    """A day's payments and refunds, numbered `n`. The same arguments give the same rows."""
    n = pl.col("n")
    stamp = f"{day:%Y%m%d}"
    is_refund = (scatter(1) % 100 < refund_percent) & (n > 0)
    # A refund belongs to the order of the row before it, so orders have several rows.
    order = pl.when(is_refund).then(n - 1).otherwise(n)
    amount = pl.when(is_refund).then(scatter(2) % 900 + 100).otherwise(scatter(2) % 49_000 + 1000)
    payment_id = pl.format(f"4200{{}}{stamp}{{}}", digits(order % 997, 6), digits(order, 10))
    return pl.select(n=pl.int_range(rows), eager=False).select(
        n,
        id=pl.format(f"P{stamp}{{}}", digits(n, 9)),
        kind=pl.when(is_refund).then(pl.lit("refund")).otherwise(pl.lit("payment")),
        order_id=pl.format(f"SO{stamp}{{}}", digits(order, 10)),
        refund_id=pl.when(is_refund).then(pl.format(f"RF{stamp}{{}}", digits(n, 10))),
        channel_txn_id=pl.when(is_refund)
        .then(pl.format(f"5030{{}}{stamp}{{}}", digits(n % 991, 7), digits(n, 10)))
        .otherwise(payment_id),
        payment_id=payment_id,
        status=pl.lit("succeeded"),
        amount=amount,
        fee=(amount * 6 + 500) // 1000 * pl.when(is_refund).then(-1).otherwise(1),
        occurred_at=pl.lit(datetime.combine(day, time())) + pl.duration(seconds=scatter(3) % 86_400),
    )


def scatter(salt: int) -> pl.Expr:
    """A number that looks random, from `n`. Library hashes would change between versions."""
    prime = 2_147_483_647
    mixed = (pl.col("n") * 1_103_515_245 + salt * 987_654_321) % prime
    return (mixed * mixed + salt) % prime


def write_wechat_bill(rows: pl.LazyFrame, path: Path, account: str = ACCOUNT) -> None:
    """The 27-column trade bill, with its summary."""
    paid = pl.when(_IS_REFUND).then(0).otherwise("amount")
    refunded = pl.when(_IS_REFUND).then("amount").otherwise(0)
    cells: dict[str, pl.Expr | str] = {
        "交易时间": pl.col("occurred_at").dt.to_string(_TIME),
        "公众账号ID": "wx8888888888888888",
        "商户号": account,
        "特约商户号": "0",
        "设备号": "",
        "微信订单号": pl.col("payment_id"),
        "商户订单号": pl.col("order_id"),
        "用户标识": pl.format("oDemoUser_{}", digits(scatter(4), 18)),
        "交易类型": "JSAPI",
        "交易状态": _on_refunds(pl.lit("REFUND"), "SUCCESS"),
        "付款银行": "CMB_CREDIT",
        "货币种类": "CNY",
        "应结订单金额": yuan(paid),
        "代金券金额": "0.00",
        "微信退款单号": _on_refunds(pl.col("channel_txn_id"), "0"),
        "商户退款单号": _on_refunds(pl.col("refund_id"), "0"),
        "退款金额": yuan(refunded),
        "充值券退款金额": "0.00",
        "退款类型": _on_refunds(pl.lit("ORIGINAL"), ""),
        "退款状态": _on_refunds(pl.lit("SUCCESS"), ""),
        "商品名称": "咖啡豆\\ 大袋",
        "商户数据包": "",
        "手续费": yuan(pl.col("fee")) + "000",
        "费率": "0.60%",
        "订单金额": yuan(paid),
        "申请退款金额": yuan(refunded),
        "费率备注": "",
    }
    marked = [(pl.lit("`") + cell).alias(name) for name, cell in cells.items()]
    path.parent.mkdir(parents=True, exist_ok=True)
    rows.with_columns(marked).select(*cells).sink_csv(
        path, include_bom=True, line_terminator="\r\n", quote_style="never"
    )
    count, paid_sum, refunded_sum, fee_sum = (
        rows.select(
            pl.len(),
            paid=yuan(paid.sum()),
            refunded=yuan(refunded.sum()),
            fee=yuan(pl.col("fee").sum()),
        )
        .collect()
        .row(0)
    )
    summary = {
        "总交易单数": count,
        "应结订单总金额": paid_sum,
        "退款总金额": refunded_sum,
        "充值券退款总金额": "0.00",
        "手续费总金额": fee_sum,
        "订单总金额": paid_sum,
        "申请退款总金额": refunded_sum,
    }
    with path.open("a", encoding="utf-8", newline="\r\n") as bill:
        print(",".join(summary), file=bill)
        print(",".join(f"`{total}" for total in summary.values()), file=bill)


def write_local_export(rows: pl.LazyFrame, path: Path, currency: str = "CNY") -> None:
    """The merchant's records in the default `table` columns."""
    path.parent.mkdir(parents=True, exist_ok=True)
    rows.select(
        "id",
        "kind",
        "order_id",
        "refund_id",
        "channel_txn_id",
        "status",
        amount=yuan(pl.col("amount")),
        fee=yuan(pl.col("fee")),
        currency=pl.lit(currency),
        occurred_at=pl.col("occurred_at").dt.to_string(_TIME),
        **({"order_amount": yuan(pl.col("order_amount"))} if "order_amount" in rows.collect_schema() else {}),
    ).sink_csv(path)


def _on_refunds(value: pl.Expr, otherwise: str) -> pl.Expr:
    return pl.when(_IS_REFUND).then(value).otherwise(pl.lit(otherwise))


def digits(number: pl.Expr, width: int) -> pl.Expr:
    return number.cast(pl.String).str.zfill(width)


def yuan(fen: pl.Expr) -> pl.Expr:
    return (fen.cast(pl.Decimal(20, 2)) / 100).cast(pl.Decimal(20, 2)).cast(pl.String)
