"""The last rows of delimited text, where a bill states its totals, without reading the rest."""

from pathlib import Path

from recon.formats import delimited
from recon.formats.delimited import Header


def last_rows(path: Path, header: Header, count: int) -> list[list[str]]:
    """Without empty rows and empty cells, with which a spreadsheet pads them."""
    with path.open("rb") as file:
        file.seek(max(0, path.stat().st_size - delimited.HEAD_BYTES))
        lines = file.read().decode("utf-8", "replace").split(header.newline)
    filled = [line for line in lines if line.strip(f'{header.separator} \t\r\x1a"')]
    return [list(filter(None, delimited.split(line, header.separator))) for line in filled[-count:]]
