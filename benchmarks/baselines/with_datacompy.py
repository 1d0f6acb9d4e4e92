"""datacompy on Polars, its fastest back end. It needs Polars 1. Usage: BILL LOCAL."""

import sys

import datacompy
import polars as pl


def typed(rows: pl.LazyFrame) -> pl.DataFrame:
    return rows.with_columns(
        pl.col("amount", "fee").cast(pl.Float64).mul(100).round().cast(pl.Int64),
        pl.col("occurred_at").str.to_datetime("%Y-%m-%d %H:%M:%S"),
    ).collect()


bill_path, local_path = sys.argv[1:3]
is_payment = pl.col("交易状态") == "`SUCCESS"
fields = {
    "channel_txn_id": pl.when(is_payment).then("微信订单号").otherwise("微信退款单号"),
    "order_id": pl.col("商户订单号"),
    "amount": pl.when(is_payment).then("订单金额").otherwise("申请退款金额"),
    "fee": pl.col("手续费"),
    "occurred_at": pl.col("交易时间"),
}
details = pl.scan_csv(bill_path, infer_schema=False, quote_char=None).drop_nulls("订单金额")
billed = details.select(**{name: cell.str.slice(1) for name, cell in fields.items()})
recorded = pl.scan_csv(local_path, infer_schema=False).select(*fields)
compared = datacompy.PolarsCompare(typed(billed), typed(recorded), join_columns="channel_txn_id")
print(sum(map(len, (compared.df1_unq_rows, compared.df2_unq_rows, compared.all_mismatch()))))
