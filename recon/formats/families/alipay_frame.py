"""One file of an Alipay bill: a table between a preamble and a footer, whose lines begin with `#`."""

import hashlib
import re
import unicodedata
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import date, timedelta
from itertools import takewhile
from pathlib import Path
from typing import Self

import polars as pl

from recon.formats.contract import Expected
from recon.formats.readers import delimited, proofs, text, trailed
from recon.formats.readers.cells import Cells
from recon.formats.readers.delimited import Header
from recon.model.dialect import Dialect
from recon.model.errors import IncompleteError

_PREAMBLE_CHARS = 8192
_FOOTER_ROWS = 10
_ACCOUNT = re.compile(r"#\s*账号:\s*\[?(\d+)")
_PERIOD = re.compile(r"#\s*起始日期:\s*\[(.+?)\]\W*终止日期:\s*\[(.+?)\]")
_EXPORTED = "#导出时间".encode()


@dataclass(frozen=True)
class Subject:
    """Whose bill it is, and from when until when."""

    account: str
    start: str
    end: str

    def __str__(self) -> str:
        return f"account {self.account} from {self.start} to {self.end}"


@dataclass(frozen=True)
class Frame:
    path: Path
    header: Header
    names: dict[str, str]
    """The file's own spelling of each field's column."""
    subject: Subject
    footer: tuple[str, ...]

    @classmethod
    def read(cls, path: Path, columns: dict[str, tuple[str, ...]], expected: Expected) -> Self:
        """Refuses a bill of another account or day."""
        first = next(iter(columns.values()))
        header = delimited.find_header(path, lambda header: bool(header.find(*first)), first[0])
        last = [_plain(",".join(row)) for row in trailed.last_rows(path, header, _FOOTER_ROWS)]
        footer = tuple(takewhile(lambda line: line.startswith("#"), reversed(last)))
        names = {field: header.require(*spellings) for field, spellings in columns.items()}
        return cls(path, header, names, _subject(path, expected), footer)

    def rows(self, dialect: Dialect) -> Iterator[Cells]:
        """The rows above the footer."""
        has_ended = False
        for cells in trailed.read_cells(self.path, self.header, dialect, quoting=self._has_quoted_cells()):
            first = cells.frame.to_series().str.strip_chars_start()
            is_footer = first.str.starts_with("#").fill_null(False)
            if has_ended or is_footer.any():
                is_late = (is_footer.cum_max() | has_ended) & ~is_footer
                cells.refuse(is_late, first.name, "below the footer; a file holds one bill")
                has_ended = True
            if not is_footer.all():
                yield cells.where(~is_footer)

    def digest(self) -> bytes:
        """Of all but the time of export, which a second download of the same bill may change."""
        digest = hashlib.sha256()
        with self.path.open("rb") as file:
            for line in file:
                if not line.startswith(_EXPORTED):
                    digest.update(line)
        return digest.digest()

    def last_line(self) -> int:
        return delimited.count_lines(self.path, self.header)

    def _has_quoted_cells(self) -> bool:
        """A quote inside a product's name is plain text, unless whole cells are quoted."""
        edge = f"[{self.header.separator}\r]"
        quoted = pl.first().str.contains(rf'(^|{edge}) *"([^"]|"")*" *($|{edge})')
        return bool(pl.scan_lines(self.path, glob=False).select(quoted.any()).collect().item())


def head(path: Path) -> str:
    return _plain(text.head(path)[:_PREAMBLE_CHARS])


def _plain(line: str) -> str:
    """With ASCII in place of full-width colons, commas and brackets."""
    return unicodedata.normalize("NFKC", line)


def _subject(path: Path, expected: Expected) -> Subject:
    top = head(path)
    account, period = _ACCOUNT.search(top), _PERIOD.search(top)
    if not account or not period:
        raise IncompleteError("the lines #账号 and #起始日期 are not both above the header", 1)
    subject = Subject(account[1], period[1], period[2])
    lines = [top.count("\n", 0, found.start()) + 1 for found in (account, period)]
    proofs.check_account(expected, lines[0], subject.account, subject.account.removesuffix("0156"))
    day = expected.business_date
    if day and (subject.start, subject.end) != (midnight(day), midnight(day + timedelta(days=1))):
        raise IncompleteError(f"this is the bill of {subject}, not of {day}", lines[1])
    return subject


def midnight(day: date) -> str:
    return f"{day:%Y年%m月%d日} 00:00:00"
