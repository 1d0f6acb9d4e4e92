"""When the workspace was put back from a backup, which has forgotten all that happened after it."""

from datetime import datetime

from sqlalchemy import Connection, insert, select

from recon.model.day import Record
from recon.store.schema import actions, restores


class Restore(Record):
    at: datetime
    approved: frozenset[str]
    """The actions that the backup had as approved. They may have been sent since, or rejected."""


def record(connection: Connection, now: datetime) -> None:
    approved = frozenset(connection.scalars(select(actions.c.id).filter_by(state="approved")))
    connection.execute(insert(restores).values(record=Restore(at=now, approved=approved).model_dump_json()))


def latest(connection: Connection) -> Restore | None:
    stored = connection.scalar(select(restores.c.record).order_by(restores.c.id.desc()).limit(1))
    return Restore.model_validate_json(stored) if stored else None
