"""A document as a workbook, in constant memory. The first table is on the cover; each other has a sheet."""

import re
from collections.abc import Iterator, Sequence
from datetime import date, datetime
from decimal import Decimal
from functools import cache
from itertools import chain
from math import ceil
from pathlib import Path
from typing import Any

import xlsxwriter
from rich.cells import cell_len

from recon.reports.drafts import draft_of
from recon.reports.tables import Badge, Cell, Document, Row, Table, Tone, as_text, fits_a_spreadsheet

SHEET_ROWS = 1_048_576
CELL_CHARACTERS = 32_767
_NAME_CHARACTERS = 31
_NARROWEST, _WIDEST = 9, 66
_LINE_POINTS = 15
_A4 = 9
# Before this, spreadsheets disagree about what a date's number means.
_FIRST_DATE = date(1900, 3, 1)

_INK, _GREY, _RULE = "#1B2733", "#5B6876", "#D5DBE1"
_TONES: dict[Tone, tuple[str, str]] = {
    "good": ("#17633A", "#E3F4E9"),
    "warning": ("#7A4B00", "#FFF1D0"),
    "bad": ("#A11D21", "#FDE5E4"),
    "quiet": (_GREY, "#EDF0F3"),
}
_LOOKS: dict[str, dict[str, object]] = {
    "title": {"bold": True, "font_size": 16},
    "heading": {"bold": True, "font_size": 13},
    "note": {"font_color": _GREY, "text_wrap": True},
    "prose": {"text_wrap": True},
    "header": {"bold": True, "font_color": "#FFFFFF", "bg_color": "#23405C", "text_wrap": True},
    "body": {},
    "total": {"bold": True, "top": 1, "top_color": _RULE, "bg_color": "#F4F6F8"},
}


def write(document: Document, target: Path, sheet_rows: int = SHEET_ROWS) -> None:
    with draft_of(target) as draft:
        options = {"constant_memory": True, "tmpdir": draft.parent, "use_zip64": True}
        with xlsxwriter.Workbook(draft, options) as workbook:
            workbook.set_properties({"title": document.title, "author": "Recon"})
            book = _Book(workbook, sheet_rows)
            for number, table in enumerate(document.tables):
                book.add(table, cover=None if number else document)


class _Book:
    def __init__(self, workbook: Any, sheet_rows: int) -> None:
        self._workbook, self._sheet_rows = workbook, sheet_rows
        self._format = cache(self._new_format)
        self._sheet: Any = None
        self._widths: list[int] = []
        self._line = 0

    def add(self, table: Table, cover: Document | None) -> None:
        sample, rows = table.sampled()
        numeric = table.numeric_columns(sample)
        self._widths = _widths(table.header, [*sample, *table.totals])
        if cover:
            self._widths[0] = max([self._widths[0], *(cell_len(label) + 2 for label, _ in cover.facts)])
        looks = chain((("body", row) for row in rows), (("total", row) for row in table.totals))
        first = self._begin(table, numeric, cover)
        for look, row in looks:
            if self._line >= self._sheet_rows:
                self._finish(table, first, self._line)
                first = self._begin(table, numeric, None)
            for column, cell in enumerate(row):
                if cell is not None or look == "total":
                    self._put(column, cell, look, column in numeric, column - 1 in numeric)
            self._line += 1
        if sample:
            self._finish(table, first, self._line - len(table.totals))
        else:
            self._paragraph(table.empty, self._format("note"))

    def _begin(self, table: Table, numeric: set[int], cover: Document | None) -> int:
        """A new sheet, down to the table's header. Gives that line."""
        self._sheet = sheet = self._workbook.add_worksheet(next(self._free_names(table.title)))
        self._line = 0
        for column, width in enumerate(self._widths):
            sheet.set_column(column, column, width)
        sheet.set_landscape()
        sheet.set_paper(_A4)
        sheet.set_margins(0.4, 0.4, 0.5, 0.7)
        sheet.fit_to_pages(1, 0)
        sheet.set_footer("&L&A&R&P / &N")
        if cover:
            self._cover(cover)
        self._paragraph(table.title, self._format("heading"), points=22)
        self._paragraph(table.note, self._format("note"))
        sheet.set_row(self._line, 2 * _LINE_POINTS + 2)
        for column, label in enumerate(table.header):
            self._put(column, label, "header", column in numeric, column - 1 in numeric)
        sheet.repeat_rows(self._line)
        self._line += 1
        if not cover:
            sheet.freeze_panes(self._line, 0)
        return self._line - 1

    def _finish(self, table: Table, header_line: int, end_line: int) -> None:
        """Totals stay outside the filter, so that sorting leaves them at the foot."""
        if end_line > header_line + 2:
            self._sheet.autofilter(header_line, 0, end_line - 1, len(table.header) - 1)

    def _cover(self, document: Document) -> None:
        self._sheet.hide_gridlines(2)
        self._paragraph(document.title, self._format("title"), points=28)
        self._paragraph(document.subtitle, self._format("note"))
        self._line += 1
        for label, value in document.facts:
            self._text(0, label, self._format("note"))
            self._paragraph(value or " ", self._format("prose"), column=1)
        for notice in document.notices:
            self._line += 1
            self._paragraph(notice.text, self._format("prose", tone=notice.tone))
        self._line += 1

    def _paragraph(self, text: str, format_: Any, column: int = 0, points: int = _LINE_POINTS) -> None:
        """Across the table's width. A merged cell does not grow by itself."""
        if not text:
            return
        last = max(len(self._widths) - 1, column + 1)
        lines = ceil(cell_len(text) / max(sum(self._widths[column:]), _NARROWEST))
        self._sheet.set_row(self._line, points * lines + 3)
        self._sheet.merge_range(self._line, column, self._line, last, "", format_)
        self._text(column, text, format_)
        self._line += 1

    def _put(self, column: int, cell: Cell, look: str, is_right: bool, is_indented: bool) -> None:
        align = "right" if is_right else "indented" if is_indented else "left"
        if isinstance(cell, int | Decimal) and fits_a_spreadsheet(cell):
            places = -int(cell.as_tuple().exponent) if isinstance(cell, Decimal) else 0
            pattern = "#,##0." + "0" * places if places > 0 else "#,##0"
            self._sheet.write_number(self._line, column, cell, self._format(look, pattern, "right"))
        elif isinstance(cell, date) and not isinstance(cell, datetime) and cell >= _FIRST_DATE:
            self._sheet.write_datetime(self._line, column, cell, self._format(look, "yyyy-mm-dd", align))
        else:
            tone = cell.tone if isinstance(cell, Badge) else None
            text = cell if isinstance(cell, str) else as_text(cell)
            # Excel shows a long cell of the format Text as ####.
            self._text(column, text, self._format(look, "@" if len(text) < 256 else "General", align, tone))

    def _text(self, column: int, text: str, format_: Any) -> None:
        if not text.isascii():
            text = text.encode(errors="backslashreplace").decode()
        if len(text) > CELL_CHARACTERS // 2:
            text = _cut(text)
        if text.startswith("<r>"):  # XlsxWriter would take it for its own markup, and not escape it.
            self._sheet.write_rich_string(self._line, column, text[0], text[1], text[2:], format_)
        else:
            self._sheet.write_string(self._line, column, text, format_)

    def _new_format(
        self, look: str, pattern: str = "General", align: str = "left", tone: Tone | None = None
    ) -> Any:
        properties = {"font_color": _INK, "valign": "vcenter", "num_format": pattern, **_LOOKS[look]}
        properties |= {"align": "left", "indent": 1} if align == "indented" else {"align": align}
        if tone:
            properties |= dict(zip(("font_color", "bg_color"), _TONES[tone], strict=True))
        return self._workbook.add_format(properties)

    def _free_names(self, title: str) -> Iterator[str]:
        taken = {sheet.name.lower() for sheet in self._workbook.worksheets()}
        stem = re.sub(r"[\[\]:*?/\\'\x00-\x1f]", " ", title).strip() or "-"
        for number in range(1, len(taken) + 2):
            suffix = f" ({number})" * (number > 1)
            if (name := stem[: _NAME_CHARACTERS - len(suffix)] + suffix).lower() not in taken:
                yield name


def _widths(header: Sequence[str], rows: Sequence[Row]) -> list[int]:
    """A header may take two lines, and has a filter's button. Later rows may have longer numbers."""
    widths = [max(map(cell_len, label.split() or [""])) + 4 for label in header]
    widths = [max(width, cell_len(label) // 2 + 4) for width, label in zip(widths, header, strict=True)]
    for row in rows:
        for column, cell in enumerate(row):
            shown = max(len(f"{cell:,}"), 12) if isinstance(cell, Decimal) else cell_len(as_text(cell))
            widths[column] = max(widths[column], shown + 3)
    return [min(max(width, _NARROWEST), _WIDEST) for width in widths]


def _cut(text: str) -> str:
    """Excel counts in UTF-16, and will not open a file with a longer cell."""
    units = text.encode("utf-16-le")
    if len(units) <= 2 * CELL_CHARACTERS:
        return text
    mark = f"… [{len(text):,}]"
    return units[: 2 * (CELL_CHARACTERS - len(mark))].decode("utf-16-le", "ignore") + mark
