"""What a format module is given, and what it provides."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import date
from pathlib import Path
from typing import Protocol

import polars as pl

from recon.model.kinds import Kind
from recon.model.source import Dialect


@dataclass(frozen=True)
class Expected:
    """What is known about a file before it is read. What is None is not checked."""

    business_date: date | None = None
    account: str | None = None
    currency: str | None = None
    timezone: str = "UTC"
    dialect: Dialect = field(default_factory=Dialect)


class Format(Protocol):
    def covers(self, path: Path, expected: Expected) -> tuple[Kind, ...] | None:
        """From the header: the kinds that a partial bill speaks of, or None for a whole one.

        Raises IncompleteError for a file of another format.
        """

    def notes(self, path: Path, expected: Expected) -> list[str]:
        """What someone setting up the source should know about how the file is read."""

    def read(self, path: Path, expected: Expected) -> Iterator[pl.DataFrame]:
        """Yield entries, and raise IncompleteError when any proof fails, even after the last."""
