"""Read the control database, which is the truth about every day."""

from collections.abc import Collection
from datetime import date, datetime
from pathlib import Path

from sqlalchemy import ColumnElement, Connection, Select, bindparam, select

from recon.model.day import Day, Snapshot
from recon.model.decision import Decision
from recon.store import schema
from recon.store.database import open_database

_days = schema.days.c
_decisions = schema.decisions.c

# These are asked for every scope, and building a statement takes longer than running it.
_RECORDS = select(_days.record).order_by(_days.scope, _days.business_date)
_DAYS_BETWEEN = _RECORDS.where(
    _days.scope.in_(bindparam("scopes")), _days.business_date.between(bindparam("first"), bindparam("last"))
)
_CHANGED_DAYS = (
    select(_days.record, _days.generation, schema.runs.c.started_by)
    .join(schema.runs)
    .where(_days.scope == bindparam("scope"), _days.generation > bindparam("since"))
    .order_by(_days.generation)
)
_DECISIONS = select(_decisions.record).where(
    _decisions.scope == bindparam("scope"),
    _decisions.last_date >= bindparam("first"),
    _decisions.first_date <= bindparam("last"),
    _decisions.is_active,
)
_GENERATIONS = select(schema.scopes).where(schema.scopes.c.scope.in_(bindparam("scopes")))


def generations(connection: Connection, scopes: Collection[str]) -> dict[str, int]:
    return {row.scope: row.generation for row in connection.execute(_GENERATIONS, {"scopes": list(scopes)})}


class Control:
    def __init__(self, var: Path) -> None:
        self.var = var
        self.backend = open_database(var)
        self.engine, self.writer = self.backend.engine, self.backend.writer

    def day(self, scope: str, business_date: date) -> Day:
        return self.days_on([scope], business_date)[0]

    def days(
        self, scopes: Collection[str] | None = None, first: date = date.min, last: date = date.max
    ) -> list[Day]:
        if scopes is None:
            return self._days(_days.business_date.between(first, last))
        return self._read(_DAYS_BETWEEN, scopes=list(scopes), first=first, last=last)

    def days_on(self, scopes: Collection[str], business_date: date) -> list[Day]:
        """One for each scope, in their order."""
        stored = {day.scope: day for day in self.days(scopes, business_date, business_date)}
        return [stored.get(scope) or Day(scope=scope, business_date=business_date) for scope in scopes]

    def scopes_on(self, business_date: date) -> list[str]:
        with self.engine.connect() as connection:
            return list(connection.scalars(select(_days.scope).filter_by(business_date=business_date)))

    def dirty_dates(self, scopes: Collection[str]) -> list[tuple[str, date]]:
        query = select(_days.scope, _days.business_date).where(_days.dirty.is_(True), _days.scope.in_(scopes))
        with self.engine.connect() as connection:
            return sorted((scope, on) for scope, on in connection.execute(query))

    def latest_days(self, scope: str, count: int) -> list[Day]:
        latest = (
            select(_days.business_date)
            .filter_by(scope=scope)
            .order_by(_days.business_date.desc())
            .limit(count)
        )
        return self._days(_days.scope == scope, _days.business_date.in_(latest.correlate(None)))

    def dirty_days(self, *scopes: str, among: Collection[date] | None = None) -> list[Day]:
        named = [] if among is None else [_days.business_date.in_(among)]
        return self._days(_days.dirty.is_(True), _days.scope.in_(scopes), *named)

    def is_tended(self, day: Day, since: datetime) -> bool:
        """Whether the run that last changed the day has been heard from since then."""
        ours = _days.scope == day.scope, _days.business_date == day.business_date
        query = select(_days.run_id).join(schema.runs).where(*ours, schema.runs.c.heartbeat_at >= since)
        with self.engine.connect() as connection:
            return bool(connection.scalar(query))

    def is_at_work(self, started_by: str, since: datetime) -> bool:
        """Whether a run of this origin has been heard from since then."""
        runs = schema.runs.c
        query = select(runs.id).where(runs.started_by == started_by, runs.heartbeat_at >= since)
        with self.engine.connect() as connection:
            return bool(connection.scalar(query))

    def ready_days(self) -> list[Day]:
        return self._days(_days.status == "ready")

    def decisions(self, scope: str, first: date, last: date) -> list[Decision]:
        """Those that stand, and bear on any of these days."""
        with self.engine.connect() as connection:
            records = connection.scalars(_DECISIONS, {"scope": scope, "first": first, "last": last})
            return list(map(Decision.model_validate_json, records))

    def dirty_scopes(self) -> list[str]:
        with self.engine.connect() as connection:
            return list(connection.scalars(select(_days.scope).where(_days.dirty.is_(True)).distinct()))

    def changed_days(self, scope: str, since_generation: int) -> list[tuple[Day, int, str]]:
        """Each day that changed, with its generation and who or what changed it last."""
        with self.engine.connect() as connection:
            rows = connection.execute(_CHANGED_DAYS, {"scope": scope, "since": since_generation})
            return [(Day.model_validate_json(row[0]), row[1], row[2]) for row in rows]

    def generations(self) -> dict[str, int]:
        with self.engine.connect() as connection:
            rows = connection.execute(select(schema.scopes).order_by(schema.scopes.c.scope))
            return {row.scope: row.generation for row in rows}

    def latest_snapshot(self, source: str, business_date: date | None = None) -> Snapshot | None:
        snapshots = schema.snapshots.c
        dated = [snapshots.business_date == business_date] if business_date else []
        query = (
            select(snapshots.record)
            .where(snapshots.source == source, *dated)
            .order_by(snapshots.id.desc())
            .limit(1)
        )
        with self.engine.connect() as connection:
            record = connection.scalar(query)
        return Snapshot.model_validate_json(record) if record else None

    def _days(self, *conditions: ColumnElement[bool]) -> list[Day]:
        return self._read(_RECORDS.where(*conditions))

    def _read(self, query: Select[tuple[str]], **values: object) -> list[Day]:
        with self.engine.connect() as connection:
            return [Day.model_validate_json(record) for record in connection.scalars(query, values)]
