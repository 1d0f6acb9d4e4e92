"""UnionPay's online (全渠道) clearing files: ZM, of purchases and refunds, and ZME, of corrections."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import date, timedelta
from pathlib import Path, PurePosixPath

import polars as pl

from recon.formats.contract import Expected, Part, naming
from recon.formats.readers import directions, fixed_width, proofs, unpack
from recon.formats.readers.cells import Cells
from recon.model.entry import CURRENCY, STATUS, entries
from recon.model.errors import IncompleteError
from recon.model.kinds import Kind

reads_bytes = True

TIMEZONE = "Asia/Shanghai"
# The clearing day begins at about 23:00 of the day before.
CUTOFF_SLACK = timedelta(hours=2)

# Each field's first and last byte, from 1.
ZM = {
    "交易代码": (1, 3),
    "交易传输时间": (36, 45),
    "交易金额": (67, 78),
    "查询流水号": (88, 108),
    "商户订单号": (113, 144),
    "商户手续费": (167, 179),
    "结算金额": (181, 193),
    "集团商户代码": (200, 214),
    "交易类型": (216, 217),
    "原交易查询流水号": (272, 292),
    "商户代码": (294, 308),
    "二级商户代码": (312, 326),
    "原始交易订单号": (477, 508),
}
ZME = {"交易传输时间": (36, 45), "交易金额": (67, 78), "商户手续费": (127, 139), "结算金额": (141, 153)}
METHOD = {"支付方式": (195, 198)}

CODES: dict[str, Kind] = {"s22": "payment", "s30": "refund"}
# For the other codes. A void (31) has numbers of its own, as a refund has.
TYPES: dict[str, Kind] = {"01": "payment", "04": "refund", "31": "refund"}

_NO_DIRECTION = "so nothing says which way the money went"
_NAME = re.compile(r"INN(?P<day>\d{6})\d\d_?(?P<type>[A-Z]+)_(?P<merchant>[0-9A-Z]{15})")
_RECORD = re.compile(rb"(?:\xef\xbb\xbf)?\s*[A-Z]\d\d.[ \d]{11}.[ \d]{11}.[ \d]{6}.\d{10}.{21}[ \d]{11}\d")
_ZM_RECORD = re.compile(_RECORD.pattern + rb".{9}\d{21}")


@dataclass(frozen=True)
class _File:
    part: Part
    type: str
    day: date | None
    """From its name. None once it has been renamed."""


def covers(path: Path, _expected: Expected) -> None:
    if not _RECORD.match(unpack.head(path)):
        raise IncompleteError("this is not a record of a UnionPay clearing file", 1)


def notes(_path: Path, _expected: Expected) -> list[str]:
    return [
        "UnionPay states no totals; only the zip that it came in, or a manifest, shows a file to be whole"
    ]


def read_parts(parts: Sequence[Part], expected: Expected) -> Iterator[tuple[Part, pl.DataFrame]]:
    files: list[_File] = []
    for part in parts:
        with naming(part.name):
            files += filter(None, [_identify(part, expected)])
    main, corrections = _only_one(files, "ZM"), _only_one(files, "ZME")
    if not main:
        raise IncompleteError("there is no ZM file (INN…ZM_…) of purchases and refunds")
    for file in filter(None, [main, corrections]):
        with naming(file.part.name):
            yield from ((file.part, batch) for batch in _read(file, expected))


def _identify(part: Part, expected: Expected) -> _File | None:
    """None for what holds no records: the reports in a zip, and its other lists while they are empty."""
    name, head = _NAME.search(PurePosixPath(part.name).name), unpack.head(part.path)
    if not head and not part.archive:
        raise IncompleteError("the file is empty; for a day without activity, supply the zip that it came in")
    if not name and part.archive and not _RECORD.match(head):
        return None
    if not name:
        covers(part.path, expected)
        return _File(part, "ZM" if _ZM_RECORD.match(head) else "ZME", None)
    if name["type"] not in ("ZM", "ZME"):
        if head.strip():
            raise IncompleteError(
                f"Recon cannot read {name['type']} files; supply the ZM and ZME files without it"
            )
        return None
    day = date.fromisoformat(f"20{name['day']}")
    if expected.business_date not in (None, day):
        raise IncompleteError(f"this is the file of {day}, not of {expected.business_date}")
    proofs.check_account(expected, None, name["merchant"])
    return _File(part, name["type"], day)


def _only_one(files: list[_File], type: str) -> _File | None:
    """A file unpacked beside its zip is the same file."""
    found = [file for file in files if file.type == type]
    if len(found) > 1 and len({unpack.checksum(file.part.path, "sha256") for file in found}) > 1:
        raise IncompleteError(
            f"{' and '.join(file.part.name for file in found)} differ; remove the wrong one"
        )
    return next(iter(found), None)


def _read(file: _File, expected: Expected) -> Iterator[pl.DataFrame]:
    columns, encoding = ZM if file.type == "ZM" else ZME, expected.dialect.encoding or "gb18030"
    if file.type == "ZM" and "method" in expected.wants:
        columns = columns | METHOD
    for cells in fixed_width.read_cells(file.part.path, columns, expected.dialect, encoding):
        instants = _instants(cells, file.day or expected.business_date)
        if not file.day and expected.business_date and file.type == "ZM":
            proofs.check_day(cells, "交易传输时间", instants, expected, TIMEZONE, CUTOFF_SLACK)
        unsigned, settled = _fen(cells, "交易金额"), _signed_fen(cells, "结算金额")
        movements = (
            _movements(cells, unsigned, settled, expected)
            if file.type == "ZM"
            else _corrections(cells, unsigned, settled)
        )
        yield entries(
            line=cells.lines,
            status=pl.lit("succeeded", STATUS),
            currency=pl.lit("CNY", CURRENCY),
            fee=-_signed_fen(cells, "商户手续费"),
            occurred_at=instants,
            **movements,
        )


def _movements(
    cells: Cells, unsigned: pl.Series, settled: pl.Series, expected: Expected
) -> dict[str, pl.Series | pl.Expr]:
    proofs.check_row_accounts(cells, expected, "商户代码", "集团商户代码", "二级商户代码")
    direction = settled.fill_null(0)
    by_code = directions.kinds(cells, "交易代码", CODES, direction)
    kind = by_code.zip_with(
        cells.among("交易代码", CODES), directions.kinds(cells, "交易类型", TYPES, direction)
    )
    is_refund = kind == "refund"
    cells.refuse((kind == "unknown") & (direction == 0) & (unsigned != 0), "结算金额", _NO_DIRECTION)
    amount = unsigned.zip_with(~is_refund & (direction >= 0), -unsigned)
    own_number = cells.ids("商户订单号")
    return {
        "kind": kind,
        "order_id": cells.ids("原始交易订单号", is_refund).zip_with(is_refund, own_number),
        "refund_id": pl.when(is_refund).then(own_number),
        "channel_txn_id": cells.ids("查询流水号"),
        "alias_id": cells.ids("原交易查询流水号", kind != "payment"),
        "sub_account": cells.ids("二级商户代码") if expected.is_shared else pl.lit(None),
        "method": cells.text("支付方式") if "method" in expected.wants else pl.lit(None),
        "amount": amount,
        "settled_amount": amount,
    }


def _corrections(cells: Cells, unsigned: pl.Series, settled: pl.Series) -> dict[str, pl.Series | pl.Expr]:
    """They name no order. As unknown rows they come before a person, where adjustments would not."""
    cells.refuse(settled.is_null(), "结算金额", _NO_DIRECTION)
    amount = unsigned * settled.sign()
    return {"kind": pl.lit("unknown"), "amount": amount, "settled_amount": amount}


def _fen(cells: Cells, column: str) -> pl.Series:
    fen = cells.frame[column].cast(pl.UInt64, strict=False).cast(pl.Int64)
    cells.refuse(fen.is_null(), column, "where a number of fen belongs")
    return fen


def _signed_fen(cells: Cells, column: str) -> pl.Series:
    """C is a credit to the merchant and D a debit. Null where the field is blank."""
    text = cells.frame[column]
    is_debit = text.str.starts_with("D")
    fen = text.str.slice(1).str.strip_chars_start().cast(pl.UInt64, strict=False).cast(pl.Int64)
    is_read = ((is_debit | text.str.starts_with("C")) & fen.is_not_null()) | (text.str.strip_chars("0") == "")
    cells.refuse(~is_read, column, "where C or D and a number of fen belong")
    return fen.zip_with(~is_debit, -fen)


def _instants(cells: Cells, day: date | None) -> pl.Series:
    """Times have no year, so each is put in the one that brings it nearest to the clearing day."""
    if not day:
        return pl.repeat(None, len(cells.lines), dtype=pl.Datetime("us", "UTC"), eager=True)
    clock = pl.col("交易传输时间")
    months_ahead = clock.str.head(2).cast(pl.Int32, strict=False) - day.month
    year = day.year - (months_ahead > 6).cast(pl.Int32) + (months_ahead < -6).cast(pl.Int32)
    stamp = year.cast(pl.String) + clock
    local = cells.frame.select(
        stamp.str.to_datetime("%Y%m%d%H%M%S", time_unit="us", strict=False, cache=False)
    )
    instants = local.to_series().dt.replace_time_zone(TIMEZONE).dt.convert_time_zone("UTC")
    cells.refuse(instants.is_null(), "交易传输时间", "where a time such as 1201093000 (MMDDhhmmss) belongs")
    return instants
