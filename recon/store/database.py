"""Open the workspace's own control database, creating or migrating it first.

`var/store` and the table `store` hold the same random id. Where they differ, nothing is touched: an empty
store beside the real one would send every action again.
"""

import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import cache, lru_cache
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple
from uuid import uuid4

from sqlalchemy import (
    URL,
    Column,
    Connection,
    Executable,
    MetaData,
    String,
    Table,
    bindparam,
    insert,
    inspect,
    select,
    update,
)
from sqlalchemy.engine import make_url
from sqlalchemy.exc import ArgumentError

from recon.model.errors import UsageError
from recon.store import schema
from recon.store.backend import Backend
from recon.store.embedded import Embedded
from recon.store.lake import Lake, write_durably

URL_VARIABLE = "RECON_DATABASE_URL"
# Raised whenever what `var/` holds changes in a way that an older Recon would misread.
FORMAT_VERSION = 4
FILE = "control.sqlite"
_TRIAL = "trial"

_revisions = Table("alembic_version", MetaData(), Column("version_num", String(32), primary_key=True))


class _Tie(NamedTuple):
    backend: str
    id: str


def database_url() -> URL | None:
    """None for the embedded default."""
    if not (text := os.environ.get(URL_VARIABLE, "").strip()):
        return None
    # After a bare @ in a password, its rest would be taken for the host, and shown in errors.
    with suppress(ArgumentError, ValueError):
        url = make_url(text)
        if url.drivername in ("postgres", "postgresql", "postgresql+psycopg2") and text.count("@") <= 1:
            return url.set(drivername="postgresql")
    raise UsageError(
        f"{URL_VARIABLE} must be like postgresql://USER:PASSWORD@HOST/DATABASE, with %40 for a password's @"
    )


def open_database(var: Path) -> Backend:
    check_format(var)
    tie = _read_tie(var / "store")
    backend = _backend(var, tie)
    with backend.engine.connect() as connection:
        revision, _ = _identify(backend, connection, var)
    if not (tie and revision == schema.REVISION):
        _prepare(backend, var)
    return backend


def create_database(var: Path, fill: Callable[[Connection], None]) -> None:
    """A new store, which exists only once `fill` has succeeded."""
    _prepare(_backend(var, None), var, fill)


@contextmanager
def trial() -> Iterator[Path]:
    """The `var` of a store to throw away, which stays out of any workspace's database."""
    with TemporaryDirectory() as folder:
        _prepare(backend := Embedded((var := Path(folder)) / FILE), var)
        backend.engine.dispose()
        (var / "store").write_text((var / "store").read_text().replace(backend.NAME, _TRIAL))
        yield var


def check_vacant(var: Path) -> None:
    backend = _backend(var, None)
    with backend.engine.connect() as connection:
        _identify(backend, connection, var)


def check_format(folder: Path) -> None:
    stored = folder / "format_version"
    if stored.exists() and (version := stored.read_text().strip()) != str(FORMAT_VERSION):
        found = f"{folder} has stored format {version}, and this Recon reads {FORMAT_VERSION}"
        raise UsageError(f"{found}; use the Recon that wrote it, or a later release")


def upsert(connection: Connection, table: Table, key: dict[str, Any], **values: object) -> None:
    if not connection.execute(update(table).filter_by(**key).values(**values)).rowcount:
        connection.execute(insert(table).values(**key, **values))


def upsert_all(connection: Connection, table: Table, rows: Sequence[dict[str, Any]]) -> None:
    """Whole rows, in a few statements however many they are."""
    keys = table.primary_key.columns.keys()
    finding, updating = _statements(table)
    stored = set(map(tuple, connection.execute(finding, {key: list({r[key] for r in rows}) for key in keys})))
    old, new = [], []
    for row in rows:
        if tuple(row[key] for key in keys) in stored:
            old.append({f"key_{name}" if name in keys else name: value for name, value in row.items()})
        else:
            new.append(row)
    if old:
        connection.execute(updating, old)
    if new:
        connection.execute(insert(table), new)


@cache
def _statements(table: Table) -> tuple[Executable, Executable]:
    keys = table.primary_key.columns
    return (
        select(*keys).where(*(key.in_(bindparam(key.name, expanding=True)) for key in keys)),
        update(table).where(*(key == bindparam(f"key_{key.name}") for key in keys)),
    )


def create_tables(connection: Connection) -> None:
    """What the migrations would make, without the time that Alembic takes."""
    for tables in (schema.metadata, _revisions.metadata):
        tables.create_all(connection, checkfirst=False)
    connection.execute(insert(_revisions).values(version_num=schema.REVISION))


def migrate(connection: Connection) -> None:
    # Slow to import, and rarely needed.
    from alembic import command
    from alembic.config import Config

    config = Config(attributes={"connection": connection})
    config.set_main_option("script_location", "recon.store:migrations")
    command.upgrade(config, "head")


def _backend(var: Path, tie: _Tie | None) -> Backend:
    if tie and tie.backend == _TRIAL:
        return _file(var / FILE, tie, os.getpid())
    url = database_url()
    if tie and url and tie.backend == Embedded.NAME:
        raise UsageError(
            f"{var} keeps its store in SQLite, but {URL_VARIABLE} is set; "
            "unset it, or move the workspace to PostgreSQL with `recon backup` and `recon restore`"
        )
    if url:
        return _server(url, os.getpid())
    if tie and tie.backend != Embedded.NAME:
        raise UsageError(f"{var} keeps its store in {tie.backend}; set {URL_VARIABLE} to its database")
    if not tie:
        var.mkdir(exist_ok=True)
        return Embedded(var / FILE)
    if not (var / FILE).exists():
        raise UsageError(f"{var / FILE} is missing; put it back, or use `recon restore`")
    return _file(var / FILE, tie, os.getpid())


# A process keeps one pool for a database. A forked one must not use its parent's.
@lru_cache(maxsize=4)
def _server(url: URL, _pid: int) -> Backend:
    from recon.store.postgres import Postgres

    return Postgres(url)


@lru_cache(maxsize=4)
def _file(path: Path, _tie: _Tie, _pid: int) -> Backend:
    return Embedded(path)


def _identify(backend: Backend, connection: Connection, var: Path) -> tuple[str | None, str | None]:
    """The database's revision and id, if it is this workspace's or both are new."""
    tie = _read_tie(var / "store")  # Before the snapshot, since it is written after the id.
    revision = id_ = None
    if inspect(connection).has_table(_revisions.name):
        if (revision := connection.scalar(select(_revisions)) or "") > schema.REVISION:
            raise UsageError(f"{backend.place} was written by a newer Recon; upgrade Recon")
        id_ = connection.scalar(select(schema.store))
    if id_ and not tie:
        tie = _read_tie(var / "store.new") or _read_tie(var / "store")
    if id_ != (tie and tie.id):
        found = "belongs to another workspace" if id_ else "is empty"
        ours = "has a store elsewhere" if tie else "has no store"
        raise UsageError(
            f"{backend.place} {found}, and {var} {ours}; use the folder and the database that belong together"
        )
    return revision, id_


def _prepare(backend: Backend, var: Path, fill: Callable[[Connection], None] | None = None) -> None:
    """Of processes that start together, the first does this and the others find it done."""
    with backend.creating(var) as connection:
        revision, id_ = _identify(backend, connection, var)
        if id_ and fill:
            raise UsageError(f"{backend.place} has a store, and nothing is overwritten")
        if not id_ and not fill and Lake(var).root.exists():
            remedy = "if `recon restore` was cut short, remove that folder and restore again"
            raise UsageError(f"{var} has a lake but no store; {remedy}")
        if not revision:
            create_tables(connection)
        elif revision != schema.REVISION:
            migrate(connection)
        if not id_:
            if fill:
                fill(connection)
            (var / "locks").mkdir(parents=True, exist_ok=True)
            connection.execute(insert(schema.store).values(id=(id_ := uuid4().hex)))
            write_durably(var / "format_version", f"{FORMAT_VERSION}\n")
            # If this process dies just after its commit, the next one knows the id by this draft.
            write_durably(var / "store.new", f"{backend.NAME} {id_}\n")
    with suppress(FileNotFoundError):
        (var / "store.new").replace(var / "store")


def _read_tie(path: Path) -> _Tie | None:
    try:
        backend, _, id_ = path.read_text().strip().partition(" ")
    except FileNotFoundError:
        return None
    return _Tie(backend, id_)
