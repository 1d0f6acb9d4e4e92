"""A platform's list of sub-merchants, as a spreadsheet saves it."""

from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory

import polars as pl

from recon.formats.readers import delimited, text
from recon.model.dialect import Dialect
from recon.model.scope import Merchant


def read(path: Path) -> Iterator[tuple[int, dict[str, object]]]:
    """Each line with its filled cells. Other columns, such as a shop's full name, are left alone."""
    with TemporaryDirectory() as scratch:
        path = text.decoded(path, None, Path(scratch))
        header = delimited.find_header(
            path, lambda h: bool(h.find("merchant") and h.find("sub_account")), "merchant and sub_account"
        )
        names = {field: name for field in Merchant.model_fields if (name := header.find(field))}
        for cells in delimited.read_cells(path, header, Dialect(), quoting=True):
            rows = pl.DataFrame(
                {
                    field: cells.instants(name, "UTC").dt.date()
                    if field in ("start", "end")
                    else cells.exported_ids(name)
                    for field, name in names.items()
                }
            )
            for line, row in zip(cells.lines, rows.iter_rows(named=True), strict=True):
                yield line, {field: value for field, value in row.items() if value is not None}
