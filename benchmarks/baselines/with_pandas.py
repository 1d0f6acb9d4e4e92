"""An outer merge in pandas, as most teams begin. Usage: BILL LOCAL."""

import sys

import pandas as pd

bill_path, local_path = sys.argv[1:3]
needed = ["微信订单号", "微信退款单号", "商户订单号", "交易状态", "订单金额", "申请退款金额", "手续费"]
cells = pd.read_csv(bill_path, dtype=str, usecols=needed).dropna(subset="订单金额")
is_payment = cells["交易状态"] == "`SUCCESS"
billed = pd.DataFrame(
    {
        "channel_txn_id": cells["微信订单号"].where(is_payment, cells["微信退款单号"]).str[1:],
        "order_id": cells["商户订单号"].str[1:],
        "amount": cells["订单金额"].where(is_payment, cells["申请退款金额"]).str[1:],
        "fee": cells["手续费"].str[1:],
    }
)
recorded = pd.read_csv(local_path, dtype=str)
for side in (billed, recorded):
    side[["amount", "fee"]] = side[["amount", "fee"]].astype(float).mul(100).round()
merged = billed.merge(recorded, how="outer", on="channel_txn_id", suffixes=("", "_local"))
differs = pd.concat(
    [merged[name] != merged[f"{name}_local"] for name in ("order_id", "amount", "fee")], axis=1
)
print(differs.any(axis=1).sum())
