"""CSV that a spreadsheet opens without changing a cell, and without running one.

Such a cell is written after an apostrophe. To read it back, drop one leading apostrophe from any cell.
"""

import codecs
import csv
import re
from collections.abc import Iterable, Iterator, Sequence
from datetime import date
from decimal import Decimal
from io import StringIO

from recon.reports.tables import Cell, Row, as_text, fits_a_spreadsheet

_CHUNK_CHARACTERS = 1 << 16
_MONTH = "(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]{0,6}"
_AT_RISK = re.compile(
    rf"""
    [\s=+\-@＝＋－＠'\#]                                            # a formula or an error, or the mark
    | (?:true|false)\s*+\Z
    | (?=\D*+\d) (?:{_MONTH}|[ap]m?|[\W\detz年月日时分秒])++\Z      # a number, a date or a time
    """,
    re.IGNORECASE | re.VERBOSE,
)


def chunks(header: Sequence[str], rows: Iterable[Row]) -> Iterator[bytes]:
    """UTF-8 with a byte order mark, without which Excel garbles Chinese."""
    yield codecs.BOM_UTF8
    buffer = StringIO()
    writer = csv.writer(buffer)
    writer.writerow(map(_guarded, header))
    for row in rows:
        writer.writerow(map(_guarded, row))
        if buffer.tell() >= _CHUNK_CHARACTERS:
            yield _drained(buffer)
    yield _drained(buffer)


def _guarded(cell: Cell) -> str:
    text = as_text(cell)
    if isinstance(cell, int | Decimal):
        return text if fits_a_spreadsheet(cell) else f"'{text}"
    return text if isinstance(cell, date) or not _AT_RISK.match(text) else f"'{text}"


def _drained(buffer: StringIO) -> bytes:
    text = buffer.getvalue()
    buffer.seek(0)
    buffer.truncate()
    return text.encode(errors="backslashreplace")
