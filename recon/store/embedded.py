"""The default: a SQLite file and file locks, for the processes of one machine."""

import sqlite3
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import timedelta
from pathlib import Path

from filelock import FileLock, Timeout
from sqlalchemy import URL, Connection, event

from recon.store.backend import Backend, pooled

BUSY_SECONDS = 60


class Embedded(Backend):
    NAME = "SQLite"
    DOUBT = timedelta(0)

    def __init__(self, path: Path, busy_seconds: float = BUSY_SECONDS) -> None:
        self._path = path
        url = URL.create("sqlite", database=str(path))
        engine = pooled(url, connect_args={"timeout": busy_seconds, "isolation_level": None})
        event.listen(engine, "connect", _configure)
        event.listen(engine, "begin", _begin)
        super().__init__(engine, str(path))

    @contextmanager
    def creating(self, var: Path) -> Iterator[Connection]:
        with self.alone(var, self._path.stem):
            with self.engine.execution_options(begins=False).connect() as connection:
                connection.exec_driver_sql("pragma journal_mode = wal")
            with self.writer.begin() as connection:
                yield connection

    @contextmanager
    def living(self, scratch: Path) -> Iterator[Callable[[], None]]:
        try:
            with FileLock(scratch / "alive"):
                yield lambda: None
        finally:
            self.engine.dispose()  # The last to close the file folds its log into it.

    def is_alive(self, connection: Connection, scratch: Path) -> bool:
        lock = scratch / "alive"
        try:
            if lock.exists():
                FileLock(lock, blocking=False).acquire().lock.release()
        except Timeout:
            return True
        return False

    @contextmanager
    def alone(self, var: Path, name: str) -> Iterator[Callable[[], object]]:
        with FileLock(var / "locks" / name):
            yield lambda: None


def _configure(connection: sqlite3.Connection, _record: object) -> None:
    connection.executescript("pragma synchronous = full; pragma foreign_keys = on")


def _begin(connection: Connection) -> None:
    options = connection.get_execution_options()
    if options.get("begins", True):
        connection.exec_driver_sql("begin immediate" if options.get("writes") else "begin")
