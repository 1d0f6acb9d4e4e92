"""PayPal's settlement report (STL): one file or several, with a section for each account."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path

import polars as pl

from recon.formats.contract import Expected, Part, naming
from recon.formats.families import paypal_rows
from recon.formats.families.paypal_footers import FIGURES, Footers, Sums
from recon.formats.readers import delimited, implied
from recon.formats.readers.cells import Cells
from recon.formats.readers.delimited import Header
from recon.model.entry import STATUS
from recon.model.errors import IncompleteError
from recon.model.money import EXPONENTS

COLUMNS = {
    "id": "Transaction ID",
    "invoice": "Invoice ID",
    "reference": "PayPal Reference ID",
    "reference_type": "PayPal Reference ID Type",
    "code": "Transaction Event Code",
    "time": "Transaction Initiation Date",
    "direction": "Transaction Debit or Credit",
    "amount": "Gross Transaction Amount",
    "currency": "Gross Transaction Currency",
    "fee_direction": "Fee Debit or Credit",
    "fee": "Fee Amount",
    "fee_currency": "Fee Currency",
}
# In every currency, the yen included.
DECIMALS = 2

_OPENING = re.compile(r"[RS]H,\d+[/-]\d+[/-]\d+ [\d:]+ [+-]\d{4},|FH,\d+,*$", re.IGNORECASE)
_DIRECTION = pl.Enum(["CR", "DR"])
_RECORD_PLACES = {0, 1, *FIGURES.values()}


def covers(path: Path, _expected: Expected) -> None:
    _opening(path)
    if (header := _record(path, "CH")) and header.find("Transactional Status"):
        raise IncompleteError("this is PayPal's transaction detail report, not its settlement report", 1)


def read_parts(parts: Sequence[Part], expected: Expected) -> Iterator[tuple[Part, pl.DataFrame]]:
    parts = _in_sequence(parts, expected)
    # A part may begin in the middle of a section, so the first one's columns serve all.
    with naming(parts[0].name):
        names = _column_names(parts[0].path)
    footers = Footers(expected)
    for part in parts:
        footers.file = part.name
        with naming(part.name):
            for cells in _read_cells(part.path, names, expected):
                yield part, _entries(cells, names, footers, expected)
        footers.end_file()
    footers.check()


def _opening(path: Path) -> Header:
    return delimited.find_header(
        path,
        lambda header: bool(_OPENING.match(",".join(header.names))),
        "an RH or FH record, as PayPal's settlement report has",
    )


def _record(path: Path, tag: str) -> Header | None:
    with suppress(IncompleteError):
        return delimited.find_header(
            path, lambda line: len(line.names) > 1 and line.names[0].upper() == tag, tag
        )
    return None


def _in_sequence(parts: Sequence[Part], expected: Expected) -> list[Part]:
    numbered: dict[int, Part] = {}
    for part in parts:
        with naming(part.name):
            covers(part.path, expected)
            header = _record(part.path, "FH")
            number = int(header.names[1]) if header else 1
        if (other := numbered.setdefault(number, part)) is not part:
            raise IncompleteError(
                f"{other.name} and {part.name} differ, and both are part {number}; keep one"
            )
    if missing := set(range(1, len(parts) + 1)) - numbered.keys():
        raise IncompleteError(f"part {min(missing)} of the report is missing")
    return [numbered[number] for number in sorted(numbered)]


def _column_names(path: Path) -> list[str]:
    """A name for each place of any record: the report's own where it is read, else its number."""
    header = _record(path, "CH")
    if header is None:
        cause = "the report has no column names (CH); it is cut, so fetch it again"
        raise IncompleteError(cause, delimited.count_lines(path, _opening(path)))
    names = [str(place) for place in range(max(len(header.names), max(_RECORD_PLACES) + 1))]
    for name in COLUMNS.values():
        names[header.names.index(header.require(name))] = name
    return names


def _read_cells(path: Path, names: list[str], expected: Expected) -> Iterator[Cells]:
    """Records of every type, whatever their width. The footers prove that no cell has shifted."""
    read = [name for place, name in enumerate(names) if place in _RECORD_PLACES or not name.isdigit()]
    return delimited.read_records(path, _opening(path), expected.dialect, names, read)


def _entries(cells: Cells, names: list[str], footers: Footers, expected: Expected) -> pl.DataFrame:
    is_row = cells.among(names[0], ["SB"])
    rows = cells.where(is_row)
    currencies = rows.currencies(COLUMNS["currency"])
    fee_currencies = implied.currencies(rows, COLUMNS["fee_currency"], currencies)
    money = pl.DataFrame(
        {
            "line": rows.lines,
            # Each run of rows is numbered by the records that precede it in the batch.
            "run": (~is_row).cum_sum().filter(is_row),
            "currency": currencies,
            "gross": _signed(rows, "amount", "direction", currencies),
            "fee_currency": fee_currencies,
            "fee": _signed(rows, "fee", "fee_direction", fee_currencies).fill_null(0),
        }
    )
    rows.refuse(money["gross"].is_null(), COLUMNS["amount"], "where an amount belongs")
    accounts = _follow(footers, cells.where(~is_row), names, money)
    return paypal_rows.as_entries(
        rows,
        COLUMNS,
        money["gross"],
        status=pl.repeat("succeeded", money.height, dtype=STATUS),
        currency=currencies,
        fee=-money["fee"],
        fee_currency=pl.when(fee_currencies != currencies).then(fee_currencies),
        sub_account=accounts.gather(money["run"]) if expected.is_shared else pl.lit(None),
        occurred_at=_instants(rows, expected),
    )


def _signed(rows: Cells, amount: str, direction: str, currencies: pl.Series) -> pl.Series:
    units = implied.minor_units(rows, COLUMNS[amount], currencies, lambda _: DECIMALS)
    rows.refuse(units < 0, COLUMNS[amount], "but the report's amounts have no sign")
    directions = rows.words(COLUMNS[direction], {"cr": "CR", "dr": "DR"}, _DIRECTION)
    rows.refuse(directions.is_null() & (units != 0), COLUMNS[direction], "where CR or DR belongs")
    return units.zip_with(directions.eq_missing("CR"), -units)


def _instants(rows: Cells, expected: Expected) -> pl.Series:
    """The report's own spelling is tried first, as the general reading of offsets is slow."""
    written = rows.frame[COLUMNS["time"]]
    walls = written.str.head(19).str.to_datetime(
        "%Y/%m/%d %H:%M:%S", time_unit="us", strict=False, cache=False
    )
    hhmm = written.str.slice(20).cast(pl.Int64, strict=False)
    offsets = pl.duration(minutes=pl.lit(hhmm.sign()) * (hhmm.abs() // 100 * 60 + hhmm.abs() % 100))
    is_usual = (written.str.len_bytes() == len("2026/12/01 09:00:00 -0800")).all()
    if not is_usual or walls.has_nulls() or hhmm.has_nulls():
        return rows.instants(COLUMNS["time"], expected.timezone)
    return pl.select(pl.lit(walls) - offsets).to_series().dt.replace_time_zone("UTC")


def _follow(footers: Footers, records: Cells, names: list[str], money: pl.DataFrame) -> pl.Series:
    """Pass the records, and the sums of the rows between them, in order. Returns each run's account."""
    sums, last_lines = _sums(money), dict(money.group_by("run").agg(pl.max("line")).iter_rows())
    accounts = []
    for run in range(records.frame.height + 1):
        if run:
            cells = records.frame.row(run - 1, named=True)
            record = [(cells.get(name) or "").strip(' "\r\x1a') for name in names]
            if record[0].upper() == "CH":
                _check_columns(record, names, records.lines[run - 1])
            elif any(record):
                footers.add_record(record, records.lines[run - 1])
        if run in sums:
            footers.add_rows(sums[run], last_lines[run])
        accounts.append(footers.account)
    return pl.Series(accounts, dtype=pl.String)


def _sums(money: pl.DataFrame) -> dict[int, Sums]:
    sums: dict[int, Sums] = defaultdict(Counter)
    for figure, currency in (("gross", "currency"), ("fee", "fee_currency")):
        units = pl.col(figure).cast(pl.Int128)
        groups = money.group_by("run", currency, is_credit=pl.col(figure) > 0).agg(units.sum(), pl.len())
        for run, code, is_credit, total, count in groups.iter_rows():
            hundredths = abs(total) * 10**DECIMALS // 10 ** EXPONENTS[code]
            sums[run][code, f"{figure} {'credits' if is_credit else 'debits'}"] += hundredths
            sums[run][code, "rows"] += count if figure == "gross" else 0
    return sums


def _check_columns(record: list[str], names: list[str], line: int) -> None:
    for found, name in zip(record, names, strict=True):
        if name in COLUMNS.values() and delimited.fold(found) != delimited.fold(name):
            raise IncompleteError(f"this section has {found!r} where the first has {name}", line)
