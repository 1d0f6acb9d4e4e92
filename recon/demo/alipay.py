"""The zip that Alipay would write about made-up sales."""

import zipfile
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import date, timedelta
from io import TextIOWrapper
from pathlib import Path

import polars as pl

from recon.demo.traffic import digits, scatter, yuan
from recon.formats.families.alipay_frame import midnight

ACCOUNT = "2088000000000109"
_IS_REFUND = pl.col("kind") == "refund"


@dataclass(frozen=True)
class Table:
    rows: pl.LazyFrame
    footer: Sequence[str] = ()


def write_bill(rows: pl.LazyFrame, path: Path, day: date) -> None:
    """The 25-column trade bill and its summary. A row's `payment_id` is its trade number."""
    amount = pl.when(_IS_REFUND).then(-pl.col("amount")).otherwise("amount")
    totals = (
        rows.select(
            payments=(~_IS_REFUND).sum(),
            refunds=_IS_REFUND.sum(),
            paid=yuan(amount.filter(~_IS_REFUND).sum()),
            refunded=yuan(amount.filter(_IS_REFUND).sum()),
            gross=yuan(amount.sum()),
            charged=yuan(-pl.col("fee").sum()),
            net=yuan((amount - pl.col("fee")).sum()),
        )
        .collect()
        .row(0, named=True)
    )
    footer = (
        "#交易合计：{payments}笔，商家实收共{paid}元，商家优惠共0.00元".format_map(totals),
        "#退款合计：{refunds}笔，商家实收退款共{refunded}元，商家优惠退款共0.00元".format_map(totals),
    )
    summary = {
        "门店编号": ["其他", "合计"],
        "门店名称": "",
        "交易订单总笔数": totals["payments"],
        "退款订单总笔数": totals["refunds"],
        **dict.fromkeys(("订单金额（元）", "商家实收（元）"), totals["gross"]),
        **dict.fromkeys(("支付宝优惠（元）", "商家优惠（元）", "卡消费金额（元）"), "0.00"),
        "服务费（元）": totals["charged"],
        "分润（元）": "0.00",
        "实收净额（元）": totals["net"],
    }
    write_zip(
        path, day, "业务", Table(as_columns(rows, _cells(amount)), footer), Table(pl.LazyFrame(summary))
    )


def write_zip(path: Path, day: date, title: str, details: Table, summary: Table) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    account, morrow = f"{ACCOUNT}0156", day + timedelta(days=1)
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, subject, table in (("明细", "明细", details), ("明细(汇总)", "汇总", summary)):
            member = _GbkMember(f"{account}_{day:%Y%m%d}_{title}{name}.csv", morrow.timetuple()[:6])
            member.compress_type = archive.compression
            with TextIOWrapper(archive.open(member, "w", force_zip64=True), "gbk", newline="\r\n") as file:
                print(f"#支付宝{title}{subject}查询", f"#账号：[{account}]", sep="\n", file=file)
                print(f"#起始日期：[{midnight(day)}]   终止日期：[{midnight(morrow)}]", file=file)
                print(f"#{title + subject + '列表':-^86}", file=file)
                print(*table.rows.collect_schema(), sep=",", file=file)
                for batch in table.rows.collect_batches():
                    file.write(batch.write_csv(include_header=False, quote_style="never"))
                print(f"#{title + subject + '列表结束':-^86}", *table.footer, sep="\n", file=file)
                print(f"#导出时间：[{morrow:%Y年%m月%d日} 05:30:00]", file=file)


def as_columns(rows: pl.LazyFrame, cells: Mapping[str, pl.Expr | str]) -> pl.LazyFrame:
    return rows.with_columns((pl.lit("") + cell).alias(name) for name, cell in cells.items()).select(*cells)


def _cells(amount: pl.Expr) -> dict[str, pl.Expr | str]:
    time = pl.col("occurred_at").dt.to_string("%Y-%m-%d %H:%M:%S")
    return {
        "支付宝交易号": pl.col("payment_id") + "\t",
        "商户订单号": pl.col("order_id") + "\t",
        "业务类型": pl.when(_IS_REFUND).then(pl.lit("退款\t")).otherwise(pl.lit("交易\t")),
        "商品名称": "咖啡豆 大袋",
        "创建时间": time,
        "完成时间": time,
        **dict.fromkeys(("门店编号", "门店名称", "操作员", "终端号"), "\t"),
        "对方账户": pl.format("**(138****{})\t", digits(scatter(4) % 10_000, 4)),
        **dict.fromkeys(("订单金额（元）", "商家实收（元）"), yuan(amount)),
        **dict.fromkeys(("支付宝红包（元）", "集分宝（元）", "支付宝优惠（元）", "商家优惠（元）"), "0.00"),
        "券核销金额（元）": "0.00",
        "券名称": "",
        "商家红包消费金额（元）": "0.00\t",
        "卡消费金额（元）": "0.00",
        "退款批次号/请求号": pl.col("refund_id").fill_null("") + "\t",
        "服务费（元）": yuan(-pl.col("fee")),
        "分润（元）": "0.00",
        "备注": "",
    }


class _GbkMember(zipfile.ZipInfo):
    """Alipay writes names in GBK, for which `zipfile` has no option."""

    def _encodeFilenameFlags(self) -> tuple[bytes, int]:  # noqa: N802
        return self.filename.encode("gbk"), self.flag_bits
