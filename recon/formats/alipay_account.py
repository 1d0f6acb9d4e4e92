"""Alipay's account bill (账务明细): every change to the account's balance."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import polars as pl

from recon.formats.contract import Expected, Part
from recon.formats.families import alipay_bill
from recon.formats.families.alipay_bill import YUAN, Batch, Layout
from recon.formats.readers import directions
from recon.formats.readers.cells import Cells
from recon.model.entry import STATUS, entries
from recon.model.kinds import Kind

TYPES: dict[str, Kind] = {
    "在线支付": "payment",
    "交易付款": "payment",
    "交易退款": "refund",
    "退款": "refund",
    "收费": "fee",
    "服务费": "fee",
    "退费": "fee",
    "提现": "payout",
    "充值": "adjustment",
    "转账": "transfer",
    "交易分账": "transfer",
}


def covers(path: Path, _expected: Expected) -> None:
    alipay_bill.is_summary(LAYOUT, path)


def read_parts(parts: Sequence[Part], expected: Expected) -> Iterator[tuple[Part, pl.DataFrame]]:
    own_id = pl.when(pl.col("kind") == "payout").then(pl.coalesce("alias_id", "channel_txn_id"))
    for part, rows in alipay_bill.read(LAYOUT, parts, expected):
        yield part, rows.with_columns(ref_id=own_id) if "ref_id" in expected.wants else rows


def _convert(cells: Cells, names: dict[str, str]) -> Batch:
    income, outgo = (cells.money(names[field], YUAN, optional=True) for field in ("income", "outgo"))
    cells.refuse(income.is_null() & outgo.is_null(), names["income"], f"and so is {names['outgo']}")
    income, outgo = income.fill_null(0), -outgo.fill_null(0).abs()
    amount = income + outgo
    rows = entries(
        line=cells.lines,
        kind=directions.kinds(cells, names["type"], TYPES, amount),
        status=pl.lit("succeeded", STATUS),
        order_id=cells.ids(names["order_id"]),
        # A trade can be booked in several rows, so its number is only the second id.
        channel_txn_id=cells.ids(names["booking_id"]),
        alias_id=cells.ids(names["trade_id"]),
        amount=amount,
        settled_amount=amount,
    )
    is_zero = (income == 0) & (outgo == 0)
    figures = {
        "收入笔数": (income != 0) | is_zero,
        "收入金额": income,
        "支出笔数": (outgo != 0) | is_zero,
        "支出金额": outgo,
    }
    return Batch(rows, pl.DataFrame(figures), is_doubtful=is_zero)


LAYOUT = Layout(
    title="账务",
    columns={
        "booking_id": ("账务流水号",),
        "trade_id": ("业务流水号",),
        "order_id": ("商户订单号",),
        "time": ("发生时间",),
        "income": ("收入金额（+元）",),
        "outgo": ("支出金额（-元）",),
        "type": ("业务类型",),
    },
    footer={"支出合计": ("支出笔数", "支出金额"), "收入合计": ("收入笔数", "收入金额")},
    summary={
        "收入笔数": ("收入笔数",),
        "收入金额": ("收入金额（+元）",),
        "支出笔数": ("支出笔数",),
        "支出金额": ("支出金额（-元）",),
    },
    unsigned="支出金额",
    method="交易渠道",
    convert=_convert,
)
