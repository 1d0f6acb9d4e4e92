"""A scope's days as one round of clearing sees them, loaded only as far as it reaches."""

from collections.abc import Collection, Iterable, Sequence
from datetime import date, timedelta
from typing import Literal

import polars as pl

from recon.model.day import Day, Figures, Items, Matching, Result, around
from recon.model.decision import Decision
from recon.model.errors import UsageError
from recon.model.flows import Flows
from recon.model.kinds import KINDS, Kind, Side
from recon.model.scope import Scope
from recon.store import parquet
from recon.store.control import Control
from recon.store.key_index import KeyIndex
from recon.store.lake import Lake

Table = Literal["cases", "rulings"]
Readiness = Literal["gap", "unsure", "matched"]


class Calendar:
    def __init__(self, control: Control, lake: Lake, scope: Scope, changed: Sequence[Day]) -> None:
        self.lake, self.scope = lake, scope
        self.changed = [day.business_date for day in changed]
        self.days = {day.business_date: day for day in changed}
        self.matchings: dict[date, Matching] = {
            day.business_date: day.matching for day in changed if day.matching
        }
        """The new matching of a changed day, and the cleared one of any other."""
        self._control = control
        self._loaded: set[date] = set()
        self._indexes: dict[tuple[date, Side], KeyIndex] = {}
        for matching in self.matchings.values():
            self._check_matcher(matching)

    def near(self, centres: Iterable[date], days: int) -> list[date]:
        """The days with rows that lie within `days` of a centre."""
        wanted = around(centres, days)
        if missing := wanted - self._loaded:
            for day in self._control.days([self.scope.key], min(missing), max(missing)):
                self._add(day)
            self._loaded |= missing
        return sorted(wanted & self.matchings.keys())

    def everything(self) -> list[date]:
        for day in self._control.days([self.scope.key]):
            self._add(day)
        return sorted(self.matchings)

    def cleared(
        self,
        day: date,
        figures: Figures,
        cleared_on: dict[date, Items],
        cases: Sequence[str],
        rulings: Sequence[str] = (),
        billed_twice: Flows | None = None,
    ) -> Day:
        """The day with its new results."""
        is_changed = day in self.changed
        result = Result(
            matching=self.matchings[day],
            lookback_days=self.scope.lookback_days if is_changed else self.lookback_days(day),
            cases=tuple(cases),
            rulings=tuple(rulings),
            figures=figures,
            cleared_on=cleared_on,
            billed_twice=billed_twice or {},
        )
        after = self.days[day].but(result=result)
        if not is_changed:
            return after
        return after.but(dirty=False, status="matched" if self.will_be_matched(day) else after.status)

    def index(self, day: date, side: Side) -> KeyIndex:
        if (day, side) not in self._indexes:
            self._indexes[day, side] = KeyIndex(self.lake, self.matchings[day].entries[side], side)
        return self._indexes[day, side]

    def drop_indexes(self) -> None:
        self._indexes.clear()

    def decisions(self, first: date, last: date) -> list[Decision]:
        return self._control.decisions(self.scope.key, first, last)

    def leftovers(self, day: date) -> pl.DataFrame:
        return parquet.read(self.lake, self.matchings[day].leftovers)

    def stored(self, table: Table, days: Iterable[date]) -> list[str]:
        """The files in which earlier rounds left these days."""
        results = (self.days[day].result for day in days)
        return [path for result in results if result for path in getattr(result, table)]

    def will_be_matched(self, day: date) -> bool:
        known = self.days[day]
        if day in self.changed:
            return known.is_complete and self.matchings[day].inputs == known.inputs
        return known.status == "matched"

    def lookback_days(self, day: date) -> int:
        """How far the day's stored results may reach, which is further if the rule has been tightened."""
        result = self.days[day].result
        return max(self.scope.lookback_days, result.lookback_days if result else 0)

    def readiness(self, day: date) -> dict[Kind, Readiness]:
        """For each kind, whether the days around this one can vouch that a row's other side never came."""
        self.near([day], self.scope.longest_grace_days)
        return {kind: self._readiness(day, kind) for kind in KINDS}

    def readiness_between(self, first: date, last: date) -> Readiness:
        """Whether these days can vouch that something never came."""
        self.near(needed := self.scope.dates(first, last), 0)
        return self._vouching(needed, None)

    def _add(self, day: Day) -> None:
        self.days.setdefault(day.business_date, day)
        if day.result:
            self._check_matcher(day.result.matching)
            self.matchings.setdefault(day.business_date, day.result.matching)

    def _check_matcher(self, matching: Matching) -> None:
        if matching.matcher != self.scope.matcher:
            cause = f"{self.scope.key} has days of the {matching.matcher} matcher"
            raise UsageError(f"{cause}; give the {self.scope.matcher} scope a `channel` of its own")

    def _readiness(self, day: date, kind: Kind) -> Readiness:
        grace = timedelta(self.scope.grace_days_of(kind))
        needed = {day, *self.scope.dates(day - grace, day + grace)}
        return self._vouching(needed, kind)

    def _vouching(self, needed: Collection[date], kind: Kind | None) -> Readiness:
        if any(other not in self.matchings or kind in self.matchings[other].uncovered for other in needed):
            return "gap"
        return "matched" if all(map(self.will_be_matched, needed)) else "unsure"
