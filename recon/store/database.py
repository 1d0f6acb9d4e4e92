"""Open the control database, creating or migrating it first."""

import sqlite3
from pathlib import Path
from typing import Any

from sqlalchemy import URL, Connection, Engine, Table, create_engine, event, insert, inspect, text, update

from recon.model.errors import UsageError
from recon.store.schema import REVISION

# Raised whenever what `var/` holds changes in a way that an older Recon would misread.
FORMAT_VERSION = 3
_BUSY_TIMEOUT_SECONDS = 60


def open_database(var: Path) -> Engine:
    """Writers take `execution_options(writes=True)`, which queues them from the start."""
    stored = var / "format_version"
    if stored.exists() and (version := stored.read_text().strip()) != str(FORMAT_VERSION):
        found = f"{var} has stored format {version}, and this Recon reads {FORMAT_VERSION}"
        raise UsageError(f"{found}; use the Recon that wrote it, or a later release")
    engine = create_engine(
        URL.create("sqlite", database=str(var / "control.sqlite")),
        connect_args={"timeout": _BUSY_TIMEOUT_SECONDS, "isolation_level": None},
    )
    event.listen(engine, "connect", _configure)
    event.listen(engine, "begin", _begin)
    if not stored.exists() or _revision(engine) != REVISION:
        _migrate(engine, var, stored)
    return engine


def upsert(connection: Connection, table: Table, key: dict[str, Any], **values: object) -> None:
    if not connection.execute(update(table).filter_by(**key).values(**values)).rowcount:
        connection.execute(insert(table).values(**key, **values))


def _configure(connection: sqlite3.Connection, _record: object) -> None:
    connection.executescript("pragma synchronous = full; pragma foreign_keys = on")


def _begin(connection: Connection) -> None:
    writes = connection.get_execution_options().get("writes")
    connection.exec_driver_sql("begin immediate" if writes else "begin")


def _revision(engine: Engine) -> str | None:
    with engine.connect() as connection:
        if inspect(connection).has_table("alembic_version"):
            return connection.scalar(text("select version_num from alembic_version"))  # type: ignore[no-any-return]
    return None


def _migrate(engine: Engine, var: Path, stored: Path) -> None:
    # Slow to import, and rarely needed.
    from alembic import command
    from alembic.config import Config
    from filelock import FileLock

    with FileLock(var / "locks" / "migrate"):
        if (_revision(engine) or "") > REVISION:
            raise UsageError(f"{var} was written by a newer Recon; upgrade Recon")
        with engine.connect() as connection:
            connection.connection.execute("pragma journal_mode = wal")
        with engine.execution_options(writes=True).begin() as connection:
            config = Config(attributes={"connection": connection})
            config.set_main_option("script_location", "recon.store:migrations")
            command.upgrade(config, "head")
        draft = stored.with_suffix(".new")
        draft.write_text(f"{FORMAT_VERSION}\n")
        draft.replace(stored)
