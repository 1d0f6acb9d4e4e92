"""What Alipay's bills share: detail files and a summary make one bill, and prove each other."""

import re
from collections.abc import Callable, Generator, Iterator, Sequence
from dataclasses import dataclass
from decimal import Decimal
from pathlib import Path

import polars as pl

from recon.formats.contract import Expected, Part, naming
from recon.formats.families import alipay_frame
from recon.formats.families.alipay_frame import Frame
from recon.formats.readers import text
from recon.formats.readers.cells import Cells
from recon.model.entry import CURRENCY
from recon.model.errors import IncompleteError
from recon.model.money import to_major

TIMEZONE = "Asia/Shanghai"
YUAN = pl.Series(["CNY"], dtype=CURRENCY)

_FIGURE = re.compile(r"([+-]?\d[\d,]*(?:\.\d+)?)\s*[笔元]")
_TOTAL_ROW = "合计"

# For each figure, its sum with the rows that Alipay may or may not count, and without them.
Totals = dict[str, tuple[Decimal, Decimal]]


@dataclass(frozen=True)
class Batch:
    entries: pl.DataFrame
    figures: pl.DataFrame
    """What each row adds to each total: a boolean to a count, fen to a sum."""
    is_doubtful: pl.Series


@dataclass(frozen=True)
class Layout:
    title: str
    columns: dict[str, tuple[str, ...]]
    """Each field's spellings."""
    footer: dict[str, tuple[str, ...]]
    """Each line's label, and the figures that it states, in their order."""
    summary: dict[str, tuple[str, ...]]
    """Each figure's column in the summary file."""
    unsigned: str
    """The figure whose sign in a total is not documented."""
    method: str
    """The column of the payment method, which not every bill has."""
    convert: Callable[[Cells, dict[str, str]], Batch]


@dataclass(frozen=True, eq=False)
class _Bill:
    name: str
    details: dict[Part, Frame]
    summaries: dict[Part, Frame]


def is_summary(layout: Layout, path: Path) -> bool:
    """By its title, since the names in a zip depend on who unpacked it."""
    head = alipay_frame.head(path)
    title = re.search(rf'(?:^|[\r\n])[\s"]*#支付宝{layout.title}(明细|汇总)查询', head)
    if not title and "\ufffd" in head[:100]:
        raise IncompleteError(text.NOT_UTF8, 1)
    if not title:
        raise IncompleteError(f"it lacks the title #支付宝{layout.title}明细查询 of this Alipay bill", 1)
    return title[1] == "汇总"


def read(layout: Layout, parts: Sequence[Part], expected: Expected) -> Iterator[tuple[Part, pl.DataFrame]]:
    deliveries: dict[str | None, list[Part]] = {}
    for part in parts:
        deliveries.setdefault(part.archive, []).append(part)
    bill = _only_one([_assemble(layout, members, expected) for members in deliveries.values()])
    footers = _footers(layout, bill)
    own: dict[Part, Totals] = {}
    for part, frame in bill.details.items():
        with naming(part.name):
            own[part] = yield from _read_detail(layout, part, frame, expected)
    whole: Totals = {}
    for totals in own.values():
        whole = _added(whole, totals)
    # A part's footer speaks of that part, or of the whole bill.
    for part, stated in footers.items():
        if (cause := _disagreement(layout, stated, own[part])) and _disagreement(layout, stated, whole):
            cause = f"the footer gives {cause}; the bill is cut or altered, or lacks a part"
            raise IncompleteError(cause, bill.details[part].last_line(), part.name)
    for part, frame in bill.summaries.items():
        with naming(part.name):
            _check_summary(layout, frame, whole, list(bill.details), expected)


def _assemble(layout: Layout, parts: list[Part], expected: Expected) -> _Bill:
    """The members of one zip, or all the loose files."""
    details: dict[Part, Frame] = {}
    summaries: dict[Part, Frame] = {}
    for part in parts:
        with naming(part.name):
            if is_summary(layout, part.path):
                summaries[part] = Frame.read(part.path, layout.summary, expected)
            else:
                details[part] = Frame.read(part.path, layout.columns, expected)
    bill = _Bill(parts[0].archive or _names(parts), _distinct(details), _distinct(summaries))
    if len({frame.subject for frame in (details | summaries).values()}) > 1:
        raise IncompleteError(f"{_names(parts)} are not all of one account and period")
    if not bill.details:
        raise IncompleteError(f"it has a summary but no rows ({layout.title}明细)", file=bill.name)
    if len(bill.summaries) > 1:
        raise IncompleteError(f"{_names(list(bill.summaries))} differ; remove the wrong bill")
    if not bill.summaries and parts[0].archive:
        raise IncompleteError("the zip lacks its summary (汇总); fetch it again", file=bill.name)
    if not bill.summaries and len(bill.details) > 1:
        raise IncompleteError(
            f"{bill.name} differ; remove the wrong one, or add the summary of which they are parts"
        )
    return bill


def _distinct(frames: dict[Part, Frame]) -> dict[Part, Frame]:
    if len(frames) < 2:
        return frames
    firsts: dict[bytes, Part] = {}
    for part, frame in frames.items():
        firsts.setdefault(frame.digest(), part)
    return {part: frames[part] for part in firsts.values()}


def _only_one(bills: list[_Bill]) -> _Bill:
    """A second download, or a file unpacked beside its zip, is the same bill."""
    fullest = max(bills, key=lambda bill: len(bill.details) + len(bill.summaries))
    if len(bills) > 1:
        contents = {bill: {f.digest() for f in (bill.details | bill.summaries).values()} for bill in bills}
        if others := [bill.name for bill in bills if not contents[bill] <= contents[fullest]]:
            raise IncompleteError(f"{fullest.name} and {' and '.join(others)} differ; remove the wrong one")
    return fullest


def _footers(layout: Layout, bill: _Bill) -> dict[Part, dict[str, Decimal]]:
    """Read before any row, so that a cut bill is refused at once. Only a split bill's parts may lack one."""
    footers: dict[Part, dict[str, Decimal]] = {}
    for part, frame in bill.details.items():
        stated: dict[str, Decimal] = {}
        for line in frame.footer:
            figures = layout.footer.get(line.partition(":")[0].strip("# "), ())
            values = (Decimal(value.replace(",", "")) for value in _FIGURE.findall(line))
            stated |= zip(figures, values, strict=False)
        if len(stated) == sum(map(len, layout.footer.values())):
            footers[part] = stated
        elif stated or (not footers and part == list(bill.details)[-1]):
            cause = f"the bill does not end with its totals (#{', #'.join(layout.footer)})"
            raise IncompleteError(f"{cause}; it is cut, so fetch it again", frame.last_line(), part.name)
    return footers


def _read_detail(
    layout: Layout, part: Part, frame: Frame, expected: Expected
) -> Generator[tuple[Part, pl.DataFrame], None, Totals]:
    names = frame.names
    method = frame.header.find(layout.method) if "method" in expected.wants else None
    totals: Totals = {}
    for cells in frame.rows(expected.dialect):
        instants = cells.instants(names["time"], TIMEZONE)
        cells.refuse(instants.is_null(), names["time"], "where the time belongs")
        batch = layout.convert(cells, names)
        sure = batch.figures.filter(~batch.is_doubtful)
        totals = _added(totals, {c.name: (_sum(c), _sum(sure[c.name])) for c in batch.figures})
        rows = batch.entries.with_columns(currency=pl.lit("CNY", CURRENCY), occurred_at=instants)
        yield part, rows.with_columns(method=cells.text(method)) if method else rows
    return totals


def _check_summary(
    layout: Layout, frame: Frame, whole: Totals, details: list[Part], expected: Expected
) -> None:
    rows = [
        cells.where(cells.among(cells.frame.columns[0], [_TOTAL_ROW]))
        for cells in frame.rows(expected.dialect)
    ]
    total = next((cells for cells in rows if cells.frame.height), None)
    if total is None:
        # A day without rows may have no total either.
        if whole or not frame.footer:
            raise IncompleteError(f"the summary has no row {_TOTAL_ROW}; it is cut", frame.last_line())
        return
    stated = {figure: to_major(total.money(name, YUAN)[0], "CNY") for figure, name in frame.names.items()}
    if cause := _disagreement(layout, stated, whole):
        cause = f"the summary gives {cause} in {_names(details)}; a part is missing, repeated or altered"
        raise IncompleteError(cause, total.lines[0])


def _disagreement(layout: Layout, stated: dict[str, Decimal], totals: Totals) -> str | None:
    for figure, value in stated.items():
        found = totals.get(figure, (Decimal(0),))
        if value not in found and not (figure == layout.unsigned and -value in found):
            places = Decimal(1) if figure.endswith("笔数") else value
            return f"{figure} as {value.quantize(places)}, but the rows come to {found[0]}"
    return None


def _sum(figure: pl.Series) -> Decimal:
    total = int(figure.cast(pl.Int128).sum())
    return Decimal(total) if figure.dtype == pl.Boolean else to_major(total, "CNY")


def _added(left: Totals, right: Totals) -> Totals:
    both = left.keys() & right.keys()
    return left | right | {f: (left[f][0] + right[f][0], left[f][1] + right[f][1]) for f in both}


def _names(parts: list[Part]) -> str:
    return " and ".join(part.name for part in parts)
