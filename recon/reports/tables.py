"""A document as plain tables, which each writer lays out in its own way."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from datetime import date, datetime
from decimal import Decimal
from itertools import chain, islice
from typing import Literal

from recon.words import Language

Tone = Literal["good", "warning", "bad", "quiet"]

# A spreadsheet keeps this many digits of a number, and turns the rest into zeros.
_EXACT_DIGITS = 15
_SAMPLED_ROWS = 200


@dataclass(frozen=True)
class Badge:
    """A word that stands out, such as a state."""

    text: str
    tone: Tone


Cell = str | int | Decimal | date | datetime | Badge | None
"""Ids are `str`, counts are `int`, and money is a `Decimal` of major units."""
Row = Sequence[Cell]


@dataclass(frozen=True)
class Table:
    title: str
    header: Sequence[str]
    rows: Iterable[Row]
    """Read once, and never held."""
    totals: Sequence[Row] = ()
    note: str = ""
    empty: str = ""
    """What to say when there are no rows."""
    folded: int = 0
    """How many of the last columns a page, which is only so wide, puts on a line under their row."""

    def sampled(self) -> tuple[list[Row], Iterator[Row]]:
        """The first rows, to lay the columns out by, and then all of them."""
        rows = iter(self.rows)
        sample = list(islice(rows, _SAMPLED_ROWS))
        return sample, chain(sample, rows)

    def numeric_columns(self, sample: Sequence[Row]) -> set[int]:
        rows = (*sample, *self.totals)
        return {n for row in rows for n, cell in enumerate(row) if isinstance(cell, int | Decimal)}


@dataclass(frozen=True)
class Document:
    title: str
    subtitle: str
    language: Language
    tables: Sequence[Table]
    facts: Sequence[tuple[str, str]] = ()
    """Labels and values, under the title."""
    notices: Sequence[Badge] = ()
    """Sentences that a reader must not miss."""


def fits_a_spreadsheet(number: int | Decimal) -> bool:
    if isinstance(number, int):
        return len(str(abs(number))) <= _EXACT_DIGITS
    return len(number.as_tuple().digits) <= _EXACT_DIGITS


def as_text(cell: Cell) -> str:
    """Exactly, and without grouping. A time keeps its offset, for which a spreadsheet has no place."""
    match cell:
        case None:
            return ""
        case Badge():
            return cell.text
        case Decimal():
            return f"{cell:f}"
        case datetime():
            return cell.isoformat(" ", "seconds")
    return str(cell)
