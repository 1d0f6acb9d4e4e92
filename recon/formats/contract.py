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
    def recognises(self, path: Path) -> bool:
        """Whether the file looks like this format, complete or not."""

    def covers(self, path: Path) -> tuple[Kind, ...] | None:
        """The kinds that a partial bill speaks of, or None for a whole one."""

    def read(self, path: Path, expected: Expected) -> Iterator[pl.DataFrame]:
        """Yield entries, and raise IncompleteError when any proof fails, even after the last."""
