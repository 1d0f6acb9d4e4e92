"""Which days have new inputs. No file is opened and no server is asked here."""

from collections.abc import Container, Iterator, Mapping
from dataclasses import dataclass
from datetime import date, datetime, timedelta
from functools import cache
from itertools import islice
from typing import Literal

from recon.capture.feed import Feed, claims_digest
from recon.capture.folder import Folder, LocalShelf
from recon.capture.snapshot import has_read, may_be_locked
from recon.model.day import Day, Snapshot
from recon.model.digest import digest
from recon.model.errors import NotArrivedError
from recon.model.scope import Scope
from recon.model.source import FileSource, SqlSource
from recon.store.control import Control
from recon.store.notes import Answer, Poll
from recon.store.workspace import Workspace

LOOK_UP_EVERY = timedelta(hours=6)
UNLOCK_EVERY = timedelta(hours=1)
ABANDONED_AFTER = timedelta(minutes=10)
# Each tick looks at today and yesterday, at this many older days, and at a few dates of shared bills.
RECENT_DAYS, SWEPT_DAYS, SHARED_DATES = 2, 2000, 5

# Of one side: nothing to run on yet, what the day has already, or something new.
State = Literal["absent", "read", "new"]


@dataclass(frozen=True)
class Due:
    scope: Scope
    business_date: date
    stamp: str
    """The same until the day is captured or its inputs change again."""


class Arrivals:
    """One tick's view. Days that are `busy` have a run already, and are passed over."""

    def __init__(
        self,
        workspace: Workspace,
        control: Control,
        polls: Mapping[str, Poll],
        now: datetime,
        busy: Container[tuple[str, date]] = (),
    ) -> None:
        self._workspace, self._control, self._polls, self._now = workspace, control, polls, now
        self._busy = busy
        self._feeds = {
            key: [Feed(workspace, scope, side) for side in scope.sides]
            for key, scope in workspace.scopes.items()
        }
        self._looks: dict[tuple[str, date], Answer | None] = {}
        self._shelf, self._latest_snapshot = LocalShelf(workspace.root), cache(control.latest_snapshot)

    def sweep(self, resume: date | None) -> tuple[list[Due], date | None]:
        """The due days of the latest dates and of a slice of older ones, and where the next slice starts.

        A tick thus costs the same however long the history, and every date has its turn.
        """
        scopes = self._workspace.scopes.values()
        first, today = min(scope.start for scope in scopes), max(s.date_at(self._now) for s in scopes)
        old = min(scope.date_at(self._now) for scope in scopes) - timedelta(RECENT_DAYS)
        last = min(resume or old, old)
        swept = max(first, last - timedelta(max(SWEPT_DAYS // len(scopes), 1) - 1))
        spans = [(swept, last), (old + timedelta(1), today)]
        reissued = (on for on in self._shared_news(old) if not swept <= on <= last)
        spans += [(on, on) for on in islice(reissued, SHARED_DATES)]
        due = [due for span in spans for due in self._due_days(*span)]
        return due, swept - timedelta(1) if swept > first else None

    def _shared_news(self, last: date) -> Iterator[date]:
        """A platform's unclaimed scope reads all that it shares, so one scope tells for thousands."""
        found = set()
        for key, scope in self._workspace.scopes.items():
            if scope.is_unclaimed:
                for day in self._days([key], scope.start, last):
                    if day.business_date not in found and self._has_news(day):
                        found.add(day.business_date)
                        yield day.business_date

    def _has_news(self, day: Day) -> bool:
        feeds = self._feeds[day.scope]
        states = {self._state(feed, day, self._answer(feed, day.business_date)) for feed in feeds}
        return "new" in states and "absent" not in states

    def _days(self, keys: list[str] | None, first: date, last: date) -> Iterator[Day]:
        stored = {(day.scope, day.business_date): day for day in self._control.days(keys, first, last)}
        for key in keys or self._feeds:
            scope = self._workspace.scopes[key]
            for on in scope.dates(first, min(last, scope.date_at(self._now))):
                if (key, on) not in self._busy:
                    yield stored.get((key, on)) or Day(scope=key, business_date=on)

    def _due_days(self, first: date, last: date) -> Iterator[Due]:
        """Days whose sources have all come to rest, and are not what the store has."""
        for day in self._days(None, first, last):
            feeds = self._feeds[day.scope]
            answers = [self._answer(feed, day.business_date) for feed in feeds]
            states = {self._state(feed, day, answer) for feed, answer in zip(feeds, answers, strict=True)}
            if "absent" in states:
                continue
            reasons = self._other_reasons(feeds, day, answers)
            if "new" in states or any(reasons):
                seen = [
                    (feed.key, answer and answer.stamps) for feed, answer in zip(feeds, answers, strict=True)
                ]
                yield Due(feeds[0].scope, day.business_date, digest(day.captures, seen, reasons))

    def _answer(self, feed: Feed, day: date) -> Answer | None:
        if feed.is_polled:
            return self._polls.get(feed.key, Poll()).answers.get(day)
        if (feed.key, day) not in self._looks:
            self._looks[feed.key, day] = self._look(feed, day)
        return self._looks[feed.key, day]

    def _look(self, feed: Feed, day: date) -> Answer | None:
        if feed.is_void or not isinstance(feed.source, FileSource):
            return None
        try:
            sighting = Folder(self._shelf, feed.source).look(day)
        except NotArrivedError:
            return None
        is_at_rest = sighting.is_whole and sighting.is_quiet(self._now, feed.source.quiet_seconds)
        return Answer(asked_at=self._now, next_at=None, stamps=sighting.stamps, is_at_rest=is_at_rest)

    def _state(self, feed: Feed, day: Day, answer: Answer | None) -> State:
        snapshot = day.snapshots.get(feed.side)
        if feed.is_void:
            return "read"
        if not answer or not answer.stamps:
            if not snapshot or not (snapshot.files or snapshot.entries):
                return "absent"
            return "read" if snapshot.source == feed.key else "new"
        if snapshot and snapshot.source == feed.key:
            if has_read(feed, snapshot, answer.stamps) or answer.stamps == (snapshot.reason,):
                return "new" if self._was_read_again(feed, day, snapshot) else "read"
            if snapshot.asked_at and snapshot.asked_at >= answer.asked_at:
                return "read"  # A run has been there since. If it failed, the next poll tells.
        return "new" if answer.is_at_rest else "absent"

    def _was_read_again(self, feed: Feed, day: Day, snapshot: Snapshot) -> bool:
        """By a run of another scope, which may have found what the stamps cannot show."""
        is_possible = feed.is_live and feed.is_shared
        latest = self._latest_snapshot(feed.key, day.business_date) if is_possible else None
        return bool(latest and latest.content != snapshot.content)

    def _other_reasons(self, feeds: list[Feed], day: Day, answers: list[Answer | None]) -> list[object]:
        scope, matching, now = feeds[0].scope, day.matching, self._now
        claims = claims_digest(feeds, day.business_date) if matching and day.is_complete else None
        is_recent = scope.date_at(now) - day.business_date <= timedelta(scope.lookback_days)
        local = day.snapshots.get("local")
        can_be_looked_up = (
            scope.is_pairing
            and isinstance(scope.source("local"), SqlSource)
            and is_recent
            and not feeds[1].is_void
        )
        is_stale = bool(local and local.asked_at and now - local.asked_at >= LOOK_UP_EVERY)
        return [
            # A sub-merchant or a currency has come or gone.
            matching and claims not in (None, matching.claims) and claims,
            # A run may have died among the pages.
            day.status == "capturing" and [answer and answer.asked_at for answer in answers],
            # Or between its stages.
            day.status == "ready" and not self._control.is_tended(day, now - ABANDONED_AFTER),
            # A fix in the database can lie on any date.
            can_be_looked_up and is_stale and bool(day.open_differences or day.status == "waiting"),
            # Its password may have been corrected.
            any(self._is_worth_unlocking(feed, day.snapshots.get(feed.side)) for feed in feeds),
        ]

    def _is_worth_unlocking(self, feed: Feed, snapshot: Snapshot | None) -> bool:
        asked_at = snapshot and snapshot.asked_at
        return may_be_locked(feed, snapshot) and (not asked_at or self._now - asked_at >= UNLOCK_EVERY)
