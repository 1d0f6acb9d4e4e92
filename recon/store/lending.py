"""Let one DuckDB statement read a Polars frame, with no table in between."""

from collections.abc import Iterator
from contextlib import contextmanager

import polars as pl

from recon.store import duck


@contextmanager
def lent(db: duck.Connection, frame: pl.DataFrame) -> Iterator[str]:
    db.register("lent", frame.__arrow_c_stream__())
    yield "lent"
    db.unregister("lent")
