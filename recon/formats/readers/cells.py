"""A batch of text cells, and the strict readings of them that all formats share."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Self

import polars as pl

from recon.formats.readers import amounts, times
from recon.model.dialect import Dialect
from recon.model.entry import CURRENCY
from recon.model.errors import IncompleteError
from recon.model.money import EXPONENTS

Converter = Callable[[pl.Series], pl.Series]

_SAMPLE_ROWS = 1000
_PADDING = " \t\r\n\u00a0\u3000"
_KEPT_AS_TEXT = r"""^(?:[`'](.*)|="(.*)")$"""
_AS_NUMBER = r"^[0-9](?:[.,][0-9]+[eE]\+?|[eE]\+)[0-9]+$"
_AS_FLOAT = r"^[0-9]+\.0+$"
# A spreadsheet keeps 15 digits of a number.
_ROUNDED = r"^[0-9]{15}0{3,}$"
_DAMAGED_ID = "an id that a spreadsheet has turned into a number; export it again as text"
# What tools and people put in an empty cell. As an id, it would pair unrelated rows.
_NULLS = pl.Series([["", "NULL", "null", "\\N", "None", "NaN", "nan", "N/A", "n/a", "-", "--"]])
_CODES = {code.lower(): code for code in EXPONENTS}


@dataclass(frozen=True)
class Cells:
    frame: pl.DataFrame
    lines: pl.Series
    dialect: Dialect
    separator: str = ","
    marker: str = ""
    """What the sender puts before each cell to keep spreadsheets from converting it."""

    def where(self, keep: pl.Series) -> Self:
        if keep.all(ignore_nulls=False):
            return self
        return replace(self, frame=self.frame.filter(keep), lines=self.lines.filter(keep))

    def refuse(self, wrong: pl.Series, column: str, cause: str) -> None:
        """Raise for the first wrong row, if there is one."""
        if wrong.any():
            row = wrong.arg_true()[0]
            value = (self.frame[column][row] or "").strip().removeprefix(self.marker)
            found = f"is {value[:80]!r}" if value else "is empty"
            raise IncompleteError(f"{column} {found}, {cause}", self.lines[row])

    def text(self, column: str) -> pl.Series:
        return self._clean(self.frame[column])

    def ids(self, column: str, rows: pl.Series | None = None) -> pl.Series:
        cells = self.frame[column] if rows is None else _only(self.frame[column], rows)
        text = self._clean(cells)
        if self._is_marked(cells):
            return text
        if text.str.contains("[`'=.+]").any():
            text = self._clean(text.str.replace(_KEPT_AS_TEXT, "${1}${2}"))
            self.refuse(text.str.contains(_AS_NUMBER), column, _DAMAGED_ID)
        long = text.head(_SAMPLE_ROWS).str.extract(r"^[0-9]{18,}$", 0).drop_nulls()
        if long.n_unique() > 1 and long.str.contains(_ROUNDED).all():
            self.refuse(text.str.contains(_ROUNDED), column, _DAMAGED_ID)
        return text

    def exported_ids(self, column: str) -> pl.Series:
        """Ids in the user's own table, which a script may have taken through floats. No channel does."""
        text = self.ids(column)
        # Beside an order such as 662715.1, a suffix of .0 is the merchant's own.
        if text.str.contains(".0", literal=True).any() and not text.str.contains(r"^[0-9]+\.0*[1-9]").any():
            self.refuse(text.str.contains(_AS_FLOAT), column, _DAMAGED_ID)
        return text

    def words(self, column: str, meanings: Mapping[str, str], dtype: pl.Enum) -> pl.Series:
        """Look cells up in any letter case. What has no meaning is null."""

        def look_up(text: pl.Series) -> pl.Series:
            return (
                self._clean(text)
                .str.to_lowercase()
                .replace_strict(meanings, default=None, return_dtype=dtype)
            )

        words = self._read(column, look_up)
        return (
            words.fill_null(meanings[""]).zip_with(self.text(column).is_null(), words)
            if "" in meanings
            else words
        )

    def among(self, column: str, values: Iterable[str]) -> pl.Series:
        wanted = tuple(value.strip().lower() for value in values)
        found = self._read(column, lambda text: self._clean(text).str.to_lowercase().is_in(wanted))
        return found.fill_null("" in wanted)

    def currencies(self, column: str) -> pl.Series:
        codes = self.words(column, _CODES, CURRENCY)
        self.refuse(codes.is_null(), column, "where an ISO 4217 code such as CNY belongs")
        return codes

    def money(self, column: str, currencies: pl.Series, *, optional: bool = False) -> pl.Series:
        """Minor units of each row's own currency."""
        in_minor_units = self.dialect.amount_unit == "minor"
        styles: dict[tuple[int, str], list[str]] = {}
        for code in currencies.unique():
            styles.setdefault((0 if in_minor_units else EXPONENTS[code], amounts.signs_of(code)), []).append(
                code
            )
        units = pl.Series(dtype=pl.Int64)
        for (exponent, signs), codes in styles.items():
            read = self._read(
                column,
                partial(
                    amounts.read,
                    exponent=exponent,
                    signs=signs,
                    decimal_mark=self.dialect.decimal_mark,
                    doubtful_marks=self._doubtful_marks,
                ),
            )
            units = read.zip_with(currencies.is_in(codes), units) if len(units) else read
        if units.has_nulls():
            self._refuse_money(column, self._unread(column, units) if optional else units.is_null())
        return units

    def instants(self, column: str, timezone: str) -> pl.Series:
        instants = self._read(
            column, partial(times.read, timezone=timezone, date_order=self.dialect.date_order)
        )
        if (unread := self._unread(column, instants)).any():
            unread &= ~self.text(column).str.starts_with("0000-00-00")  # How MySQL says never.
            either = times.read(self.text(column), timezone, self.dialect.date_order or "day-first")
            self.refuse(
                unread & either.is_not_null(),
                column,
                'which reads two ways; set date_order = "day-first" or "month-first"',
            )
            self.refuse(unread, column, f"which is not a time in {timezone}; write it as 2026-12-01 09:30:00")
        return instants

    @property
    def _doubtful_marks(self) -> str:
        """Semicolons are what spreadsheets write where the dot groups thousands."""
        return "" if self.dialect.decimal_mark else ",." if self.separator == ";" else ","

    def _clean(self, cells: pl.Series) -> pl.Series:
        text = cells.str.strip_chars(_PADDING + self.marker if self.marker else None)
        if (text.str.len_bytes() <= len("NULL")).any():
            return _only(text, ~text.is_in(_NULLS))
        return text

    def _is_marked(self, cells: pl.Series) -> bool:
        return bool(self.marker) and cells.str.starts_with(self.marker).all()

    def _read(self, column: str, reading: Converter) -> pl.Series:
        """Apply a reading that copes with padding. A value that fills most rows is read once."""
        cells = self.frame[column]
        sample = cells.head(_SAMPLE_ROWS)
        usual = sample.sort()[_SAMPLE_ROWS // 2] if len(cells) > _SAMPLE_ROWS else None
        if usual is not None and (sample == usual).sum() > _SAMPLE_ROWS // 2:
            is_unusual = cells.ne_missing(usual)
            values = reading(self._clean(pl.Series([usual]).append(cells.filter(is_unusual))))
            if len(values) == 1:
                return values.new_from_index(0, len(cells))
            return values.gather(is_unusual.cum_sum() * is_unusual)
        if not self.marker:
            return reading(cells)
        return reading(cells.str.slice(1) if self._is_marked(cells) else self._clean(cells))

    def _unread(self, column: str, values: pl.Series) -> pl.Series:
        if values.null_count() == self.frame[column].null_count():
            return pl.Series(dtype=pl.Boolean)
        return values.is_null() & self.text(column).is_not_null()

    def _refuse_money(self, column: str, unread: pl.Series) -> None:
        if not unread.any():
            return
        text = self.text(column)
        if not self.dialect.decimal_mark:
            marks = ",." if text.str.contains(",", literal=True).any() else self._doubtful_marks
            cause = 'which reads two ways; set decimal_mark = "." or ","'
            self.refuse(unread & amounts.reads_two_ways(text, marks), column, cause)
        unit = "minor units have" if self.dialect.amount_unit == "minor" else "its currency has"
        too_fine = rf"^[+-]?\d{{0,{amounts.MAX_WHOLE_DIGITS}}}[{self.dialect.decimal_mark or '.,'}]\d+$"
        self.refuse(unread & text.str.contains(too_fine), column, f"with more decimals than {unit}")
        cause = "in scientific notation, which may have lost digits; write it in full"
        self.refuse(unread & text.str.contains(r"^[+-]?[\d.,]+[eE][+-]?\d+$"), column, cause)
        self.refuse(unread, column, "where an amount such as 12.50 belongs, in the row's currency")


def with_decimal_mark(numbers: pl.Expr, dialect: Dialect) -> pl.Expr:
    """For the text of typed numbers, whose dot must not be taken to group thousands."""
    return numbers.str.replace(".", ",", literal=True) if dialect.decimal_mark == "," else numbers


def _only(cells: pl.Series, keep: pl.Series) -> pl.Series:
    return pl.select(pl.when(keep).then(cells)).to_series()
