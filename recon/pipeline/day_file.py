"""One day as people ask about it: its sources' evidence, and the work of running it again."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date

from recon.desk import discretion
from recon.desk.desk import Desk
from recon.model.day import Day, RawFile, Snapshot, Total, Verdict
from recon.model.errors import NotFoundError, UsageError
from recon.model.kinds import Side
from recon.model.scope import Scope
from recon.model.source import FileSource
from recon.pipeline.reconcile import Work

MOST_DAYS = 20_000


@dataclass(frozen=True)
class Source:
    side: Side
    name: str
    format: str
    verdict: Verdict
    reason: str | None
    files: tuple[RawFile, ...]
    manifests: tuple[RawFile, ...]
    totals: tuple[Total, ...]
    """Of the scope's own rows: a shared snapshot's are other merchants' too."""
    is_unproved: bool
    """A table's file with no manifest."""


def day_of(desk: Desk, scope: Scope, business_date: date) -> Day:
    day = desk.control.day(scope.key, business_date)
    if day.snapshots:
        return discretion.day(desk, day)
    if not scope.has(business_date) or business_date > scope.date_at(desk.now):
        raise NotFoundError(f"{business_date} is not a day of {scope.key}")
    return day.but(reason=day.reason or "it has not been run")


def sources(scope: Scope, day: Day) -> list[Source]:
    matching = day.result and day.result.matching
    found = []
    for side in scope.sides:
        snapshot = day.snapshots.get(side) or Snapshot(source="", verdict="waiting")
        totals = matching.own(side).totals if matching and side in matching.entries else ()
        source = scope.source(side)
        named = side, scope.name_of(side), source.format
        is_unproved = isinstance(source, FileSource) and source.format == "table" and not snapshot.manifests
        found.append(
            Source(
                *named,
                snapshot.verdict,
                snapshot.reason,
                snapshot.files,
                snapshot.manifests,
                totals,
                is_unproved,
            )
        )
    return found


def work(desk: Desk, globs: Sequence[str], first: date, last: date) -> Work:
    scopes = [desk.scope(key) for key in desk.matching_or_all(globs)]
    found, count = [], 0
    for scope in scopes:
        found.append((scope, scope.dates(first, min(last, scope.date_at(desk.now)))))
        if (count := count + len(found[-1][1])) > MOST_DAYS:
            raise UsageError(f"one run has at most {MOST_DAYS:,} days; ask for fewer, or use a backfill")
    if not count:
        raise UsageError("no scope has any of those days")
    return found
