"""Find work that was passed over, or begun and never finished, without reading the days' records."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from datetime import date, datetime
from typing import Any

from sqlalchemy import Connection, Row, func, select, union

from recon.capture.feed import Feed
from recon.desk.desk import Desk
from recon.model.api import HttpSource
from recon.store.checkpoints import Checkpoint
from recon.store.schema import days, leases, matchings, pages, runs


def skipped(desk: Desk, db: Connection, since: datetime) -> Iterator[tuple[str, date]]:
    """Live days of which nothing is stored, though a run that began before `since` matched a later one."""
    for key, scope in desk.scopes.items():
        first = scope.first_live
        live = days.c.scope == key, days.c.business_date.between(first, scope.end or date.max)
        count, last = db.execute(select(func.count(), func.max(days.c.business_date)).where(*live)).one()
        if not count or count > (last - first).days:
            continue
        # Days that are run side by side finish in any order.
        passed = (
            select(matchings.c.business_date)
            .join(runs)
            .where(matchings.c.scope == key, runs.c.started_at < since)
            .order_by(matchings.c.business_date.desc())
        )
        if reached := db.scalar(passed.limit(1)):
            stored = set(db.scalars(select(days.c.business_date).where(*live)))
            yield from ((key, day) for day in scope.dates(first, reached) if day not in stored)


def abandoned(desk: Desk, db: Connection, since: datetime) -> Iterator[tuple[str, date]]:
    """Days that wait for their next stage, and whose last run has not been heard from since then."""
    untended = select(days.c.scope, days.c.business_date).join(runs).where(runs.c.heartbeat_at < since)
    between_stages = days.c.status.in_(("capturing", "ready")), days.c.dirty
    found = db.execute(union(*map(untended.where, between_stages)))
    return ((key, day) for key, day in sorted(found) if _can_be_run(desk, key, day))


def at_work(db: Connection, started_before: datetime, alive_since: datetime) -> Sequence[Row[Any]]:
    """Old runs with their leases. A run that hangs still beats its heart, so nobody takes those over."""
    is_old = runs.c.started_at < started_before, runs.c.heartbeat_at >= alive_since
    return db.execute(select(runs.c.id, leases.c.name).join(leases).where(*is_old)).all()


def open_checkpoints(desk: Desk, db: Connection) -> Iterator[tuple[str, date, datetime]]:
    """Each unfinished day whose API has announced another page, and when its last page came."""
    unfinished = defaultdict(set)
    query = select(days.c.scope, days.c.business_date)
    for key, day in db.execute(query.where(days.c.status.in_(("capturing", "waiting", "incomplete")))):
        if _can_be_run(desk, key, day):
            unfinished[key].add(day)
    latest: dict[tuple[str, date], datetime | None] = {}
    for key, scope in desk.scopes.items():
        apis = (side for side in scope.sides if isinstance(scope.source(side), HttpSource))
        sources = [Feed(desk.run.workspace, scope, side).key for side in apis] if key in unfinished else []
        for day in sorted(unfinished[key]) if sources else ():
            for source in sources:
                if (source, day) not in latest:
                    latest[source, day] = _halted_at(db, source, day)
            if times := [at for source in sources if (at := latest[source, day])]:
                yield key, day, min(times)


def _can_be_run(desk: Desk, key: str, day: date) -> bool:
    """No run takes up a day that its scope's `start` or `end` has since left out."""
    return key in desk.scopes and desk.scopes[key].has(day)


def _halted_at(db: Connection, source: str, day: date) -> datetime | None:
    own = select(pages.c.record).filter_by(source=source, business_date=day)
    record = db.scalar(own.order_by(pages.c.reading.desc(), pages.c.number.desc()).limit(1))
    page = Checkpoint.model_validate_json(record) if record else None
    return page.fetched_at if page and page.next_cursor is not None else None
