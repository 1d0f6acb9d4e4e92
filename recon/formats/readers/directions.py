"""Kinds for bills that state a row's business type and, apart from it, which way the money went."""

from collections.abc import Mapping

import polars as pl

from recon.formats.readers.cells import Cells
from recon.model.entry import KIND
from recon.model.kinds import INCOMING, OUTGOING, Kind


def kinds(cells: Cells, column: str, meanings: Mapping[str, Kind], amounts: pl.Series) -> pl.Series:
    """A type whose money went the other way, such as the merchant's own purchase, is unknown too."""
    kind = cells.words(column, meanings, KIND)
    is_contrary = (kind.is_in(INCOMING) & (amounts < 0)) | (kind.is_in(OUTGOING) & (amounts > 0))
    return pl.select(pl.when(~is_contrary).then(kind).fill_null(pl.lit("unknown", KIND))).to_series()
