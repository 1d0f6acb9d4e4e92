"""`var/recon.duckdb`: views over the current files. A copy is brought up to date, and swapped in whole."""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from sqlalchemy import Connection, select

from recon.model.day import Record
from recon.model.digest import digest
from recon.model.errors import writing_to
from recon.store import duck
from recon.store.control import Control
from recon.store.lake import fsync
from recon.store.schema import audit, matchings, scopes

DATABASE = "recon.duckdb"
ALIASES = "views"
"""The folder of the links through which the views read the lake."""
SCRIPTS = ("results", "view_tables", "views", "desk_views")


class Position(Record):
    """How far the store had come."""

    generations: dict[str, int] = {}
    audit: tuple[int, str] = (0, "")
    matching: tuple[int, str] = (0, "")

    @classmethod
    def of(cls, connection: Connection) -> "Position":
        newest = {
            name: tuple(row)
            for name, (number, mark) in _LOGS.items()
            for row in connection.execute(select(number, mark).order_by(number.desc()).limit(1))
        }
        generations = {row.scope: row.generation for row in connection.execute(select(scopes))}
        return cls.model_validate({"generations": generations, **newest})

    def leads_to(self, now: "Position", connection: Connection) -> bool:
        """Not so if the database was put back to an earlier time, even if it has moved on since."""
        for name, (number, mark) in _LOGS.items():
            last, known = getattr(self, name)
            if last and connection.scalar(select(mark).where(number == last)) != known:
                return False
        return all(now.generations.get(scope, 0) >= then for scope, then in self.generations.items())


# Tables that are only appended to, each with its rows' number and what tells one history from another.
_LOGS = {"audit": (audit.c.seq, audit.c.hash), "matching": (matchings.c.id, matchings.c.run_id)}


def refresh(control: Control) -> None:
    """Add what has changed. Start afresh if the workspace has moved, or someone wrote to the file."""
    var = control.var
    database, log, note = var / DATABASE, var / f"{DATABASE}.wal", var / ALIASES / ".built"

    def identity(file: Path) -> str:
        stat = file.stat() if file.exists() else None
        scripts = [duck.script(__package__, name) for name in SCRIPTS]
        return digest(str(var), scripts, stat and (stat.st_size, stat.st_mtime_ns), log.exists())

    def reached() -> Position | None:
        position, _, noted = (note.read_text() if note.exists() else "").rpartition("\n")
        return Position.model_validate_json(position) if noted == identity(database) else None

    with control.engine.connect() as connection:
        if reached() == Position.of(connection):
            return
    # Loads Polars, which a query of current views can do without.
    from recon.store.view_builder import build

    with (
        writing_to(var),
        control.backend.alone(var, "views") as check_lock,
        TemporaryDirectory(dir=var / "locks") as folder,
    ):
        draft = Path(folder) / DATABASE
        with control.engine.connect() as connection:
            then, now = reached(), Position.of(connection)
            if then == now:
                return
            if then and then.leads_to(now, connection):
                shutil.copyfile(database, draft)
            else:
                then = Position()
            build(draft, var, connection, then, now)
        check_lock()
        # A log left by a client that wrote to the old file would be replayed into the new one.
        log.unlink(missing_ok=True)
        built = f"{now.model_dump_json()}\n{identity(draft)}"  # In this order, half a note counts for none.
        fsync(draft)  # Every later file descends from it.
        draft.replace(database)
        note.parent.mkdir(exist_ok=True)
        note.write_text(built)


@contextmanager
def connect(control: Control) -> Iterator[duck.Connection]:
    """A read-only connection to current views."""
    refresh(control)
    with TemporaryDirectory() as folder, attached(control.var / DATABASE, Path(folder), "read_only") as db:
        db.execute("set session preserve_insertion_order = true")
        yield db


@contextmanager
def attached(database: Path, scratch: Path, mode: str = "read_write") -> Iterator[duck.Connection]:
    """Not opened, because a process that opens one path twice is given the first file again."""
    with duck.borrow(scratch) as db:
        db.execute(f"attach {duck.quote(database)} as recon ({mode}); use recon")
        yield db
        db.execute("use memory; detach recon")
