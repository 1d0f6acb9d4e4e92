"""WeChat Pay's trade bill (交易账单): ALL, SUCCESS and REFUND, in the current and legacy layouts."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from datetime import datetime, time, timedelta
from decimal import Decimal, InvalidOperation
from pathlib import Path
from zoneinfo import ZoneInfo

import polars as pl

from recon.formats import delimited
from recon.formats.cells import Cells
from recon.formats.contract import Expected
from recon.formats.delimited import Header
from recon.model.entry import KIND, entries
from recon.model.errors import IncompleteError
from recon.model.kinds import Kind
from recon.model.money import to_major

TIMEZONE = "Asia/Shanghai"
# A payment in the last moments of a day can be on the next day's bill.
CLOCK_SLACK = timedelta(minutes=5)

# Each field with its current name first, then its legacy ones.
COLUMNS = {
    "time": ("交易时间",),
    "account": ("商户号",),
    "sub_account": ("特约商户号", "子商户号"),
    "payment_id": ("微信订单号",),
    "order_id": ("商户订单号",),
    "state": ("交易状态",),
    "currency": ("货币种类",),
    "fee": ("手续费",),
    "paid": ("订单金额",),
    "paid_settled": ("应结订单金额", "总金额"),
    "refund_txn_id": ("微信退款单号",),
    "refund_id": ("商户退款单号",),
    "refunded": ("申请退款金额",),
    "refunded_settled": ("退款金额",),
    "refunded_coupons": ("充值券退款金额", "企业红包退款金额", "代金券或立减优惠退款金额"),
}
REQUIRED = ("time", "account", "payment_id", "order_id", "state", "currency", "fee", "paid_settled")
REQUIRED_FOR_REFUNDS = ("refund_txn_id", "refund_id", "refunded_settled")

COUNT = "总交易单数"
# Every other figure of the summary is the plain sum of one field.
SUMS = {
    "paid": ("订单总金额",),
    "paid_settled": ("应结订单总金额", "总交易额"),
    "refunded": ("申请退款总金额",),
    "refunded_settled": ("退款总金额", "总退款金额"),
    "refunded_coupons": ("充值券退款总金额", "总企业红包退款金额", "总代金券或立减优惠退款金额"),
    "fee": ("手续费总金额",),
}
KINDS: dict[str, Kind] = {"SUCCESS": "payment", "REFUND": "refund", "REVOKED": "refund"}


def recognises(path: Path) -> bool:
    try:
        _header(path)
    except IncompleteError:
        return False
    return True


def covers(path: Path) -> tuple[Kind, ...] | None:
    header = _header(path)
    if header.find("退款申请时间"):
        return ("refund",)
    return None if header.find(*COLUMNS["refund_txn_id"]) else ("payment",)


def read(path: Path, expected: Expected) -> Iterator[pl.DataFrame]:
    header = _header(path)
    names = _column_names(header)
    summary = _summary(path, header)
    found: Counter[str] = Counter()
    summary_lines: list[int] = []
    # The bill escapes its commas and never quotes, unless a spreadsheet has saved it.
    for marked in delimited.read_cells(
        path, header, expected.dialect, quoting=header.quoted, columns=list(names.values())
    ):
        cells = _details(marked, names, summary_lines)
        currencies = cells.currencies(names["currency"])
        money = {field: cells.money(names[field], currencies) for field in SUMS if field in names}
        found.update({field: int(column.cast(pl.Int128).sum()) for field, column in money.items()})
        found[COUNT] += len(currencies)
        instants = cells.instants(names["time"], TIMEZONE)
        _check_day(cells, names["time"], instants, expected)
        _check_account(cells, names, expected)
        yield _entries(cells, names, money).with_columns(currency=currencies, occurred_at=instants)
    _check_summary(summary, summary_lines, found)


def _header(path: Path) -> Header:
    def is_header(header: Header) -> bool:
        return bool(header.find("微信订单号") and header.find("交易状态"))

    return delimited.find_header(path, is_header, "微信订单号 and 交易状态, as a WeChat trade bill has")


def _column_names(header: Header) -> dict[str, str]:
    names = {field: name for field, spellings in COLUMNS.items() if (name := header.find(*spellings))}
    has_refunds = any(field in names for field in REQUIRED_FOR_REFUNDS)
    for field in REQUIRED + REQUIRED_FOR_REFUNDS * has_refunds:
        if field not in names:
            raise IncompleteError(f"the header has no column {COLUMNS[field][0]}", header.line)
    if header.names[0] != names["time"]:
        raise IncompleteError(f"the first column is not {names['time']}", header.line)
    return names


def _summary(path: Path, header: Header) -> dict[str, str]:
    """The last two lines, read before anything else so that a cut bill is refused at once."""
    with path.open("rb") as file:
        file.seek(max(0, path.stat().st_size - delimited.HEAD_BYTES))
        tail = file.read().decode("utf-8", "replace").split(header.newline)
    filled = [line for line in tail if line.strip(f"{header.separator} \r\x1a\"")]
    names, values = ([c for c in delimited.split(line, header.separator) if c] for line in ["", *filled][-2:])
    if names[:1] != [COUNT] or len(names) != len(values):
        cause = f"the bill does not end with its summary ({COUNT}…); it is cut, so fetch it again"
        raise IncompleteError(cause, delimited.count_lines(path, header))
    return {name: value.removeprefix("`") for name, value in zip(names, values, strict=True)}


def _details(marked: Cells, names: dict[str, str], summary_lines: list[int]) -> Cells:
    """The rows above the summary, without their backticks. Notes the lines from the summary on."""
    in_summary = marked.frame[names["time"]].str.contains(COUNT, literal=True).fill_null(False)
    if summary_lines or in_summary.any():
        in_summary = in_summary.cum_max() | bool(summary_lines)
        summary_lines.extend(marked.lines.filter(in_summary).head(3))
        marked = marked.where(~in_summary)
    return replace(marked, frame=marked.frame.select(pl.all().str.strip_prefix("`")))


def _entries(cells: Cells, names: dict[str, str], money: dict[str, pl.Series]) -> pl.DataFrame:
    nothing = pl.lit(0, pl.Int64)
    state = cells.text(names["state"]).str.to_uppercase()
    kind = state.replace_strict(KINDS, default="unknown", return_dtype=KIND).fill_null("unknown")
    is_payment, is_refund = kind == "payment", kind == "refund"

    def signed(paid: pl.Series, refunded: pl.Series | pl.Expr) -> pl.Expr:
        return pl.when(is_payment).then(paid).when(is_refund).then(-refunded).otherwise(paid - refunded)

    def on_refunds(field: str) -> pl.Expr:
        if field not in names:
            cells.refuse(is_refund, names["state"], "in a bill that has no refund columns")
            return pl.lit(None, pl.String)
        ids = cells.ids(names[field])
        return pl.when(is_refund & (ids != "0")).then(ids)

    refunded_settled = money.get("refunded_settled", nothing)
    return entries(
        line=cells.lines,
        kind=kind,
        status=pl.lit("succeeded"),
        order_id=cells.ids(names["order_id"]),
        # WeChat makes up the refund number of a revoked payment, so no local record carries it.
        refund_id=pl.when(state != "REVOKED").then(on_refunds("refund_id")),
        channel_txn_id=pl.when(is_refund).then(on_refunds("refund_txn_id")).otherwise(cells.ids(names["payment_id"])),
        amount=signed(money.get("paid", money["paid_settled"]), money.get("refunded", refunded_settled)),
        settled_amount=signed(money["paid_settled"], refunded_settled),
        fee=money["fee"],
    )


def _check_day(cells: Cells, column: str, instants: pl.Series, expected: Expected) -> None:
    cells.refuse(instants.is_null(), column, "where the time belongs")
    if day := expected.business_date:
        start = datetime.combine(day, time(), ZoneInfo(TIMEZONE)).astimezone(ZoneInfo("UTC"))
        inside = instants.is_between(start - CLOCK_SLACK, start + timedelta(days=1) + CLOCK_SLACK)
        cells.refuse(~inside, column, f"so this is not the bill of {day}")


def _check_account(cells: Cells, names: dict[str, str], expected: Expected) -> None:
    if expected.account and (cells.frame[names["account"]].ne_missing(expected.account)).any():
        columns = [names[field] for field in ("account", "sub_account") if field in names]
        other = pl.select(pl.all_horizontal(cells.text(c).ne_missing(expected.account) for c in columns))
        cells.refuse(other.to_series(), names["account"], f"so this is not the bill of account {expected.account}")


def _check_summary(summary: dict[str, str], lines: list[int], found: Counter[str]) -> None:
    if len(lines) != 2:
        raise IncompleteError("rows follow the summary; a file holds one bill", lines[-1] if lines else None)
    actual = {COUNT: Decimal(found[COUNT])}
    for field, spellings in SUMS.items():
        actual |= dict.fromkeys(spellings, to_major(found[field], "CNY"))
    for name, stated in summary.items():
        try:
            agrees = name not in actual or Decimal(stated) == actual[name]
        except InvalidOperation:
            agrees = False
        if not agrees:
            cause = f"the summary gives {name} as {stated}, but the rows come to {actual[name]}"
            raise IncompleteError(f"{cause}; the bill is cut or altered", lines[1])
