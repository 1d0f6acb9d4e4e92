"""The desk's entities, and the hash chain that records each change to them in the same transaction."""

import hashlib
import json
from collections import defaultdict
from collections.abc import Collection, Iterator
from datetime import UTC, datetime
from itertools import islice
from typing import Any, TypeVar, cast

from sqlalchemy import ColumnElement, Connection, Table, bindparam, insert, select, update

from recon.model.action import Action
from recon.model.closing import Closing
from recon.model.decision import Decision, Upload
from recon.model.errors import NotAllowedError
from recon.model.oversight import Cause, Hold, Release, Switch, User
from recon.model.ticket import Entity, Ticket
from recon.store import schema

E = TypeVar("E", bound=Entity)

TABLES: dict[type[Entity], Table] = {
    Ticket: schema.tickets,
    Action: schema.actions,
    Decision: schema.decisions,
    Closing: schema.closings,
    Upload: schema.uploads,
    User: schema.users,
    Release: schema.releases,
    Hold: schema.holds,
    Switch: schema.switches,
}
GENESIS = "0" * 64
HASHED = ("seq", "at", "actor", "event", "why", "entity", "subject", "changes")
_VALUES_AT_ONCE = 5000


def chained(previous_hash: str, entry: Any) -> str:
    return hashlib.sha256(json.dumps([previous_hash, *(entry[name] for name in HASHED)]).encode()).hexdigest()


def head(connection: Connection) -> tuple[int, str]:
    audit = schema.audit.c
    last = connection.execute(select(audit.seq, audit.hash).order_by(audit.seq.desc()).limit(1)).first()
    return (last.seq, last.hash) if last else (0, GENESIS)


class Reader:
    """With a user, it finds only what concerns that user's merchants."""

    def __init__(self, connection: Connection, user: User | None = None) -> None:
        self.connection, self.user = connection, user

    def get(self, sort: type[E], id_: str) -> E | None:
        return next(iter(self.find(sort, id=id_)), None)

    def find(
        self,
        sort: type[E],
        *conditions: ColumnElement[bool],
        order: Collection[ColumnElement[Any]] = (),
        limit: int | None = None,
        **equal: object,
    ) -> list[E]:
        query = (
            select(TABLES[sort].c.record).where(*conditions).filter_by(**equal).order_by(*order).limit(limit)
        )
        found = filter(self.shows, map(sort.model_validate_json, self.connection.scalars(query)))
        return list(map(self._as_shown, found))

    def _as_shown(self, entity: E) -> E:
        return entity.as_seen_by(self.user.merchants) if self.user else entity

    def shows(self, entity: Entity) -> bool:
        return not self.user or self.user.sees(entity.concerns)

    def among(self, sort: type[E], column: str, values: Collection[object], **equal: object) -> list[E]:
        # The other conditions are tested here, or SQLite may prefer their index and read a whole scope.
        found = (e for some in _chunks(values) for e in self.find(sort, TABLES[sort].c[column].in_(some)))
        return [e for e in found if all(getattr(e, name) == value for name, value in equal.items())]


class Journal(Reader):
    """One transaction's changes. They are written together, before each read and at the end."""

    def __init__(self, connection: Connection, actor: str, now: datetime) -> None:
        super().__init__(connection)
        self.actor, self.now = actor, now
        self._head: tuple[int, str] | None = None
        self._read: dict[tuple[type[Entity], str], Entity] = {}
        self._unwritten: dict[tuple[type[Entity], str], tuple[Entity, int, bool]] = {}
        self._entries: list[dict[str, Any]] = []
        self._causes: dict[str, Cause] = {}

    def find(self, sort: type[E], *conditions: ColumnElement[bool], **options: Any) -> list[E]:
        self.flush()
        found = super().find(sort, *conditions, **options)
        self._read.update(((sort, entity.id), entity) for entity in found)
        return found

    def get(self, sort: type[E], id_: str) -> E | None:
        return cast("E | None", self._read.get((sort, id_))) or super().get(sort, id_)

    def _as_shown(self, entity: E) -> E:
        """Whole, since it may be saved again."""
        return entity

    def again(self, entity: E) -> E:
        """As it is now, in this transaction. Entities are never deleted."""
        return self.get(type(entity), entity.id) or entity

    def save(self, entity: E, event: str, why: str) -> E:
        """An entity that this transaction has not read is new."""
        if not self.shows(entity):
            raise NotAllowedError(f"this concerns a merchant that {self.actor} does not see")
        key = type(entity), entity.id
        if before := self._read.get(key):
            was = vars(before)
            changed = {
                name for name, value in vars(entity).items() if value is not was[name] and value != was[name]
            }
            changes = entity.model_dump_json(include=changed)
        else:
            changes = entity.model_dump_json(exclude_defaults=True)
        seq, previous_hash = self._head or head(self.connection)
        values = (
            seq + 1,
            self.now.isoformat(),
            self.actor,
            event,
            why,
            TABLES[key[0]].name,
            entity.id,
            changes,
        )
        entry = dict(zip(HASHED, values, strict=True))
        self._head = seq + 1, chained(previous_hash, entry)
        self._entries.append(entry | {"hash": self._head[1]})
        is_new = self._unwritten[key][2] if key in self._unwritten else not before
        self._read[key], self._unwritten[key] = entity, (entity, seq + 1, is_new)
        return entity

    def alert(self, cause: Cause) -> None:
        self._causes[cause.key] = cause

    def post(self, destination: str, key: str, payload: dict[str, Any]) -> None:
        """Put a message in the outbox. It is sent only if this transaction commits."""
        message = {"key": key, "destination": destination, "payload": json.dumps(payload, default=str)}
        self.connection.execute(insert(schema.outbox).values(**message, tries=0, due_at=self.now))

    def flush(self) -> None:
        batches: defaultdict[tuple[Table, bool], list[dict[str, Any]]] = defaultdict(list)
        for (sort, _), (entity, seq, is_new) in self._unwritten.items():
            batches[TABLES[sort], is_new].append(row_of(entity) | {"seq": seq, "named": entity.id})
        for (table, is_new), rows in batches.items():
            statement = insert(table) if is_new else update(table).where(table.c.id == bindparam("named"))
            self.connection.execute(statement, rows)
        if self._entries:
            self.connection.execute(insert(schema.audit), self._entries)
        if fresh := self.not_yet_raised(self._causes):
            rows = [{"key": k, "is_told": False, "record": self._causes[k].model_dump_json()} for k in fresh]
            self.connection.execute(insert(schema.causes), rows)
        self._unwritten, self._entries, self._causes = {}, [], {}

    def not_yet_raised(self, keys: Collection[str]) -> list[str]:
        column = schema.causes.c.key
        raised = {
            key
            for some in _chunks(keys)
            for key in self.connection.scalars(select(column).where(column.in_(some)))
        }
        return [key for key in keys if key not in raised]


def row_of(entity: Entity) -> dict[str, Any]:
    row: dict[str, Any] = {"record": entity.model_dump_json(exclude_defaults=True)}
    for name in _COLUMNS[type(entity)]:
        value = getattr(entity, name)
        row[name] = value.astimezone(UTC) if isinstance(value, datetime) else value
    return row


_COLUMNS = {
    sort: [c.name for c in table.c if c.name not in ("seq", "record")] for sort, table in TABLES.items()
}


def _chunks(values: Collection[object]) -> Iterator[list[object]]:
    remaining = iter(values)
    return iter(lambda: list(islice(remaining, _VALUES_AT_ONCE)), [])
