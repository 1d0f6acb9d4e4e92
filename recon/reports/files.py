"""The sorts of file that a document can become."""

from pathlib import Path
from typing import Literal

from recon.reports import html_file, xlsx_file
from recon.reports.tables import Document

Sort = Literal["xlsx", "html"]

_WRITERS = {"xlsx": xlsx_file.write, "html": html_file.write}


def write(document: Document, target: Path, sort: Sort) -> None:
    """Whole or not at all."""
    _WRITERS[sort](document, target)
