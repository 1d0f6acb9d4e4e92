"""WeChat Pay's fund-flow bill (资金账单): every change to the balance of one account."""

from collections.abc import Iterator
from dataclasses import replace
from decimal import Decimal
from pathlib import Path

import polars as pl

from recon.formats.contract import Expected
from recon.formats.families.wechat_summary import MARKER, TIMEZONE, Summary
from recon.formats.readers import amounts, delimited, directions, proofs, trailed
from recon.formats.readers.cells import Cells
from recon.formats.readers.delimited import Header
from recon.model.dialect import Dialect
from recon.model.entry import CURRENCY, STATUS, entries
from recon.model.errors import IncompleteError
from recon.model.kinds import REFUNDS, Kind
from recon.model.money import to_major

COLUMNS = {
    "time": "记账时间",
    "business_id": "微信支付业务单号",
    "flow_id": "资金流水单号",
    "type": "业务类型",
    "direction": "收支类型",
    "amount": "收支金额(元)",
    "remark": "备注",
    "voucher": "业务凭证号",
}
TYPES: dict[str, Kind] = {
    "交易": "payment",
    "退款": "refund",
    "退款关闭": "refund_reversal",
    "扣除交易手续费": "fee",
    "退还交易手续费": "fee",
    "提现": "payout",
    "充值": "adjustment",
    "分账": "transfer",
    "分账回退": "transfer_reversal",
    "企业付款到零钱": "transfer",
    "商家转账": "transfer",
}
COUNT = "资金流水总笔数"
INCOME, OUTGO = "收入", "支出"
_BOUNDARY = f",{MARKER}"
_GROSS_AND_FEE = r"总金额 ?([0-9.]+) ?元[;；]含手续费 ?([0-9.]+)"


def covers(path: Path, _expected: Expected) -> None:
    _header(path)


def read(path: Path, expected: Expected) -> Iterator[pl.DataFrame]:
    header = _header(path)
    names = {field: header.require(name) for field, name in COLUMNS.items()}
    summary = Summary.read(path, header, COUNT)
    found: dict[tuple[str, ...], Decimal] = {}
    for batch in _read_cells(path, header, expected.dialect, list(names.values())):
        cells = summary.details(batch, names["time"], names["amount"])
        if cells.frame.is_empty():
            continue
        instants = cells.instants(names["time"], TIMEZONE)
        proofs.check_day(cells, names["time"], instants, expected, TIMEZONE)
        way = cells.words(names["direction"], {INCOME: INCOME, OUTGO: OUTGO}, pl.Enum([INCOME, OUTGO]))
        cells.refuse(way.is_null(), names["direction"], f"where {INCOME} or {OUTGO} belongs")
        unsigned = cells.money(names["amount"], pl.Series(["CNY"], dtype=CURRENCY))
        cells.refuse(unsigned < 0, names["amount"], "but this bill's amounts have no sign")
        for name, figure in _figures(way, unsigned).items():
            found[(name,)] = found.get((name,), 0) + figure
        rows = _entries(cells, names, unsigned.zip_with(way == INCOME, -unsigned), instants)
        if "ref_id" in expected.wants:
            own_id = pl.coalesce("alias_id", cells.ids(names["flow_id"], rows["kind"] == "payout"))
            rows = rows.with_columns(ref_id=pl.when(pl.col("kind") == "payout").then(own_id))
        yield rows
    summary.check(found or {(name,): Decimal(0) for name in summary.stated})


def _header(path: Path) -> Header:
    def is_header(header: Header) -> bool:
        return bool(header.find("微信支付业务单号") and header.find("资金流水单号"))

    return delimited.find_header(
        path, is_header, "微信支付业务单号 and 资金流水单号, as a fund-flow bill has"
    )


def _read_cells(path: Path, header: Header, dialect: Dialect, columns: list[str]) -> Iterator[Cells]:
    """Commas in this bill's text are not escaped, so only one that a marker follows ends a cell."""
    width, text = len(list(filter(None, header.names))), pl.col("text")
    lines = pl.scan_lines(path, name="text", glob=False).with_row_index("line", 1).slice(header.line)
    is_as_sent = (text.str.count_matches(_BOUNDARY, literal=True) >= width - 1).any()
    if header.newline != "\n" or not lines.head(1).select(is_as_sent).collect().item():
        for cells in trailed.read_cells(path, header, dialect, quoting=True):
            yield replace(cells, marker=MARKER)
        return
    split = text.str.strip_chars_end(", \r\x1a").str.split_exact(_BOUNDARY, width)
    rows = lines.select("line", split).unnest("text").filter(pl.col("field_0") != "")
    for frame in rows.collect_batches(chunk_size=delimited.BATCH_ROWS):
        is_ragged = frame[f"field_{width - 1}"].is_null() | frame[f"field_{width}"].is_not_null()
        # The summary's lines are short too, but they do not begin with a time.
        is_ragged &= frame["field_0"].str.contains(":", literal=True)
        if is_ragged.any():
            raise IncompleteError(f"the row does not have {width} cells", frame["line"].filter(is_ragged)[0])
        places = {name: header.names.index(name) for name in columns}
        marked = {name: MARKER * bool(i) + pl.col(f"field_{i}") for name, i in places.items()}
        yield Cells(frame.select(**marked), frame["line"], dialect, header.separator, MARKER)


def _figures(way: pl.Series, unsigned: pl.Series) -> dict[str, Decimal]:
    figures = {COUNT: Decimal(len(way))}
    for direction in (INCOME, OUTGO):
        moved = unsigned.filter(way == direction)
        figures[f"{direction}笔数"] = Decimal(len(moved))
        figures[f"{direction}金额"] = to_major(int(moved.cast(pl.Int128).sum()), "CNY")
    return figures


def _entries(cells: Cells, names: dict[str, str], booked: pl.Series, instants: pl.Series) -> pl.DataFrame:
    kind = directions.kinds(cells, names["type"], TYPES, booked)
    is_payment, is_refund = kind == "payment", kind.is_in(REFUNDS)
    business_id, voucher = cells.ids(names["business_id"]), cells.ids(names["voucher"])
    fee = _netted_fee(cells, names["remark"], booked, is_refund)
    return entries(
        line=cells.lines,
        kind=kind,
        status=pl.lit("succeeded", STATUS),
        order_id=pl.when(~is_refund).then(voucher),
        refund_id=pl.when(is_refund).then(voucher),
        # Nothing says that the rows of other types each have a number of their own.
        channel_txn_id=pl.when(is_payment | is_refund).then(business_id),
        alias_id=pl.when(is_refund)
        .then(cells.ids(names["flow_id"], is_refund))
        .when(~is_payment)
        .then(business_id),
        currency=pl.lit("CNY", CURRENCY),
        amount=booked + fee.fill_null(0),
        settled_amount=booked + fee.fill_null(0),
        fee=fee,
        occurred_at=instants,
    )


def _netted_fee(cells: Cells, column: str, booked: pl.Series, is_refund: pl.Series) -> pl.Series:
    """A refund may be booked less the fee that came back. Its remark then states both, and they add up."""
    rows = is_refund.arg_true()
    stated = cells.frame[column].gather(rows).str.extract_groups(_GROSS_AND_FEE).struct.unnest()
    gross, fee = (amounts.read(figure, 2, "", ".", "") for figure in stated)
    net = booked.gather(rows)
    netted = pl.select(pl.when(fee > 0, gross - fee == net.abs()).then(fee * net.sign())).to_series()
    return pl.repeat(None, len(booked), dtype=pl.Int64, eager=True).scatter(rows, netted)
