"""What the workbook library does not tell of an xlsx sheet: its extent, and its broken cells."""

import re
import zipfile
from collections.abc import Iterator
from io import BytesIO
from typing import IO, NamedTuple
from xml.etree import ElementTree

from recon.formats.readers import unpack
from recon.model.errors import IncompleteError

# The library holds the whole rectangle up to the furthest cell in memory.
MAX_CELLS = 50_000_000
_BLOCK_BYTES = 1 << 20
_ERROR = re.compile(rb"""t=["']e["']""")
_NO_RESULT = re.compile(rb"f>(?:<(?:\w+:)?v ?/>|<(?:\w+:)?v></(?:\w+:)?v>)?</(?:\w+:)?c>")
_CELL = re.compile(rb"""\sr=["']([A-Z]+)(\d+)["'][^>]*""")
_WIDE_COLUMN = re.compile(rb"""r=["']([A-Z]{2,})\d""")
_ROW = re.compile(rb"""row r=["'](\d+)""")


class Flaw(NamedTuple):
    row: int
    column: int
    """From 0."""
    cause: str


def flaws(workbook: bytes, sheet: str) -> list[Flaw]:
    """The cells that the library would give as empty, though they are not. Refuses a vast sheet."""
    found: list[Flaw] = []
    rows, columns = 1, 26
    with unpack.open_zip(BytesIO(workbook), len(workbook)) as archive, _open(archive, sheet) as file:
        for xml in _whole_rows(file):
            rows = max([rows, *map(int, _ROW.findall(xml))])
            columns = max([columns, *(_index(name) + 1 for name in set(_WIDE_COLUMN.findall(xml)))])
            if rows * columns > MAX_CELLS:
                raise IncompleteError(f"a sheet may span at most {MAX_CELLS:,} cells; export it as CSV", rows)
            found += sorted(_flaws(xml))
    return found


def _flaws(xml: bytes) -> Iterator[Flaw]:
    if not _ERROR.search(xml) and not _NO_RESULT.search(xml):
        return
    cells = list(_CELL.finditer(xml))
    for cell, end in zip(cells, [*(cell.start() for cell in cells[1:]), len(xml)], strict=False):
        row, column = int(cell[2]), _index(cell[1])
        if _ERROR.search(cell[0]):
            yield Flaw(row, column, "holds an error such as #N/A; mend its formula")
        elif b't="str"' not in cell[0] and _NO_RESULT.search(xml, cell.end(), end):
            yield Flaw(row, column, "holds a formula without a result; open the workbook and save it again")


def _open(archive: zipfile.ZipFile, sheet: str) -> IO[bytes]:
    try:
        sheets = ElementTree.fromstring(archive.read("xl/workbook.xml")).iterfind(".//{*}sheet")
        attributes = next(element.attrib for element in sheets if element.get("name") == sheet)
        link = next(value for name, value in attributes.items() if name.endswith("}id"))
        links = ElementTree.fromstring(archive.read("xl/_rels/workbook.xml.rels"))
        target = next(element.attrib["Target"] for element in links if element.get("Id") == link)
        return archive.open(target[1:] if target.startswith("/") else f"xl/{target}")
    except (KeyError, StopIteration, ElementTree.ParseError) as error:
        raise IncompleteError(f"this is no xlsx workbook, or a damaged one ({error})") from error


def _whole_rows(file: IO[bytes]) -> Iterator[bytes]:
    pending: list[bytes] = []
    while block := file.read(_BLOCK_BYTES):
        rows, row_end, rest = block.rpartition(b"row>")
        if row_end:
            yield b"".join([*pending, rows])
            pending.clear()
        pending.append(rest)
    yield b"".join(pending)


def _index(letters: bytes) -> int:
    return sum((letter - ord("A") + 1) * 26**place for place, letter in enumerate(reversed(letters))) - 1
