"""A batch of text cells, and the strict readings of them that all formats share."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Self

import polars as pl

from recon.formats import amounts, times
from recon.model.entry import CURRENCY
from recon.model.errors import IncompleteError
from recon.model.money import EXPONENTS
from recon.model.source import Dialect

_SCIENTIFIC = r"^[0-9](?:[.,][0-9]+[eE]\+?|[eE]\+)[0-9]+$"
# What database tools print for a null. As an id, it would pair unrelated rows.
_NULLS = ["", "NULL", "null", "\\N"]


@dataclass(frozen=True)
class Cells:
    """Each reading tries the usual spelling first, and the slower ones only where that fails."""

    frame: pl.DataFrame
    lines: pl.Series
    dialect: Dialect
    separator: str = ","

    def where(self, keep: pl.Series) -> Self:
        if keep.all(ignore_nulls=False):
            return self
        return replace(self, frame=self.frame.filter(keep), lines=self.lines.filter(keep))

    def refuse(self, wrong: pl.Series, column: str, cause: str) -> None:
        """Raise for the first wrong row, if there is one."""
        if wrong.any():
            row = wrong.arg_true()[0]
            value = (self.frame[column][row] or "").strip()
            found = f"is {value[:80]!r}" if value else "is empty"
            raise IncompleteError(f"{column} {found}, {cause}", self.lines[row])

    def text(self, column: str) -> pl.Series:
        cell = pl.col(column).str.strip_chars()
        return self.frame.select(cell).select(pl.when(~pl.first().is_in(_NULLS)).then(pl.first())).to_series()

    def ids(self, column: str) -> pl.Series:
        text = self.text(column)
        self.refuse(
            text.str.contains(_SCIENTIFIC),
            column,
            "an id that a spreadsheet has turned into a number; export it again as text",
        )
        return text

    def words(self, column: str, meanings: Mapping[str, str], dtype: pl.Enum, cause: str) -> pl.Series:
        """Map a column with few distinct values, ignoring case and padding."""
        cells = self.frame[column]
        if cells.has_nulls():
            cells = cells.fill_null("")
        spellings = [cells[0]] if len(cells) and (cells == cells[0]).all() else cells.unique().to_list()
        found = [meanings.get(spelling.strip().lower()) for spelling in spellings]
        index = cells.cast(pl.Enum(spellings)).to_physical()
        words = pl.Series(column, found, dtype).gather(index)
        self.refuse(words.is_null(), column, cause)
        return words

    def currencies(self, column: str) -> pl.Series:
        codes = {code.lower(): code for code in EXPONENTS}
        return self.words(column, codes, CURRENCY, "where an ISO 4217 code such as CNY belongs")

    def money(self, column: str, currencies: pl.Series, *, optional: bool = False) -> pl.Series:
        """Minor units of each row's own currency."""
        codes = currencies.unique().to_list()
        if self.dialect.amount_unit == "minor":
            units = self._minor_units(column, 0)
        else:
            units = pl.Series(column, dtype=pl.Int64).clear(len(currencies))
            for exponent in {EXPONENTS[code] for code in codes}:
                applies = currencies.is_in([code for code in codes if EXPONENTS[code] == exponent])
                units = self._minor_units(column, exponent).zip_with(applies, units)
        if units.has_nulls():
            self._refuse_unread_money(column, units.is_null(), optional=optional)
        return units

    def instants(self, column: str, timezone: str) -> pl.Series:
        instants = times.usual(self.frame[column], timezone)
        if instants.null_count() == self.frame[column].null_count():
            return instants.cast(pl.Datetime("us", "UTC"))
        text = self.text(column)
        order = self.dialect.date_order
        instants = times.any_spelling(text, timezone, order or "day-first")
        if not order and text.str.contains(r"^\d{1,2}\D").any():
            other = times.any_spelling(text, timezone, "month-first")
            cause = 'which reads two ways; set date_order = "day-first" or "month-first"'
            self.refuse(instants != other, column, cause)
            instants = instants.fill_null(other)
        cause = f"which is not a time in {timezone}; write it as 2026-12-01 09:30:00"
        self.refuse(instants.is_null() & text.is_not_null(), column, cause)
        return instants

    def _minor_units(self, column: str, exponent: int) -> pl.Series:
        cells, mark = self.frame[column], self.dialect.decimal_mark
        two_ways = 'which reads two ways; set decimal_mark = "." or ","'
        # Semicolons are what spreadsheets write where the comma is the decimal mark.
        if mark is None and self.separator == ";":
            self.refuse(amounts.reads_two_ways(cells, "."), column, two_ways)
        if mark != ",":
            units = amounts.minor_units(cells, exponent)
            if units.null_count() == cells.null_count():
                return units
        if mark is None:
            self.refuse(amounts.reads_two_ways(cells, ","), column, two_ways)
        return amounts.minor_units(amounts.plainly(cells, mark), exponent)

    def _refuse_unread_money(self, column: str, unread: pl.Series, *, optional: bool) -> None:
        text = self.text(column)
        unit = "minor units have" if self.dialect.amount_unit == "minor" else "its currency has"
        too_fine = text.str.contains(rf"^[+-]?\d{{0,{amounts.MAX_WHOLE_DIGITS}}}[.,]\d+$")
        if self.dialect.decimal_mark is None:
            self.refuse(unread & too_fine, column, f"with more decimals than {unit}")
        wrong = unread & text.is_not_null() if optional else unread
        self.refuse(wrong, column, "where an amount such as 12.50 belongs")
