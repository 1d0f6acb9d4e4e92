"""WeChat Pay's trade bill (交易账单): ALL, SUCCESS and REFUND, in the current and legacy layouts."""

from collections.abc import Iterator
from dataclasses import replace
from decimal import Decimal
from pathlib import Path

import polars as pl

from recon.formats.contract import Expected
from recon.formats.families.wechat_summary import MARKER, TIMEZONE, Summary
from recon.formats.readers import delimited, proofs
from recon.formats.readers.cells import Cells
from recon.formats.readers.delimited import Header
from recon.model.entry import KIND, STATUS, entries
from recon.model.errors import IncompleteError
from recon.model.kinds import Kind
from recon.model.money import to_major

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
    "refund_state": ("退款状态",),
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
_STATE = pl.Enum(["SUCCESS", "REFUND", "REVOKED"])


def covers(path: Path, _expected: Expected) -> tuple[Kind, ...] | None:
    header = _header(path)
    if header.find("退款申请时间"):
        return ("refund",)
    return None if header.find(*COLUMNS["refund_txn_id"]) else ("payment",)


def notes(path: Path, expected: Expected) -> list[str]:
    kinds = covers(path, expected)
    return [f"this bill lists only {kinds[0]} rows"] if kinds else []


def read(path: Path, expected: Expected) -> Iterator[pl.DataFrame]:
    header = _header(path)
    names = _column_names(header)
    if "method" in expected.wants and (method := header.find("交易类型")):
        names["method"] = method
    summary = Summary.read(path, header, COUNT)
    found = dict.fromkeys([(COUNT,), *SUMS.values()], Decimal(0))
    # The bill escapes its commas and never quotes, unless a spreadsheet has saved it.
    for batch in delimited.read_cells(
        path, header, expected.dialect, quoting=header.quoted, columns=list(names.values())
    ):
        cells = summary.details(replace(batch, marker=MARKER), names["time"], names["fee"])
        currencies = cells.currencies(names["currency"])
        money = _money(cells, names, currencies)
        for field, column in money.items() if len(currencies) else ():
            found[SUMS[field]] += to_major(int(column.cast(pl.Int128).sum()), currencies[0])
        found[(COUNT,)] += len(currencies)
        instants = cells.instants(names["time"], TIMEZONE)
        proofs.check_day(cells, names["time"], instants, expected, TIMEZONE)
        proofs.check_row_accounts(
            cells, expected, *(names[f] for f in ("account", "sub_account") if f in names)
        )
        rows = _entries(cells, names, money).with_columns(currency=currencies, occurred_at=instants)
        if expected.is_shared and "sub_account" in names:
            rows = rows.with_columns(sub_account=cells.ids(names["sub_account"]).replace("0", None))
        yield rows
    summary.check(found)


def _header(path: Path) -> Header:
    def is_header(header: Header) -> bool:
        return bool(header.find("微信订单号") and header.find("交易状态"))

    return delimited.find_header(path, is_header, "微信订单号 and 交易状态, as a WeChat trade bill has")


def _column_names(header: Header) -> dict[str, str]:
    names = {field: name for field, spellings in COLUMNS.items() if (name := header.find(*spellings))}
    has_refunds = any(field in names for field in REQUIRED_FOR_REFUNDS)
    for field in REQUIRED + REQUIRED_FOR_REFUNDS * has_refunds:
        header.require(*COLUMNS[field])
    if header.names[0] != names["time"]:
        raise IncompleteError(f"the first column is not {names['time']}", header.line)
    return names


def _money(cells: Cells, names: dict[str, str], currencies: pl.Series) -> dict[str, pl.Series]:
    money: dict[str, pl.Series] = {}
    for field in (field for field in SUMS if field in names):
        # Without coupons, the settled amounts repeat the gross ones.
        gross = field.removesuffix("_settled")
        repeats = gross in money and cells.frame[names[gross]].equals(cells.frame[names[field]])
        money[field] = money[gross] if repeats else cells.money(names[field], currencies)
    return money


def _entries(cells: Cells, names: dict[str, str], money: dict[str, pl.Series]) -> pl.DataFrame:
    state = cells.words(names["state"], {state.lower(): state for state in _STATE.categories}, _STATE)
    is_payment, is_refund = state.eq_missing("SUCCESS"), state.is_in(["REFUND", "REVOKED"]).fill_null(False)

    def signed(paid: pl.Series, refunded: pl.Series | pl.Expr) -> pl.Expr:
        return pl.when(is_payment).then(paid).when(is_refund).then(-refunded).otherwise(paid - refunded)

    def refund_ids(field: str, rows: pl.Series) -> pl.Expr:
        if field not in names:
            cells.refuse(is_refund, names["state"], "in a bill that has no refund columns")
            return pl.lit(None, pl.String)
        ids = cells.ids(names[field], rows)
        return pl.when(ids != "0").then(ids)

    # The bill never updates a refund's state, so one that is still being processed counts as made.
    has_failed = cells.among(names["refund_state"], ["FAIL"]) if "refund_state" in names else False
    refunded_settled = money.get("refunded_settled", pl.lit(0, pl.Int64))
    return entries(
        line=cells.lines,
        kind=pl.when(is_payment)
        .then(pl.lit("payment", KIND))
        .when(is_refund)
        .then(pl.lit("refund", KIND))
        .otherwise(pl.lit("unknown", KIND)),
        status=pl.when(has_failed).then(pl.lit("failed", STATUS)).otherwise(pl.lit("succeeded", STATUS)),
        order_id=cells.ids(names["order_id"]),
        # WeChat makes up the refund number of a revoked payment, so no local record carries it.
        refund_id=refund_ids("refund_id", state == "REFUND"),
        channel_txn_id=pl.when(is_refund)
        .then(refund_ids("refund_txn_id", is_refund))
        .otherwise(cells.ids(names["payment_id"])),
        amount=signed(money.get("paid", money["paid_settled"]), money.get("refunded", refunded_settled)),
        settled_amount=signed(money["paid_settled"], refunded_settled),
        fee=money["fee"],
        method=cells.text(names["method"]) if "method" in names else pl.lit(None),
    )
