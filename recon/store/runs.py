"""The record of runs."""

from collections.abc import Collection
from datetime import datetime
from typing import Literal

from sqlalchemy import Connection, exists, select

from recon.model.day import Record
from recon.store import paging
from recon.store.paging import Page
from recon.store.run import silent_before
from recon.store.schema import matchings, runs

# A person's decision is made within a run, which reconciles nothing and is not listed.
DECISION = "decision by "


class Ran(Record):
    run_id: str
    state: Literal["running", "finished", "failed", "lost"]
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
    items = []
    for row in found.items:
        is_silent = row.heartbeat_at < silent_before(now)
        items.append(
            Ran(
                run_id=row.id,
                state="failed"
                if row.error
                else "finished"
                if row.finished_at
                else "lost"
                if is_silent
                else "running",
                started_by=row.started_by,
                started_at=row.started_at,
                finished_at=row.finished_at,
                # It may speak of any scope.
                error=None if within else row.error,
            )
        )
    return Page(items, found.next)
