"""A partition is a day: a business date and a scope."""

from collections.abc import Iterable
from datetime import date

import dagster as dg

SCOPES = dg.DynamicPartitionsDefinition(name="scope")


def days_from(start: date) -> dg.MultiPartitionsDefinition:
    # Partitions have one time zone. The extra day is for scopes east of UTC.
    return dg.MultiPartitionsDefinition(
        {"date": dg.DailyPartitionsDefinition(start_date=start.isoformat(), end_offset=1), "scope": SCOPES}
    )


def key_of(scope: str, business_date: date) -> dg.MultiPartitionKey:
    return dg.MultiPartitionKey({"date": business_date.isoformat(), "scope": scope})


def dates_by_scope(keys: Iterable[str]) -> dict[str, list[date]]:
    found: dict[str, list[date]] = {}
    for key in sorted(keys):
        day, _, scope = key.partition("|")
        found.setdefault(scope, []).append(date.fromisoformat(day))
    return found
