"""Every distinct event, so that neither their order nor their repeats matter.

Nothing else ever waits for them: with SQLite they have a file of their own, and with PostgreSQL their writers
have a queue of their own. Times are Unix microseconds.
"""

import json
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager
from datetime import UTC, date, datetime, timedelta
from pathlib import Path
from typing import Any, NamedTuple

from sqlalchemy import Column, Connection, Index, MetaData, Table, inspect, text

from recon.model.digest import digest
from recon.model.errors import ReconError
from recon.model.event import Event
from recon.model.scope import Scope
from recon.model.ticket import Evidence
from recon.store.backend import StoreError
from recon.store.columns import Number, String
from recon.store.database import open_database
from recon.store.embedded import Embedded

DATABASE = "events.sqlite"
BUSY_SECONDS = 5.0
# The server waits for each of the desk's transactions, so they stay short.
ROWS_AT_ONCE = 5000
_EPOCH, _TICK = datetime(1970, 1, 1, tzinfo=UTC), timedelta(microseconds=1)
_IN_QUESTION = text("look_at is not null")

# A change here needs a new `FORMAT_VERSION`.
table = Table(
    "events",
    MetaData(),
    Column("number", Number, primary_key=True),
    *(Column(name, String, nullable=False) for name in ("scope", "business_date", "digest")),
    *(Column(name, String, nullable=False) for name in ("side", "kind", "status", "currency")),
    *(Column(name, String) for name in ("id", "order_id", "refund_id", "channel_txn_id", "alias_id")),
    Column("amount", Number, nullable=False),
    Column("fee", Number),
    Column("occurred_at", Number),
    # Of a channel success that is still in question: not to be looked at before this.
    Column("look_at", Number),
    # How often the channel was asked, and did not confirm it.
    Column("doubts", Number, nullable=False, server_default="0"),
    Index("events_by_channel_id", "scope", text("coalesce(channel_txn_id, '')"), "digest", unique=True),
    Index("events_by_order", "scope", "order_id"),
    Index("events_by_day", "scope", "business_date"),
    Index(
        "events_in_question",
        *("scope", "business_date", "look_at", "number"),
        sqlite_where=_IN_QUESTION,
        postgresql_where=_IN_QUESTION,
    ),
)

_FIELDS = ", ".join(Event._fields)
_GIVEN = ("scope", "business_date", "digest", "look_at", *Event._fields)
_INSERT = f"insert into events ({', '.join(_GIVEN)}) {{}} on conflict do nothing"
_CELLS = ", ".join(
    f"(value ->> {n})::{'bigint' if table.c[name].type is Number else 'text'}"
    for n, name in enumerate(_GIVEN)
)
_TEXTS = {
    "sqlite": "in (select value from json_each({}))",
    "postgresql": "= any(array(select json_array_elements_text({})))",
}


class EventStoreError(ReconError):
    """The events are locked, damaged, full or out of reach."""


class Question(NamedTuple):
    """A channel success that nothing has answered for yet."""

    number: int
    doubts: int
    payment: Event


class Events:
    def __init__(self, var: Path) -> None:
        with _translated():
            backend = open_database(var)
            self._is_own_file = isinstance(backend, Embedded)
            if self._is_own_file:
                backend = Embedded(var / DATABASE, BUSY_SECONDS)
            self._engine = backend.engine
            self._writer = backend.writer.execution_options(queue="events")
            with self.reading() as connection:
                is_new = not inspect(connection).has_table(table.name)
            if is_new:
                with backend.creating(var) as connection:
                    table.create(connection, checkfirst=True)

    def close(self) -> None:
        if self._is_own_file:
            self._engine.dispose()

    def reading(self) -> Connection:
        return self._engine.connect()

    def add(self, events: Iterable[tuple[Scope, Event]], now: datetime) -> int:
        """All or none, and on disk when it returns. Counts those that are new."""
        if not (rows := [_row(scope, event, now) for scope, event in events]):
            return 0
        if not self._is_own_file:  # As one value, since binding each cell would take longer than storing it.
            listed = f"select {_CELLS} from jsonb_array_elements(:rows)"
            return self._write(_INSERT.format(listed), rows=json.dumps(rows))
        with _translated(), self._writer.begin() as connection:
            marks = ", ".join("?" * len(_GIVEN))
            return connection.exec_driver_sql(_INSERT.format(f"values ({marks})"), rows).rowcount

    def dates(self, scope: str) -> Iterator[date]:
        query, day = "select min(business_date) from events where scope = :scope and business_date > :day", ""
        while day := self._read(query, scope=scope, day=day)[0][0]:
            yield date.fromisoformat(day)

    def questions(self, scope: str, day: date, paid_by: datetime, now: datetime) -> Iterator[list[Question]]:
        """Those that are due, in pages."""
        query = f"""
            select look_at, number, doubts, {_FIELDS} from events
            where scope = :scope and business_date = :day and (look_at, number) > (:at, :number)
                and look_at <= :now and occurred_at <= :paid_by
            order by look_at, number limit {ROWS_AT_ONCE}
        """
        values = {"scope": scope, "day": str(day), "now": _ticks(now), "paid_by": _ticks(paid_by)}
        at = number = 0
        while rows := self._read(query, at=at, number=number, **values):
            at, number = rows[-1][:2]
            yield [Question(row[1], row[2], _event(row[3:])) for row in rows]

    def count_successes(self, scope: str, day: date, paid_by: datetime) -> int:
        query = """
            select count(distinct channel_txn_id) from events
            where scope = :scope and business_date = :day and occurred_at <= :paid_by
                and (side, kind, status) = ('bill', 'payment', 'succeeded')
        """
        return int(self._read(query, scope=scope, day=str(day), paid_by=_ticks(paid_by))[0][0])

    def around(self, scope: str, payments: Collection[Event | Evidence]) -> list[Event]:
        """Both sides' payment events that share an order or a channel id with these."""
        by_id, by_order = map(_TEXTS[self._engine.dialect.name].format, (":ids", ":orders"))
        query = f"""
            select {_FIELDS} from events where kind = 'payment' and number in (
                select number from events where scope = :scope and coalesce(channel_txn_id, '') {by_id}
                union all
                select number from events where scope = :scope and order_id {by_order}
            ) order by number
        """
        ids = [name for each in payments for name in (each.channel_txn_id, each.alias_id)]
        orders = [each.order_id for each in payments]
        return list(map(_event, self._read(query, scope=scope, ids=_listed(ids), orders=_listed(orders))))

    def settle(self, questions: Iterable[Question]) -> None:
        if numbers := ", ".join(f"{question.number:d}" for question in questions):
            self._write(f"update events set look_at = null where number in ({numbers})")

    def put_off(self, question: Question, until: datetime) -> None:
        later = "update events set look_at = :until, doubts = :doubts where number = :number"
        self._write(later, until=_ticks(until), doubts=question.doubts, number=question.number)

    def prune(self, scope: str, day: date) -> None:
        some = f"select number from events where scope = :scope and business_date = :day limit {ROWS_AT_ONCE}"
        while self._write(f"delete from events where number in ({some})", scope=scope, day=str(day)):
            pass

    def _read(self, query: str, **values: object) -> Sequence[Any]:
        with _translated(), self.reading() as connection:
            return connection.execute(text(query), values).all()

    def _write(self, statement: str, **values: object) -> int:
        with _translated(), self._writer.begin() as connection:
            return connection.execute(text(statement), values).rowcount


@contextmanager
def creating(var: Path, control: Connection) -> Iterator[Connection]:
    """The empty table, for a store that is being made in this transaction."""
    if control.dialect.name == "sqlite":
        file = Embedded(var / DATABASE)
        with file.creating(var) as connection:
            table.create(connection)
            yield connection
        file.engine.dispose()
    else:
        table.create(control, checkfirst=True)
        yield control


@contextmanager
def _translated() -> Iterator[None]:
    try:
        yield
    except StoreError as error:
        raise EventStoreError(str(error)) from None


def _listed(texts: Iterable[str | None]) -> str:
    """No event has a text that cannot be printed, and PostgreSQL would refuse a NUL."""
    return json.dumps([each for each in texts if each and each.isprintable()])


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
