"""A PostgreSQL database and its advisory locks, for the processes of many machines."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from datetime import timedelta
from pathlib import Path
from typing import Any

from psycopg2 import extensions
from sqlalchemy import URL, Connection, event

from recon.model.digest import digest
from recon.store.backend import Backend, StoreError, pooled

# Some of Dagster's tables have the names of ours, so each has a schema.
SCHEMA = "recon"
# A process that freezes in mid-change is thrown out before those behind it give up, or seem silent.
FROZEN_WRITER_SECONDS = 60
WAIT_SECONDS = 90
FROZEN_HOLDER_SECONDS = 300

# Either end notices within a minute that the other's machine is gone. The URL may say otherwise.
_CLIENT = {
    "application_name": "recon",
    "connect_timeout": "10",
    "keepalives_idle": "30",
    "keepalives_interval": "10",
    "keepalives_count": "3",
    "tcp_user_timeout": "60000",
}
_SESSION = f"""
    set search_path = {SCHEMA}; set time zone 'UTC';
    set default_transaction_isolation = 'repeatable read'; set default_transaction_read_only = on;
    set lock_timeout = '{WAIT_SECONDS}s'; set idle_session_timeout = 0;
    set tcp_keepalives_idle = 30; set tcp_keepalives_interval = 10; set tcp_keepalives_count = 3;
    select set_config('synchronous_commit', 'on', false) where current_setting('synchronous_commit') = 'off'
"""
# A sum of integers comes as `numeric`, which nothing else here is.
_SUMS = extensions.new_type(extensions.DECIMAL.values, "SUMS", lambda text, _: text and int(text))


class Postgres(Backend):
    NAME = "PostgreSQL"
    DOUBT = timedelta(minutes=2)

    def __init__(self, url: URL) -> None:
        engine = pooled(
            url.set(query=_CLIENT | dict(url.query)),
            client_encoding="utf8",
            executemany_mode="values_plus_batch",
            pool_pre_ping=True,
            use_native_hstore=False,
        )
        event.listen(engine, "connect", _configure, insert=True)
        event.listen(engine, "begin", _begin)
        super().__init__(engine, "the database of RECON_DATABASE_URL")

    @contextmanager
    def creating(self, var: Path) -> Iterator[Connection]:
        with self.writer.begin() as connection:
            if (encoding := connection.exec_driver_sql("show server_encoding").scalar()) != "UTF8":
                raise StoreError(f"{self.place} is in {encoding}; create one in UTF8")
            # Asked first, since even `if not exists` takes the right to create.
            if not connection.dialect.has_schema(connection, SCHEMA):
                connection.exec_driver_sql(f"create schema {SCHEMA}")
            yield connection

    @contextmanager
    def living(self, scratch: Path) -> Iterator[Callable[[], None]]:
        with self.engine.connect() as connection:

            def tell(statement: str) -> None:
                try:
                    connection.exec_driver_sql(statement)
                finally:
                    connection.rollback()

            def renew() -> None:
                """A session that has the lock only counts it again. A new one takes it back."""
                tell(f"select pg_advisory_lock({_key(scratch.name)})")

            renew()
            try:
                yield renew
            finally:
                with suppress(StoreError):  # Then the lock is gone too.
                    tell("select pg_advisory_unlock_all()")

    def is_alive(self, connection: Connection, scratch: Path) -> bool:
        query = f"select pg_try_advisory_xact_lock_shared({_key(scratch.name)})"
        return not connection.exec_driver_sql(query).scalar()

    @contextmanager
    def alone(self, var: Path, name: str) -> Iterator[Callable[[], object]]:
        with self.engine.connect() as connection:
            connection.exec_driver_sql(f"set local lock_timeout = 0; {_turn(name, FROZEN_HOLDER_SECONDS)}")
            yield lambda: connection.exec_driver_sql("select 1")


def _key(name: str) -> int:
    return int(digest("recon", name)[:15], 16)


def _turn(name: str, frozen_seconds: float) -> str:
    return f"""
        set local idle_in_transaction_session_timeout = '{frozen_seconds}s';
        select pg_advisory_xact_lock({_key(name)})
    """


def _configure(connection: Any, _record: object) -> None:
    extensions.register_type(_SUMS, connection)
    with connection, connection.cursor() as cursor:
        cursor.execute(_SESSION)


def _begin(connection: Connection) -> None:
    options = connection.get_execution_options()
    if options.get("writes"):
        # Not one snapshot, which would be taken before the wait and miss what the writer ahead has done.
        turn = _turn(options.get("queue", "writers"), FROZEN_WRITER_SECONDS)
        connection.exec_driver_sql(f"set transaction isolation level read committed, read write; {turn}")
