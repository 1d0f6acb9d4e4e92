"""What a snapshot asks of each kind of database."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import BinaryIO, Literal, Protocol

from recon.capture.databases.query import Query

CONNECT_SECONDS = 10

Holds = Literal["text", "integer", "decimal", "float32", "float64", "uuid", "bytes", "other"]


@dataclass(frozen=True)
class Column:
    name: str
    holds: Holds
    type_code: int
    collation: str = ""


class Session(Protocol):
    """Raises UnreachableError for what may pass, and RefusedError for a wrong login or query."""

    not_code: re.Pattern[str]

    def begin(self) -> None: ...

    def literal(self, value: str | int) -> str:
        """As the driver binds it."""

    def window(self, query: Query, start: datetime, end: datetime) -> tuple[str, str]:
        """The literals of :start and :end. They hold until the next call."""

    def describe(self, select: str) -> list[Column]:
        """Runs `select` as a subquery, which a statement that writes cannot be."""

    def among(self, column: Column, values: Sequence[str]) -> str:
        """The condition that a column's text is one of `values`, in a form that its index serves."""

    def copy(self, select: str, columns: Sequence[Column], target: BinaryIO) -> None:
        """Append the rows as CSV."""

    def close(self) -> None: ...
