"""What looking at sources has shown. These decide nothing about a day, and need no lease."""

from collections.abc import Iterable
from datetime import date, datetime

from sqlalchemy import select

from recon.model.day import RawFile, Record, Snapshot
from recon.model.statement import Statement
from recon.store.control import Control
from recon.store.database import upsert
from recon.store.schema import filings, polls, snapshots


class Answer(Record):
    """What a source last said of one day."""

    asked_at: datetime
    next_at: datetime | None
    """None when there is no reason to ask again."""
    misses: int = 0
    stamps: tuple[str, ...] = ()
    is_at_rest: bool = False


class Poll(Record):
    answers: dict[date, Answer] = {}
    failures: int = 0
    failure: str | None = None
    failed_at: datetime | None = None
    resume_at: datetime | None = None


class Filing(Record):
    """An archived file of a sequence, and what it holds."""

    stamp: str
    raw: RawFile
    named_day: date | None
    statements: tuple[Statement, ...] = ()
    error: str | None = None
    is_inherited: bool = False
    """It was part of a complete day under earlier settings, and was read again from the archive."""


def read_polls(control: Control) -> dict[str, Poll]:
    with control.engine.connect() as connection:
        return {row.source: Poll.model_validate_json(row.record) for row in connection.execute(select(polls))}


def save_poll(control: Control, source: str, poll: Poll) -> None:
    with control.writer.begin() as connection:
        upsert(connection, polls, {"source": source}, record=poll.model_dump_json())


def read_filings(control: Control, source: str) -> list[Filing]:
    query = select(filings.c.record).filter_by(source=source).order_by(filings.c.id)
    with control.engine.connect() as connection:
        return [Filing.model_validate_json(record) for record in connection.scalars(query)]


def save_filings(control: Control, source: str, new: Iterable[Filing]) -> None:
    with control.writer.begin() as connection:
        for filing in new:
            key = {"source": source, "stamp": filing.stamp}
            upsert(connection, filings, key, record=filing.model_dump_json())


def ever_accepted(control: Control, source: str) -> set[str]:
    """The SHA-256 of each file that has been part of a complete snapshot."""
    with control.engine.connect() as connection:
        records = connection.scalars(select(snapshots.c.record).filter_by(source=source))
        captured = map(Snapshot.model_validate_json, records)
        return {
            raw.sha256 for snapshot in captured if snapshot.verdict == "complete" for raw in snapshot.files
        }
