"""A partition is a day: a business date and a scope."""

import re
from collections.abc import Iterable
from datetime import date, timedelta

import dagster as dg

from recon.model.scope import Scope

SCOPES = dg.DynamicPartitionsDefinition(name="scope")
# What Dagster advises for one asset.
MAX_PARTITIONS = 100_000
_WEEK = 7


def window_start(scopes: Iterable[Scope], count: int, today: date) -> date:
    """The earliest date from which `count` scopes stay within the limit, up to and with tomorrow."""
    days = max(MAX_PARTITIONS // count, 2)
    first = today + timedelta(2 - days)
    if days > 2 * _WEEK:  # Each move has the UI work out every status again, so move on Mondays.
        first += timedelta(-first.weekday() % _WEEK)
    return max(first, min(today, *(scope.start for scope in scopes)))


def days_from(start: date) -> dg.MultiPartitionsDefinition:
    # Partitions are in UTC. They go on to tomorrow, which east of UTC has already begun.
    return dg.MultiPartitionsDefinition(
        {"date": dg.DailyPartitionsDefinition(start_date=start.isoformat(), end_offset=2), "scope": SCOPES}
    )


def key_of(scope: str, business_date: date) -> dg.MultiPartitionKey:
    return dg.MultiPartitionKey({"date": business_date.isoformat(), "scope": scope})


def first_date_of(run: dg.DagsterRun) -> date | None:
    """None for a run that is not of these partitions."""
    key = run.tags.get("dagster/partition") or run.tags.get("dagster/asset_partition_range_start", "")
    return date.fromisoformat(key[:10]) if re.match(r"\d{4}-\d\d-\d\d\|", key) else None


def dates_by_scope(keys: Iterable[str]) -> dict[str, list[date]]:
    found: dict[str, list[date]] = {}
    for key in sorted(keys):
        day, scope, *_ = key.split("|")
        found.setdefault(scope, []).append(date.fromisoformat(day))
    return found
