"""The record of runs."""

from collections.abc import Collection
from datetime import datetime
from typing import Any, Literal

from sqlalchemy import Connection, Row, exists, select

from recon.model.day import Record
from recon.store import paging
from recon.store.paging import Page
from recon.store.run import silent_before
from recon.store.schema import matchings, runs

# A person's decision is made within a run, which reconciles nothing and is not listed.
DECISION = "decision by "

State = Literal["running", "finished", "failed", "lost"]


class Ran(Record):
    run_id: str
    state: State
    started_by: str
    started_at: datetime
    finished_at: datetime | None
    error: str | None


def page(
    connection: Connection,
    now: datetime,
    limit: int,
    cursor: str | None = None,
    *,
    run_id: str | None = None,
    within: tuple[str, Collection[str]] | None = None,
) -> Page[Ran]:
    """The latest first. `within` keeps those of one starter, and those that matched one of some scopes."""
    query = select(runs).where(runs.c.id == run_id if run_id else ~runs.c.started_by.startswith(DECISION))
    if within:
        has_matched = exists().where(
            matchings.c.run_id == runs.c.id, matchings.c.scope.concat("").in_(within[1])
        )
        query = query.where((runs.c.started_by == within[0]) | has_matched)
    found = paging.page(connection, query, [runs.c.started_at, runs.c.id], cursor, limit, descending=True)
    items = [
        Ran(
            run_id=row.id,
            state=_state(row, now),
            started_by=row.started_by,
            started_at=row.started_at,
            finished_at=row.finished_at,
            # It may speak of any scope.
            error=None if within else row.error,
        )
        for row in found.items
    ]
    return Page(items, found.next)


def _state(run: Row[Any], now: datetime) -> State:
    if run.error:
        return "failed"
    if run.finished_at:
        return "finished"
    return "lost" if run.heartbeat_at < silent_before(now) else "running"
