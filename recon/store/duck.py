"""DuckDB, set up once: no downloads, bounded memory, and SQL that lives in files."""

import glob
from collections import deque
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import cache
from importlib.resources import files
from pathlib import Path
from typing import Any, Protocol

import duckdb

from recon import THREADS

Connection = duckdb.DuckDBPyConnection

# Past this, DuckDB spills to the run's scratch folder.
MEMORY_MB = 1200

_SESSION = "set TimeZone = 'UTC'; set enable_progress_bar = false"
_idle: deque[Connection] = deque(maxlen=2)


class _Frame(Protocol):
    def __arrow_c_stream__(self, requested_schema: object = None) -> object: ...


def connect(scratch: Path, database: Path | str = ":memory:") -> Connection:
    settings: dict[str, Any] = {
        "autoinstall_known_extensions": False,
        "threads": THREADS,
        "memory_limit": f"{MEMORY_MB}MB",
        "temp_directory": str(scratch),
        "preserve_insertion_order": False,
        "python_enable_replacements": False,
        "storage_compatibility_version": "v1.0.0",
    }
    connection = duckdb.connect(database, config=settings)
    connection.execute(f"{_SESSION}; set enable_external_file_cache = false")
    return connection


@contextmanager
def borrow(scratch: Path) -> Iterator[Connection]:
    """An empty database beside results.sql. Starting DuckDB takes longer than a small day, so it is kept."""
    try:
        db = _idle.pop()
        db.execute(f"set temp_directory = {quote(scratch)}")
    except IndexError:
        db = connect(scratch)
        db.execute(script(__package__, "results"))
    try:
        with db.cursor() as own:  # Variables and views of frames end with it.
            own.execute(f"{_SESSION}; attach ':memory:' as own; set search_path = 'own.main,memory.main'")
            yield own
    except BaseException:
        db.close()
        raise
    try:
        db.execute(f"detach own; set memory_limit = '{MEMORY_MB}MB'; set temp_directory = ''")
        _idle.append(db)
    except duckdb.NotImplementedException:  # It has spilled, and is tied to this folder.
        db.close()


@cache
def script(package: str, name: str) -> str:
    return files(package).joinpath(f"{name}.sql").read_text(encoding="utf-8")


def bind(connection: Connection, **values: object) -> None:
    """Give values to scripts of several statements, which read them with getvariable()."""
    for name, value in values.items():
        connection.execute(f"set variable {name} = ?", [value])


def load(connection: Connection, table: str, frame: _Frame) -> None:
    """Copy a Polars frame into a table."""
    with lent(connection, frame) as incoming:
        connection.execute(f"create or replace table {table} as from {incoming}")


@contextmanager
def lent(connection: Connection, frame: _Frame) -> Iterator[str]:
    """The name under which a statement reads a Polars frame, with no table in between."""
    connection.register("lent", _Stream(frame))
    yield "lent"
    connection.unregister("lent")


def records(cursor: Connection) -> list[dict[str, Any]]:
    names = [column[0] for column in cursor.description]
    return [dict(zip(names, row, strict=True)) for row in cursor.fetchall()]


def quote(text: object) -> str:
    """A string literal, for the statements that take no parameters."""
    return "'" + str(text).replace("'", "''") + "'"


def parquet(table: str, paths: Iterable[Path]) -> str:
    """A scan of exactly these files of a table in results.sql."""
    listed = ", ".join(quote(glob.escape(str(path))) for path in paths)
    if not listed:
        return f"(select *, '' as filename, 0::bigint as file_row_number from no_{table})"
    return f"read_parquet([{listed}], filename = true, file_row_number = true, hive_partitioning = false)"


class _Stream:
    """Hides a frame's type. DuckDB would ask for PyArrow, which a bare Arrow stream does not need."""

    def __init__(self, frame: _Frame) -> None:
        self._frame = frame

    def __arrow_c_stream__(self, requested_schema: object = None) -> object:
        return self._frame.__arrow_c_stream__(requested_schema)
