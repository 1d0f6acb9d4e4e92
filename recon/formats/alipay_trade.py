"""Alipay's trade bill (业务明细), in the layouts of 25 and of 27 columns."""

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

TYPES: dict[str, Kind] = {"交易": "payment", "退款": "refund"}


def covers(path: Path, _expected: Expected) -> None:
    alipay_bill.is_summary(LAYOUT, path)


def read_parts(parts: Sequence[Part], expected: Expected) -> Iterator[tuple[Part, pl.DataFrame]]:
    return alipay_bill.read(LAYOUT, parts, expected)


def _convert(cells: Cells, names: dict[str, str]) -> Batch:
    amount, received, discount, charged = (
        cells.money(names[field], YUAN) for field in ("amount", "received", "discount", "charged")
    )
    kind = directions.kinds(cells, names["type"], TYPES, amount)
    is_refund, is_unknown = kind == "refund", kind == "unknown"
    trade, order = cells.ids(names["trade_id"]), cells.ids(names["order_id"])
    # Where the merchant sent no request number, Alipay puts one of the order's own.
    request = cells.ids(names["request_id"], is_refund)
    refund_id = pl.when(request.ne_missing(trade), request.ne_missing(order)).then(request)
    rows = entries(
        line=cells.lines,
        kind=kind,
        status=pl.lit("succeeded", STATUS),
        order_id=order,
        refund_id=refund_id,
        # A request number is unique only within its trade.
        channel_txn_id=pl.when(~is_unknown).then(pl.coalesce(pl.lit(trade) + ":" + refund_id, trade)),
        alias_id=pl.when(kind != "payment").then(trade),
        amount=amount,
        settled_amount=received,
        fee=-charged,
    )
    is_outgoing = is_refund | (amount < 0)
    figures = {
        "交易笔数": ~is_outgoing,
        "交易商家实收": received * ~is_outgoing,
        "交易商家优惠": discount * ~is_outgoing,
        "退款笔数": is_outgoing,
        "商家实收退款": received * is_outgoing,
        "商家优惠退款": discount * is_outgoing,
        "订单金额": amount,
        "商家实收": received,
        "服务费": charged,
    }
    return Batch(rows, pl.DataFrame(figures), is_doubtful=is_unknown)


LAYOUT = Layout(
    title="业务",
    columns={
        "trade_id": ("支付宝交易号",),
        "order_id": ("商户订单号",),
        "type": ("业务类型",),
        "time": ("完成时间",),
        "amount": ("订单金额（元）",),
        "received": ("商家实收（元）",),
        "discount": ("商家优惠（元）",),
        "request_id": ("退款批次号/请求号", "退款批次号"),
        "charged": ("服务费（元）",),
    },
    footer={
        "交易合计": ("交易笔数", "交易商家实收", "交易商家优惠"),
        "退款合计": ("退款笔数", "商家实收退款", "商家优惠退款"),
    },
    summary={
        "交易笔数": ("交易订单总笔数", "交易订单总数"),
        "退款笔数": ("退款订单总笔数", "退款订单总数"),
        "订单金额": ("订单金额（元）", "订单金额"),
        "商家实收": ("商家实收（元）", "商家实收"),
        "服务费": ("服务费（元）",),
    },
    unsigned="服务费",
    method="交易方式",
    convert=_convert,
)
