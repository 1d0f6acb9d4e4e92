"""A document as one page, which loads nothing and runs nothing."""

import re
from collections.abc import Iterator, Sequence
from decimal import Decimal
from html import escape
from itertools import islice
from pathlib import Path

from markupsafe import Markup

from recon import words
from recon.reports.drafts import draft_of
from recon.reports.tables import Badge, Cell, Document, Row, Table, as_text

# A long table is laid out in pieces, each only when it comes into view.
PIECE_ROWS = 1000
_UNBROKEN_CHARACTERS = 40
_CONTROL = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")


def write(document: Document, target: Path) -> None:
    with draft_of(target) as draft, draft.open("wb") as file:
        file.writelines(chunks(document))


def chunks(document: Document) -> Iterator[bytes]:
    page = words.environment("recon.reports", document.language).get_template("document.html")
    for text in page.generate(document=document, pieces=_pieces, markup=_markup):
        yield text.encode(errors="backslashreplace")


def _pieces(rows: Iterator[Row]) -> Iterator[list[Row]]:
    return iter(lambda: list(islice(rows, PIECE_ROWS)), [])


def _markup(table: Table, rows: Sequence[Row]) -> Markup:
    """Not in the template, which takes several times as long for a cell."""
    width = len(table.header) - table.folded
    labels = [escape(label) for label in table.header[width:]]
    lines = []
    for row in rows:
        lines.append(f"<tr>{''.join(map(_cell, row[:width] if labels else row))}</tr>\n")
        pairs = zip(labels, row[width:], strict=False)
        if below := "".join(f"<span><i>{label}</i> {_text(cell)}</span> " for label, cell in pairs if cell):
            lines.append(f'<tr class="below"><td colspan="{width}">{below}</td></tr>\n')
    return Markup("".join(lines))


def _cell(cell: Cell) -> str:
    if cell is None:
        return "<td></td>"
    if isinstance(cell, int | Decimal):
        return f'<td class="n">{cell:,}</td>' if cell else f'<td class="n zero">{cell}</td>'
    text = _text(cell)
    if isinstance(cell, Badge):
        return f'<td><b class="{cell.tone}">{text}</b></td>'
    opening = '<td class="long">' if len(text) > _UNBROKEN_CHARACTERS else "<td>"
    return f"{opening}{text}</td>"


def _text(cell: Cell) -> str:
    text = cell if isinstance(cell, str) else as_text(cell)
    if not text.isprintable():  # Shown, since they would hide or reorder what is around them.
        text = _CONTROL.sub(lambda found: ascii(found[0])[1:-1], text)
    return escape(text, quote=False)
