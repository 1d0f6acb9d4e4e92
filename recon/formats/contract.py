"""What a format module is given, and what it provides."""

import csv
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, fields
from datetime import date
from pathlib import Path
from tempfile import gettempdir
from typing import Literal, Self

import polars as pl

from recon.model.dialect import Dialect
from recon.model.errors import IncompleteError
from recon.model.kinds import Kind
from recon.model.layout import Layout
from recon.model.statement import Statement


@dataclass(frozen=True)
class Expected:
    """What is known about a file before it is read. What is None is not checked."""

    business_date: date | None = None
    account: str | None = None
    currency: str | None = None
    timezone: str = "UTC"
    dialect: Dialect = field(default_factory=Dialect)
    is_shared: bool = False
    """A platform's sub-merchants share the file, so each row must give its `sub_account`."""
    wants: frozenset[Literal["method", "ref_id", "memo"]] = frozenset()
    """Columns that only fee schedules and payouts need, and so are left empty unless named here."""
    layout: Layout = field(default_factory=Layout)
    scratch: Path = field(default_factory=lambda: Path(gettempdir()))
    """A folder that is emptied once the file has been read."""
    opened: Mapping[Path, Sequence["Part"]] = field(default_factory=dict)
    """The parts of files that were opened to recognise them, so that none is opened twice."""


@dataclass(frozen=True)
class Part:
    """A file, or a member of a zip, unpacked and in UTF-8."""

    name: str
    path: Path
    archive: str | None = None
    """The name of the zip that held it."""


@dataclass(frozen=True)
class Format:
    """A module's functions of these names. It needs `covers`, and `read` or `read_parts`."""

    covers: Callable[[Path, Expected], tuple[Kind, ...] | None]
    """From the header: the kinds that a partial bill speaks of, or None for a whole one.

    Raises IncompleteError for a file of another format.
    """
    read: Callable[[Path, Expected], Iterator[pl.DataFrame]] | None = None
    """Yields entries, and raises IncompleteError when any proof fails, even after the last."""
    read_parts: Callable[[Sequence[Part], Expected], Iterator[tuple[Part, pl.DataFrame]]] | None = None
    """In place of `read`, where the format itself says how several files make one bill."""
    statements: Callable[[Path, Expected], list[Statement]] | None = None
    """For a sequence rather than days. `read` then adds `statement`, each row's place in this list."""
    notes: Callable[[Path, Expected], list[str]] | None = None
    """What someone setting up the source should know about how the file is read."""
    reads_bytes: bool = False
    """The file is handed over in its own encoding."""

    @classmethod
    def of(cls, module: object) -> Self:
        return cls(**{f.name: getattr(module, f.name) for f in fields(cls) if hasattr(module, f.name)})


@contextmanager
def naming(name: str) -> Iterator[None]:
    """Readers know lines and causes. This adds the file."""
    try:
        yield
    except IncompleteError as error:
        raise error.in_file(name) from error
    except (ValueError, ArithmeticError, csv.Error, pl.exceptions.PolarsError) as error:
        # No file, however strange, may stop the other days of a run.
        raise IncompleteError(f"it cannot be read ({error!r})", file=name) from error
