"""Excel workbooks, with or without a password. A line is a sheet's row."""

import re
import struct
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass
from io import BytesIO
from pathlib import Path

import fastexcel
import polars as pl

from recon.formats.readers import delimited, sheet_xml, unpack
from recon.formats.readers.cells import Cells, with_decimal_mark
from recon.formats.readers.delimited import Header
from recon.model.dialect import Dialect
from recon.model.errors import IncompleteError
from recon.model.settings import secret

MAX_BYTES = 512 << 20
_DIGITS_KEPT = 15
_DATE = r"^\d{4}-\d\d-\d\d 00:00:00$"


@dataclass(frozen=True)
class Sheet:
    book: fastexcel.ExcelReader
    name: str
    header: Header
    texts: pl.DataFrame
    first_column: int
    flaws: list[sheet_xml.Flaw]

    def read_cells(self, columns: Collection[str], ids: Collection[str], dialect: Dialect) -> Iterator[Cells]:
        """Every column, so that a label of totals is seen wherever it stands."""
        names = self.header.unique_names
        read = {self.first_column + names.index(name): name for name in columns}
        for flaw in self.flaws:
            if flaw.row > self.header.line and flaw.column in read:
                raise IncompleteError(f"{read[flaw.column]} {flaw.cause}", flaw.row)
        # Only a number can be read as true or false, which tells it from digits that are text.
        numbers = _load(self.book, self.name, "boolean").to_polars()
        frame = pl.DataFrame(
            _as_shown(text, number.is_not_null(), dialect).alias(name)
            for name, text, number in zip(names, self.texts, numbers, strict=True)
        ).slice(self.header.line)
        for start in range(0, frame.height, delimited.BATCH_ROWS):
            batch = frame.slice(start, delimited.BATCH_ROWS)
            lines = pl.int_range(batch.height, eager=True) + self.header.line + start + 1
            cells = delimited.without_empty_rows(Cells(batch, lines, dialect))
            for name in ids:
                cause = "an id that a spreadsheet has turned into a date; export it again as text"
                cells.refuse(cells.frame[name].str.contains(_DATE), name, cause)
            yield cells


def find_sheet(path: Path, dialect: Dialect, is_header: Callable[[Header], bool], wanted: str) -> Sheet:
    """The sheet that `sheet` names, or else the only one with a header that `is_header` accepts."""
    content = _unlocked(path, dialect)
    try:
        book = fastexcel.read_excel(content)
        names = [name for name in book.sheet_names if dialect.sheet in (None, name)]
        found = [sheet for name in names if (sheet := _sheet(book, content, name, is_header))]
    except fastexcel.FastExcelError as error:
        cause = re.sub(r"\n.*", "", str(error))
        raise IncompleteError(f"the workbook is cut or damaged ({cause})") from error
    if not names:
        raise IncompleteError(f"`sheet` names {dialect.sheet!r}, but there are {', '.join(book.sheet_names)}")
    if not found:
        raise IncompleteError(f"found no header with {wanted} on {', '.join(names)}", 1)
    if len(found) > 1:
        titles = " and ".join(sheet.name for sheet in found)
        raise IncompleteError(f"the sheets {titles} each hold a table; name one with `sheet`")
    return found[0]


def _unlocked(path: Path, dialect: Dialect) -> bytes:
    """In memory, so that what a password protects is never written out."""
    if path.stat().st_size > MAX_BYTES:
        raise IncompleteError(f"a workbook may have at most {MAX_BYTES >> 20} MiB; export it as CSV")
    content = path.read_bytes()
    if content.startswith(unpack.ZIP):
        return content
    import msoffcrypto  # Slow to load, and seldom needed.
    from msoffcrypto.exceptions import DecryptionError, FileFormatError, ParseError

    try:
        office = msoffcrypto.OfficeFile(BytesIO(content))
        if office.format != "ooxml":
            # The library gives its error cells as empty, and only in xlsx can they be found.
            cause = "this is an old .xls workbook, in which an error would pass for an empty cell"
            raise IncompleteError(f"{cause}; save it as .xlsx or CSV")
        if not dialect.password_env:
            cause = "the workbook has a password; name the environment variable that holds it"
            raise IncompleteError(f"{cause} with `password_env`, or `inspect --password-env`")
        office.load_key(password=secret(dialect.password_env))
        office.decrypt(plain := BytesIO())
    except DecryptionError as error:
        cause = f"the password in {dialect.password_env} does not open the workbook, or it is damaged"
        raise IncompleteError(cause) from error
    except (FileFormatError, ParseError, OSError, LookupError, ValueError, struct.error) as error:
        raise IncompleteError(f"the workbook is cut or damaged ({error})") from error
    return plain.getvalue()


def _sheet(
    book: fastexcel.ExcelReader, content: bytes, name: str, is_header: Callable[[Header], bool]
) -> Sheet | None:
    flaws = sheet_xml.flaws(content, name)
    loaded = _load(book, name, "string")
    texts = loaded.to_polars()
    for line, row in enumerate(texts.head(delimited.HEAD_LINES).rows(), 1):
        if is_header(header := Header(line, tuple((cell or "").strip() for cell in row))):
            return Sheet(book, name, header, texts, loaded.selected_columns[0].absolute_index, flaws)
    return None


def _load(book: fastexcel.ExcelReader, name: str, dtype: fastexcel.DType) -> fastexcel.ExcelSheet:
    return book.load_sheet(name, header_row=None, skip_rows=0, dtypes=dtype)


def _as_shown(text: pl.Series, is_number: pl.Series, dialect: Dialect) -> pl.Series:
    """Numbers without the noise of floats. One that has lost digits is written so that no id passes."""
    if not is_number.any():
        return text
    number = pl.first().cast(pl.Float64, strict=False)
    shown = (
        pl.when(number.abs() >= 10**_DIGITS_KEPT)
        .then(number.cast(pl.String).str.replace(r"e\+?", "E+"))
        .otherwise(
            # Past 12 whole digits, rounding could reach the minor units.
            pl.when(number.abs() < 10**12)
            .then(number.round_sig_figs(_DIGITS_KEPT))
            .otherwise(number)
            .cast(pl.String)
            .str.strip_suffix(".0")
        )
    )
    written = pl.when(number.is_not_null() & is_number).then(with_decimal_mark(shown, dialect))
    return text.to_frame().select(written.otherwise(pl.first())).to_series()
