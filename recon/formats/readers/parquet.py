"""Parquet files. Typed columns are read as their text, so that one set of rules applies."""

from collections.abc import Collection, Iterator
from pathlib import Path

import polars as pl

from recon.formats.readers.cells import Cells, with_decimal_mark
from recon.formats.readers.delimited import BATCH_ROWS
from recon.model.dialect import Dialect
from recon.model.errors import IncompleteError


def schema(path: Path) -> pl.Schema:
    try:
        return pl.scan_parquet(path, glob=False).collect_schema()
    except pl.exceptions.PolarsError as error:
        raise IncompleteError(f"the Parquet file is cut or damaged ({error})") from error


def read_cells(
    path: Path, columns: Collection[str], ids: Collection[str], dialect: Dialect
) -> Iterator[Cells]:
    """A line is a row's number."""
    types, texts = schema(path), []
    for name in columns:
        if name in ids and types[name].is_float():
            raise IncompleteError(f"{name} holds floating-point numbers, which damage ids; write it as text")
        if types[name] == pl.Float32:
            cause = f"{name} holds 32-bit floating-point numbers, which lose cents; write decimals"
            raise IncompleteError(cause)
        text = pl.selectors.by_name(name).cast(pl.String)
        texts.append(with_decimal_mark(text, dialect) if types[name].is_numeric() else text)
    line = 1
    try:
        for frame in pl.scan_parquet(path, glob=False).select(texts).collect_batches(chunk_size=BATCH_ROWS):
            yield Cells(frame, pl.int_range(line, line + frame.height, eager=True), dialect)
            line += frame.height
    except pl.exceptions.PolarsError as error:
        raise IncompleteError(f"the Parquet file cannot be read ({error})", line) from error
