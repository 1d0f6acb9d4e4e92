"""The headers and footers of PayPal's settlement report, which must add up to the rows between them."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field

import polars as pl

from recon.formats.contract import Expected
from recon.formats.readers import proofs, times
from recon.model.errors import IncompleteError

# The figures of an SF or RF record, and their places. Between them stand balances.
FIGURES = {"gross credits": 2, "gross debits": 3, "fee credits": 4, "fee debits": 5, "rows": 18}
_FEES = ("fee credits", "fee debits")

Sums = Counter[tuple[str, str]]
"""By currency and figure, in the report's hundredths."""


@dataclass
class _Span:
    """A file, a section or the whole report, from its header up to its count."""

    name: str
    sums: Sums = field(default_factory=Counter)
    summed_up: set[str] = field(default_factory=set)


# The span that each record opens, sums up in one currency, or closes with a count.
_HEADERS = {"RH": "report", "FH": "file", "SH": "section"}
_TOTALS = {"RF": "report", "SF": "section"}
_COUNTS = {"RC": "report", "FF": "file", "SC": "section"}


class Footers:
    """Follows a report from file to file. Faults wait for `check`, so that the rows can still be shown."""

    def __init__(self, expected: Expected) -> None:
        self.account: str | None = None
        """Of the current section."""
        self.file = ""
        self._expected = expected
        self._report_account = ""
        self._open: dict[str, _Span] = {}
        self._is_over = False
        self._line = 1
        self._fault: IncompleteError | None = None

    def add_rows(self, sums: Sums, line: int) -> None:
        self._line = line
        for name in _HEADERS.values():
            if span := self._span(name, "SB"):
                span.sums.update(sums)

    def add_record(self, record: Sequence[str], line: int) -> None:
        self._line, tag = line, record[0].upper()
        if tag in _HEADERS:
            self._begin(tag, record)
        elif tag in _TOTALS:
            self._sum_up(tag, record)
        elif tag in _COUNTS:
            self._close(tag, record[1])
        else:
            raise IncompleteError(f"{record[0][:80]!r} is not a type of record in a settlement report", line)

    def end_file(self) -> None:
        if self._open.pop("file", None):
            self._note("the file does not end with its count (FF); it is cut, so fetch it again")

    def check(self) -> None:
        if self._open:
            self._note("the report does not end with its footers (RF, RC); a later part is missing")
        if self._fault:
            raise self._fault

    def _begin(self, tag: str, record: Sequence[str]) -> None:
        name = _HEADERS[tag]
        if self._is_over:
            raise IncompleteError("a second report follows the first; a day has one", self._line)
        if name in self._open:
            self._note(f"a {name} begins before the last one has ended with its count")
        if tag == "RH":
            self._report_account = record[3]
        elif tag == "SH":
            self.account = record[3]
            self._span("report", tag)
            proofs.check_account(self._expected, self._line, self.account, self._report_account)
            self._check_period(record[1], record[2])
        self._open[name] = _Span(name)

    def _sum_up(self, tag: str, record: Sequence[str]) -> None:
        if span := self._span(_TOTALS[tag], tag):
            currency = record[1].upper()
            span.summed_up.add(currency)
            stated = {figure: record[place] for figure, place in FIGURES.items()}
            # Public reports differ on which of the two comes first. The rows' own marks give the direction.
            if [stated[figure] for figure in _FEES] == [str(span.sums[currency, f]) for f in _FEES[::-1]]:
                stated = {figure: text for figure, text in stated.items() if figure not in _FEES}
            for figure, text in stated.items():
                self._compare(f"{tag} gives {currency} {figure}", text, span.sums[currency, figure])

    def _close(self, tag: str, count: str) -> None:
        if span := self._span(_COUNTS[tag], tag):
            del self._open[span.name]
            rows = sum(total for (_, figure), total in span.sums.items() if figure == "rows")
            self._compare(f"{tag} gives the {span.name}'s rows", count, rows)
            missing = {currency for currency, _ in +span.sums} - span.summed_up
            if missing and span.name != "file":
                self._note(f"the {span.name} ends with no footer for {min(missing)}")
        self._is_over |= tag == "RC"

    def _span(self, name: str, tag: str) -> _Span | None:
        if name not in self._open:
            self._note(f"{tag} stands outside any {name}; its header ({name[0].upper()}H) is missing")
        return self._open.get(name)

    def _compare(self, what: str, stated: str, found: int) -> None:
        if not (stated.isdecimal() and int(stated) == found):
            cause = f"{what} as {stated[:80] or 'nothing'}, but the rows come to {found}"
            self._note(f"{cause}; the report is cut or altered")

    def _check_period(self, start: str, end: str) -> None:
        """By the report's own clock, whatever the scope's zone."""
        if day := self._expected.business_date:
            walls = pl.Series([re.sub(r" [+-]\d{4}$", "", time) for time in (start, end)])
            if not times.read(walls, "UTC", "month-first").dt.date().eq_missing(day).all():
                cause = f"the period is {start} to {end}, so this is not the bill of {day}"
                raise IncompleteError(cause, self._line)

    def _note(self, cause: str) -> None:
        self._fault = self._fault or IncompleteError(cause, self._line, self.file)
