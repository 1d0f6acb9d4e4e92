"""The least that finds the differences: one query, with nothing proved or kept. Usage: BILL LOCAL."""

import sys

import duckdb

db = duckdb.connect()
db.execute("set enable_progress_bar = false")
found = db.execute(
    """
    with cells as (
        select *, "交易状态" = '`SUCCESS' as is_payment
        from read_csv(?, header = true, delim = ',', quote = '', all_varchar = true, ignore_errors = true)
    ),
    billed as (
        select
            (case when is_payment then "微信订单号" else "微信退款单号" end)[2:] as id,
            "商户订单号"[2:] as order_id,
            (case when is_payment then "订单金额" else "申请退款金额" end)[2:]::decimal(18, 2) as amount,
            "手续费"[2:]::decimal(18, 2) as fee,
            "交易时间"[2:]::timestamp as time
        from cells
    ),
    recorded as (
        select
            channel_txn_id as id, order_id, amount::decimal(18, 2) as amount, fee::decimal(18, 2) as fee,
            occurred_at::timestamp as time
        from read_csv(?, all_varchar = true)
    )
    from billed b full join recorded r using (id)
    where b.amount is distinct from r.amount or b.fee <> r.fee or b.order_id <> r.order_id or b.time <> r.time
    """,
    sys.argv[1:3],
)
print(len(found.fetchall()))
