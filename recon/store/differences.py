"""Differences, read from the days' own files."""

from collections.abc import Sequence
from datetime import date
from typing import Any

import polars as pl

from recon.model.day import Day
from recon.model.ticket import Evidence
from recon.store import calendar, paging, parquet
from recon.store.control import Control
from recon.store.lake import Lake
from recon.store.paging import Page

Difference = dict[str, Any]

OPEN = ("pending", "confirmed")
DAYS_PER_PAGE = 60
_COLUMNS = ("difference_id", "state", *Evidence.model_fields, "cleared_on", "superseded_by")


def largest(lake: Lake, day: Day, limit: int) -> list[Difference]:
    """The day's open ones with the most money in question."""
    if not day.result or not day.open_differences:
        return []
    found = _of(lake, day.result.cases, OPEN).top_k(limit, by=["amount", "difference_id"])
    return found.sort("amount", "difference_id", descending=True).collect().to_dicts()


def changed_rows(lake: Lake, day: Day, limit: int) -> list[dict[str, Any]]:
    """The first of those that the day's last matched version added, removed or changed."""
    paths = [change.path for change in day.latest_changes]
    return [row for path in paths for row in parquet.scan(lake, path).head(limit).collect().to_dicts()]


def page(
    control: Control,
    scopes: Sequence[str],
    span: tuple[date | None, date | None],
    states: Sequence[str],
    categories: Sequence[str],
    limit: int,
    cursor: str | None,
) -> Page[Difference]:
    """The newest day first. A page reads only so many days, so it may be short and yet have a next."""
    days, after, days_cursor = [], {}, None
    if cursor:
        on, scope, last_id = paging.decode(cursor, date, str, str)
        days_cursor = paging.encode(on, scope)
        if last_id and scope in scopes:
            days, after = [control.day(scope, on)], {(on, scope): last_id}
    with control.engine.connect() as connection:
        more = calendar.page(connection, scopes, *span, DAYS_PER_PAGE, days_cursor, having=states)
    items: list[Difference] = []
    for day in (days := days + more.items):
        if not day.result or not day.result.cases:
            continue
        place = day.business_date, day.scope
        found = _of(Lake(control.var), day.result.cases, states).filter(
            pl.col("difference_id") > after.get(place, ""),
            pl.col("category").is_in(categories) | (not categories),
        )
        first = (
            found.bottom_k(limit - len(items), by="difference_id")
            .sort("difference_id")
            .collect(engine="in-memory")
        )
        names = dict(zip(("merchant", "channel", "currency"), day.scope.split("/"), strict=True))
        items += (names | row for row in first.to_dicts())
        if len(items) == limit:
            return Page(items, paging.encode(*place, items[-1]["difference_id"]))
    return Page(items, more.next and paging.encode(days[-1].business_date, days[-1].scope, ""))


def _of(lake: Lake, paths: Sequence[str], states: Sequence[str]) -> pl.LazyFrame:
    return parquet.scan(lake, *paths).filter(pl.col("state").is_in(states)).select(_COLUMNS)
