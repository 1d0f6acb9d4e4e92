"""The two lines that end each of WeChat Pay's bills: the names of its totals, then their values."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from decimal import Decimal, InvalidOperation
from pathlib import Path
from typing import Self

from recon.formats.readers import delimited, trailed
from recon.formats.readers.cells import Cells
from recon.formats.readers.delimited import Header
from recon.model.errors import IncompleteError

TIMEZONE = "Asia/Shanghai"
MARKER = "`"


@dataclass(frozen=True)
class Summary:
    first_name: str
    stated: dict[str, str]
    _lines: list[int] = field(default_factory=list)
    """The first few of those that `details` has met, from the summary on."""

    @classmethod
    def read(cls, path: Path, header: Header, first_name: str) -> Self:
        """Read before any row, so that a cut bill is refused at once."""
        names, values = [[], [], *trailed.last_rows(path, header, 2)][-2:]
        if names[:1] != [first_name] or len(names) != len(values):
            cause = f"the bill does not end with its summary ({first_name}…); it is cut, so fetch it again"
            raise IncompleteError(cause, delimited.count_lines(path, header))
        return cls(first_name, {n: v.removeprefix(MARKER) for n, v in zip(names, values, strict=True)})

    def details(self, cells: Cells, first: str, later: str) -> Cells:
        """The rows above the summary, whose lines are too short to reach the column `later`."""
        if not self._lines and cells.frame[later].ne("").all(ignore_nulls=False):
            return cells
        begins = cells.text(first).str.starts_with(self.first_name).fill_null(False)
        in_summary = begins.cum_max() | bool(self._lines)
        self._lines.extend(cells.lines.filter(in_summary).head(3))
        return cells.where(~in_summary)

    def check(self, found: Mapping[tuple[str, ...], Decimal]) -> None:
        """`found` has what the rows come to, under all the spellings of each total."""
        line = self._lines[-1] if self._lines else None
        if len(self._lines) != 2:
            raise IncompleteError("rows follow the summary; a file holds one bill", line)
        for spellings, actual in found.items():
            names = [name for name in spellings if name in self.stated]
            if actual and not names:
                raise IncompleteError(f"the summary lacks {spellings[0]}", line)
            for name in names:
                if not _equals(self.stated[name], actual):
                    cause = f"the summary gives {name} as {self.stated[name]}, but the rows come to {actual}"
                    raise IncompleteError(f"{cause}; the bill is cut or altered", line)


def _equals(stated: str, actual: Decimal) -> bool:
    try:
        return Decimal(stated) == actual
    except InvalidOperation:
        return False
