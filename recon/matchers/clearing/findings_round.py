"""One round of clearing for a matcher that makes findings: give them their states, and write the days."""

from collections.abc import Collection
from datetime import date
from pathlib import Path

import polars as pl

from recon.matchers import inquiry
from recon.matchers.clearing.calendar import Calendar
from recon.matchers.clearing.decided_rows import Decided
from recon.matchers.clearing.workbench import Workbench, cleared_on
from recon.model.day import Day, Figures, Matching
from recon.store import duck

_RANGES = pl.Schema({"awaits_from": pl.Date, "awaits_until": pl.Date, "readiness": pl.String})


class FindingsRound:
    def __init__(self, calendar: Calendar, folder: Path, scratch: Path) -> None:
        self._calendar, self._folders = calendar, (folder, scratch)

    def clear(self) -> list[Day]:
        """The days whose results changed, ready to be published together."""
        calendar = self._calendar
        with Workbench.open([calendar], *self._folders) as bench:
            duck.bind(bench.db, changed=calendar.changed)
            inquiry.prepare(bench.db, calendar.scope)
            whole = inquiry.load(calendar.scope).judge(bench, calendar)
            duck.bind(bench.db, whole=whole)
            days = self._affected(bench, whole)
            (decided := Decided(calendar)).meet(days)
            decided.load(bench.db)
            bench.describe_days((0, day) for day in days)
            bench.view("old_cases", "cases", calendar.stored("cases", days))
            self._load_ranges(
                bench, "from findings union all by name select awaits_from, awaits_until from old_cases"
            )
            rewritten = sorted(
                {*calendar.changed, *(day for (day,) in bench.run("stated_findings").fetchall())}
            )
            duck.bind(bench.db, rewritten=rewritten)
            written = bench.write(
                "cases", "(select *, 0 as scope_no from rewritten_cases)", [(0, day) for day in rewritten]
            )
            figures = {row["business_date"]: row for row in duck.records(bench.run("finding_figures"))}
            explained = cleared_on(bench.db, "cases")
        return [
            calendar.cleared(
                day,
                figures_of(calendar.matchings[day], figures.get(day, {})),
                explained[day],
                written.get((0, day), ()),
            )
            for day in rewritten
        ]

    def _affected(self, bench: Workbench, whole: Collection[date]) -> list[date]:
        """The days that were judged, and those whose findings were waiting for the changed ones."""
        calendar, scope = self._calendar, self._calendar.scope
        listed = "select business_date from findings union select business_date from judged_rows"
        days = {*calendar.changed, *whole, *(day for (day,) in bench.db.execute(listed).fetchall())}
        near = set(calendar.near(calendar.changed, 2 * scope.lookback_days)) - days
        if paths := calendar.stored("cases", near):
            bench.view("old_cases", "cases", paths)
            bench.db.execute(
                "create view waiting as from old_cases where state = 'pending' or outcome = 'not_due'"
            )
            self._load_ranges(bench, "from waiting")
            days.update(day for (day,) in bench.run("due_findings").fetchall())
        return sorted(days)

    def _load_ranges(self, bench: Workbench, rows: str) -> None:
        query = f"select distinct awaits_from, awaits_until from ({rows}) where awaits_from is not null"
        ranges = [
            (*each, self._calendar.readiness_between(*each)) for each in bench.db.execute(query).fetchall()
        ]
        duck.load(bench.db, "ranges", pl.DataFrame(ranges, _RANGES, orient="row"))


def figures_of(matching: Matching, counts: dict[str, int]) -> Figures:
    """A matcher that pairs nothing has matched the rows of its first source that have no finding."""
    if matching.matcher == "payout":
        return Figures.model_validate(counts)
    clean = matching.entries["bill"].rows - counts.get("first_rows", 0)
    return Figures.model_validate(counts | {"matched": clean})
