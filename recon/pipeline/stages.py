"""Capture a day, match it alone, and clear it against its neighbours.

Each stage takes one scope, or a *cohort*: sub-merchants of one platform, which then share its reading of
their sources, its queries and its transactions.
"""

import shutil
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from datetime import date, timedelta
from functools import partial
from itertools import groupby
from typing import NamedTuple

from recon import THREADS
from recon.capture import closed, share, staleness, verdict
from recon.capture.feed import Feed
from recon.capture.lookup import Lookup
from recon.capture.snapshot import Capture
from recon.matchers.clearing.calendar import Calendar
from recon.matchers.clearing.findings_round import FindingsRound
from recon.matchers.clearing.round import Round
from recon.model.day import Day, Matching, Snapshot, around
from recon.model.errors import IncompleteError, NotArrivedError
from recon.model.kinds import Side
from recon.model.progress import Progress, silent
from recon.model.scope import Scope
from recon.model.source import SqlSource
from recon.pipeline import alone, departures
from recon.pipeline.logged import logged
from recon.store import entries
from recon.store.control import generations
from recon.store.late_sync import late_sync
from recon.store.run import Change, Lease, Run

# Days are cleared together up to these bounds, which keeps small days cheap and large ones apart.
DAYS_PER_ROUND = 31
SCOPE_DAYS_PER_ROUND = 1000
LEFTOVERS_PER_ROUND = 1_000_000

_LOST = "outside the merchant's dates"
_CAPTURING = "its pages are being read; if that run has stopped, the next goes on from its last page"

_Dates = Mapping[str, Collection[date] | None]


class _Held(NamedTuple):
    """A day under its lease."""

    lease: Lease
    feeds: list[Feed]
    day: Day

    @property
    def scope(self) -> Scope:
        return self.feeds[0].scope


def capture(run: Run, scope: Scope, business_date: date, progress: Progress = silent) -> Day:
    return capture_all(run, [scope], business_date, progress)[0]


def match(run: Run, scope: Scope, business_date: date, *, again: bool = False) -> Day:
    return match_all(run, [scope], business_date, again=again)[0]


def clear(run: Run, scope: Scope, looked_up: Collection[date] | None = None) -> list[Day]:
    return clear_all(run, [scope], {scope.key: looked_up})


@logged
def capture_all(run: Run, scopes: Sequence[Scope], business_date: date, progress: Progress) -> list[Day]:
    """Snapshot the day's sources and put them through the gate."""
    with _holding(run, scopes, business_date) as held:
        seen = _snapshots(run, held, progress)
        while True:
            with suppress(_SignedMeanwhileError):
                return _publish(run, held, list(map(partial(_judge, run), held, seen)))
            held = [each._replace(day=run.control.day(each.day.scope, business_date)) for each in held]


def _snapshots(run: Run, held: list[_Held], progress: Progress) -> list[dict[Side, Snapshot]]:
    def question(day: Day, feed: Feed) -> object:
        """A source, and the archived files that it would fall back on. Equal ones are asked once."""
        previous = day.snapshots.get(feed.side)
        return feed.side, feed.key, previous and (previous.files, previous.manifests)

    asking = {question(each.day, feed): (each, feed) for each in held for feed in each.feeds}
    answers: dict[object, Snapshot] = {}
    with ThreadPoolExecutor(max(THREADS, len(held[0].feeds))) as pool:
        # Shared sources come first, since opening many others would close their connections.
        for is_shared in (True, False):
            due = {key: asked for key, asked in asking.items() if bool(asked[1].platform) == is_shared}
            taken = pool.map(lambda asked: _snapshot(run, asked[0], asked[1], progress), due.values())
            answers.update(zip(due, taken, strict=True))
    return [
        share.with_own_totals(
            run.lake, feeds, day.business_date, {f.side: answers[question(day, f)] for f in feeds}
        )
        for _, feeds, day in held
    ]


def _snapshot(run: Run, held: _Held, feed: Feed, progress: Progress) -> Snapshot:
    lease, _, day = held

    def on_paging() -> None:
        if not day.is_complete and not day.is_closed:
            run.change_day(lease, day, lambda now: now.but(status="capturing", reason=_CAPTURING))

    return Capture(run, feed, day.business_date, progress, on_paging).snapshot(day.snapshots.get(feed.side))


class _SignedMeanwhileError(Exception):
    """A day was closed or reopened while its sources were being read."""


def _judge(run: Run, held: _Held, seen: dict[Side, Snapshot]) -> Change | None:
    scope, day = held.scope, held.day
    reissues = closed.reissues(run, held.feeds, day, seen) if day.is_closed else {}

    def judged(now: Day) -> Day:
        if now.is_closed != day.is_closed:
            raise _SignedMeanwhileError
        return (
            closed.judged(now, seen, reissues, scope) if now.is_closed else verdict.judged(now, seen, scope)
        )

    is_unchanged = judged(day) == day if day.is_closed else seen == day.snapshots
    return None if is_unchanged else judged


@logged
def match_all(run: Run, scopes: Sequence[Scope], business_date: date, *, again: bool = False) -> list[Day]:
    """Match each complete day alone, and mark it for clearing. Any other day is left as it is."""
    with _holding(run, scopes, business_date) as held:
        unlisted = departures.unlisted(run, scopes[0], business_date)
        with late_sync(run.lake) as lake, ThreadPoolExecutor(THREADS) as pool:
            shares = share.Shares(lake, business_date, [feed for each in held for feed in each.feeds])

            def match_alone(feeds: list[Feed], day: Day) -> Matching:
                departures.check(unlisted, feeds, day)
                return alone.match(lake, run.scratch, shares, feeds, day)

            # On this thread, a long day can be interrupted.
            each_of = pool.map if held[1:] else map
            changes = list(each_of(partial(_match, run, match_alone, again=again), held))
        return _publish(run, held, changes)


def _match(
    run: Run, match_alone: Callable[[list[Feed], Day], Matching], held: _Held, *, again: bool
) -> Change | None:
    scope, feeds, day = held.scope, held.feeds, held.day
    # A reopened day takes its reissued bill from a capture.
    if day.status == "capturing" or (day.reissues and not day.is_closed):
        return None
    if not day.snapshots:
        return lambda now: verdict.judged(now, {}, scope)
    # Whoever called may have skipped the gate.
    if verdict.verdict_on(day, scope)[0] != "complete":
        return None
    if {side: s.source for side, s in day.snapshots.items()} != {feed.side: feed.key for feed in feeds}:
        reason = "its sources' settings have changed since it was captured; run it in full"
        return None if day.is_closed else lambda now: now.but(status="waiting", reason=reason)
    if scope.is_unclaimed:
        _empty_lost_days(run, scope, day.business_date)
    matching = day.matching
    if again or not matching or matching.basis != alone.basis(feeds, day):
        matching = match_alone(feeds, day)
    elif day.status == "matched" or day.is_partial:
        return None
    current = matching.but(version=day.version)
    standing = {} if day.is_partial else {"status": "ready", "reason": None}
    return lambda now: now.but(matching=current, dirty=True, **standing)


@contextmanager
def _holding(run: Run, scopes: Sequence[Scope], business_date: date) -> Iterator[list[_Held]]:
    keys = [scope.key for scope in scopes]
    with run.leases([f"day {key} {business_date}" for key in keys]) as leases:
        days = run.control.days_on(keys, business_date)
        yield list(map(_Held, leases, (_feeds(run, scope) for scope in scopes), days))


def _publish(run: Run, held: Sequence[_Held], changes: Sequence[Change | None]) -> list[Day]:
    days = {each.day.scope: each.day for each in held}
    if due := [(each.day, change) for each, change in zip(held, changes, strict=True) if change]:
        days |= {day.scope: day for day in run.change_days([each.lease for each in held], due)}
    return list(days.values())


def look_up(run: Run, scope: Scope, asked: Collection[date] = ()) -> set[date] | None:
    """Where the records are in a database, ask it about the leftovers that clearing could confirm.

    Those are the leftovers of the days that were `asked` for, of dirty days, and of their pending neighbours.
    A day whose records these readings show to be out of date is read again, and joins them.
    Returns those days, or None if there is no database to ask.
    """
    feed = Feed(run.workspace, scope, "local")
    if feed.is_void or not scope.is_pairing or not isinstance(feed.source, SqlSource):
        return None
    read, covered = set(asked), set[date]()
    due = read | _about_to_be_cleared(run, scope)
    while due:
        for business_date in sorted(due):
            if _look_up_day(run, feed, feed.source, business_date):
                match(run, scope, business_date)
        covered |= due
        stale = _contradicted(run, feed, due, read)
        for business_date in sorted(stale):
            capture(run, scope, business_date)
            match(run, scope, business_date)
        read |= stale
        due = stale and stale | (_about_to_be_cleared(run, scope) - covered)
    return covered


@logged
def clear_all(run: Run, scopes: Sequence[Scope], looked_up: _Dates) -> list[Day]:
    """Finish the scopes' dirty days, whichever run left them. Returns every day that changed.

    A day that is not among those `looked_up` is left to the worker that has matched it since.
    """
    published: dict[tuple[str, date], Day] = {}
    by_key = {scope.key: scope for scope in scopes}
    while due := _due(run, by_key, looked_up):
        keys = list(dict.fromkeys(key for key, _ in due))
        with run.leases([f"clear {key}" for key in keys]) as leases:
            with run.control.engine.connect() as connection:
                seen = generations(connection, keys)
            dirty = run.control.dirty_days(*keys, among={on for _, on in due})
            changed = _next_round([day for day in dirty if (day.scope, day.business_date) in due])
            calendars = [
                Calendar(run.control, run.lake, by_key[key], list(own))
                for key, own in groupby(changed, key=lambda day: day.scope)
            ]
            if calendars:
                published |= {(d.scope, d.business_date): d for d in _clear(run, leases, seen, calendars)}
    return list(published.values())


def _due(run: Run, scopes: Mapping[str, Scope], looked_up: _Dates) -> set[tuple[str, date]]:
    """The dirty days that one round may take."""
    due: list[tuple[str, date]] = []
    for key, own in groupby(run.control.dirty_dates(scopes), key=lambda place: place[0]):
        among = looked_up[key]
        due += [place for place in own if among is None or place[1] in among][:DAYS_PER_ROUND]
        if due and not scopes[key].is_pairing:
            break
    return set(due[:SCOPE_DAYS_PER_ROUND])


def _clear(run: Run, leases: list[Lease], seen: Mapping[str, int], calendars: list[Calendar]) -> list[Day]:
    first = calendars[0]
    with late_sync(run.lake) as lake, lake.attempt("results", first.changed[0]) as folder:
        if first.scope.is_pairing:
            cleared = Round(calendars, folder, run.scratch).clear()
        else:
            cleared = FindingsRound(first, folder, run.scratch).clear()
    if not (published := run.swap_days(leases, seen, cleared)):
        shutil.rmtree(folder)
    return published


def _feeds(run: Run, scope: Scope) -> list[Feed]:
    return [Feed(run.workspace, scope, side) for side in scope.sides]


def _empty_lost_days(run: Run, unclaimed: Scope, business_date: date) -> None:
    """A merchant whose dates have moved must not keep rows that are now another scope's."""
    merchants = (m for m in run.workspace.platforms[unclaimed.key].merchants if not m.has(business_date))
    keys = {f"{m.merchant}/{unclaimed.channel}/{unclaimed.currency}" for m in merchants}
    for key in sorted(keys.intersection(run.control.scopes_on(business_date))):
        day = run.control.day(key, business_date)
        if day.snapshots and (day.status != "matched" or day.snapshots["bill"].content != _LOST):
            _empty(run, run.workspace.scopes[key], day)


def _empty(run: Run, scope: Scope, day: Day) -> None:
    on = day.business_date
    snapshots = {
        feed.side: Snapshot(
            source=feed.key,
            content=_LOST,
            verdict="complete",
            entries=entries.write(run.lake, on, feed.indexed_side, [], []),
        )
        for feed in _feeds(run, scope)
    }
    with run.lease(f"day {scope.key} {on}") as lease:
        run.change_day(lease, day, lambda now: verdict.judged(now.but(lookup=None), snapshots, scope))
    match(run, scope, on)
    clear(run, scope, look_up(run, scope, [on]))


def _about_to_be_cleared(run: Run, scope: Scope) -> set[date]:
    dirty = {day.business_date for day in run.control.dirty_days(scope.key)}
    neighbours = (run.control.day(scope.key, near) for near in around(dirty, scope.longest_grace_days))
    return dirty | {day.business_date for day in neighbours if day.result and day.result.figures.pending}


def _contradicted(run: Run, feed: Feed, fresh: set[date], read: set[date]) -> set[date]:
    scope, reach = feed.scope, timedelta(feed.scope.lookback_days)
    days = run.control.days([scope.key], min(fresh) - reach, max(fresh) + reach)
    unread = [day for day in days if day.business_date not in read and scope.has(day.business_date)]
    stale: set[date] = set()
    for day in days:
        if (on := day.business_date) in fresh:
            near = [other for other in unread if other is not day and abs(other.business_date - on) <= reach]
            stale.update(staleness.contradicted(run.lake, feed.window(on), day, near))
    return stale


def _look_up_day(run: Run, feed: Feed, source: SqlSource, business_date: date) -> bool:
    """Whether it found something new."""
    with run.lease(f"day {feed.scope.key} {business_date}") as lease:
        day = run.control.day(feed.scope.key, business_date)
        if not (day.is_complete and day.matching and day.matching.inputs == day.inputs):
            return False
        try:
            found = Lookup(run, feed, source, day, day.matching).snapshot()
        except (NotArrivedError, IncompleteError) as error:
            # A day that is not complete confirms nothing, and nor do its neighbours.
            status = "waiting" if isinstance(error, NotArrivedError) else "incomplete"
            reason = f"local: its leftovers could not be looked up: {error}"
            run.change_day(lease, day, lambda now: now.but(status=status, reason=reason))
            return False
        if found == day.lookup:
            return False
        run.change_day(lease, day, lambda now: now.but(lookup=found, status="ready"))
        return True


def _next_round(dirty: list[Day]) -> list[Day]:
    leftovers = 0
    for count, day in enumerate(dirty, 1):
        if matching := day.matching:
            leftovers += matching.leftover_rows if matching.twins else matching.entries["bill"].rows
        if leftovers >= LEFTOVERS_PER_ROUND:
            return dirty[:count]
    return dirty
