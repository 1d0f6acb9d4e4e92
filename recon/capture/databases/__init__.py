"""The merchant's records, by a query on PostgreSQL or MySQL."""

from collections.abc import Iterator
from contextlib import closing, contextmanager

from recon.capture.databases.address import Address
from recon.capture.databases.session import Session
from recon.capture.databases.snapshot import Snapshot
from recon.model.source import SqlSource

__all__ = ["Snapshot", "open_snapshot"]


@contextmanager
def open_snapshot(source: SqlSource, timezone: str, sub_account: str | None = None) -> Iterator[Snapshot]:
    """One read-only transaction, in which every query sees the database as it was at the start."""
    address = Address.from_variable(source.url_env)
    session: Session
    # Each driver is loaded only by those who use it.
    if address.is_postgres:
        from recon.capture.databases.postgres import Postgres

        session = Postgres(address, timezone, source.timeout_seconds)
    else:
        from recon.capture.databases.mysql import Mysql

        session = Mysql(address, timezone, source.timeout_seconds)
    snapshot = Snapshot(session, source, timezone, sub_account)
    with closing(session):
        session.begin()
        yield snapshot
