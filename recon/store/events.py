"""`var/events.sqlite`. It is a file of its own, so that nothing else ever waits for it."""

import json
import sqlite3
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager
from datetime import UTC, date, datetime, timedelta
from importlib.resources import files
from pathlib import Path
from threading import Lock
from typing import Any, NamedTuple

from recon.model.digest import digest
from recon.model.errors import ReconError
from recon.model.event import Event
from recon.model.scope import Scope
from recon.model.ticket import Evidence

DATABASE = "events.sqlite"
VERSION = 1
BUSY_SECONDS = 5.0
# The server waits for each of the desk's transactions, so they stay short.
ROWS_AT_ONCE = 5000
_EPOCH, _TICK = datetime(1970, 1, 1, tzinfo=UTC), timedelta(microseconds=1)
_FIELDS = ", ".join(Event._fields)
_LISTED = "(select value from json_each(?))"


class EventStoreError(ReconError):
    """The file is locked, damaged, full or of another version."""


class Question(NamedTuple):
    """A channel success that nothing has answered for yet."""

    number: int
    doubts: int
    payment: Event


class Events:
    def __init__(self, var: Path) -> None:
        self._path, self._lock = var / DATABASE, Lock()
        var.mkdir(exist_ok=True)
        with self._alone():
            self._db = sqlite3.connect(
                self._path, BUSY_SECONDS, isolation_level="IMMEDIATE", check_same_thread=False
            )
            [version] = self._db.execute("pragma user_version").fetchone()
            if version not in (0, VERSION):
                raise EventStoreError(f"{self._path} has version {version}, and this Recon reads {VERSION}")
            self._db.execute("pragma synchronous = full")
            if not version:
                tables = (files(__package__) / "events.sql").read_text()
                self._db.execute("pragma journal_mode = wal")
                self._db.executescript(f"begin immediate; {tables} pragma user_version = {VERSION}; commit")

    def close(self) -> None:
        self._db.close()

    def add(self, events: Iterable[tuple[Scope, Event]], now: datetime) -> int:
        """All or none, and on disk when it returns. Counts those that are new."""
        rows = [_row(scope, event, now) for scope, event in events]
        columns = f"scope, business_date, digest, look_at, {_FIELDS}"
        marks = ", ".join("?" * (4 + len(Event._fields)))
        return self._write(f"insert into events ({columns}) values ({marks}) on conflict do nothing", rows)

    def dates(self, scope: str) -> Iterator[date]:
        query, day = "select min(business_date) from events where scope = ? and business_date > ?", ""
        while day := self._read(query, scope, day)[0][0]:
            yield date.fromisoformat(day)

    def questions(self, scope: str, day: date, paid_by: datetime, now: datetime) -> Iterator[list[Question]]:
        """Those that are due, in pages."""
        query = f"""
            select look_at, rowid, doubts, {_FIELDS} from events
            where scope = ? and business_date = ? and (look_at, rowid) > (?, ?) and look_at <= ?
                and occurred_at <= ?
            order by look_at, rowid limit {ROWS_AT_ONCE}
        """
        after = (0, 0)
        while rows := self._read(query, scope, str(day), *after, _ticks(now), _ticks(paid_by)):
            after = rows[-1][:2]
            yield [Question(row[1], row[2], _event(row[3:])) for row in rows]

    def count_successes(self, scope: str, day: date, paid_by: datetime) -> int:
        query = """
            select count(distinct channel_txn_id) from events
            where scope = ? and business_date = ? and occurred_at <= ?
                and (side, kind, status) = ('bill', 'payment', 'succeeded')
        """
        return int(self._read(query, scope, str(day), _ticks(paid_by))[0][0])

    def around(self, scope: str, payments: Collection[Event | Evidence]) -> list[Event]:
        """Both sides' payment events that share an order or a channel id with these."""
        query = f"""
            select {_FIELDS} from events where kind = 'payment' and rowid in (
                select rowid from events where scope = ? and ifnull(channel_txn_id, '') in {_LISTED}
                union all
                select rowid from events where scope = ? and order_id in {_LISTED}
            )
        """
        ids = [name for each in payments for name in (each.channel_txn_id, each.alias_id) if name]
        orders = [each.order_id for each in payments if each.order_id]
        return list(map(_event, self._read(query, scope, json.dumps(ids), scope, json.dumps(orders))))

    def settle(self, questions: Iterable[Question]) -> None:
        self._write("update events set look_at = null where rowid = ?", [(q.number,) for q in questions])

    def put_off(self, question: Question, until: datetime) -> None:
        values = _ticks(until), question.doubts, question.number
        self._write("update events set look_at = ?, doubts = ? where rowid = ?", [values])

    def prune(self, scope: str, day: date) -> None:
        some = f"select rowid from events where scope = ? and business_date = ? limit {ROWS_AT_ONCE}"
        while self._write(f"delete from events where rowid in ({some})", [(scope, str(day))]):
            pass

    def _read(self, query: str, *values: object) -> list[Any]:
        with self._alone():
            return self._db.execute(query, values).fetchall()

    def _write(self, statement: str, rows: Sequence[Sequence[object]]) -> int:
        if not rows:
            return 0
        with self._alone(), self._db:
            return self._db.executemany(statement, rows).rowcount

    @contextmanager
    def _alone(self) -> Iterator[None]:
        if not self._lock.acquire(timeout=BUSY_SECONDS):
            raise EventStoreError(f"{self._path} is busy")
        try:
            yield
        except sqlite3.Error as error:
            raise EventStoreError(f"{self._path}: {error}") from None
        finally:
            self._lock.release()


def _row(scope: Scope, event: Event, now: datetime) -> tuple[object, ...]:
    at = event.occurred_at or now
    # A record may bear the time of its order, and must be kept as long as its payment's event is.
    day = scope.date_at(at if event.side == "bill" else max(at, now))
    values = *event[:-1], event.occurred_at and _ticks(event.occurred_at)
    return scope.key, str(day), digest(values), _ticks(at) if event.is_channel_success else None, *values


def _event(row: Sequence[Any]) -> Event:
    return Event._make([*row[:-1], row[-1] and _EPOCH + row[-1] * _TICK])


def _ticks(instant: datetime) -> int:
    return (instant - _EPOCH) // _TICK
