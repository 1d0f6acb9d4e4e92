"""Capture a day, match it alone, and clear it against its neighbours."""

import shutil
from collections.abc import Collection
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from datetime import date, timedelta

from recon.capture import closed, share, staleness, verdict
from recon.capture.feed import Feed, claims_digest
from recon.capture.lookup import Lookup
from recon.capture.snapshot import Capture
from recon.matchers.clearing.calendar import Calendar
from recon.matchers.clearing.findings_round import FindingsRound
from recon.matchers.clearing.round import Round
from recon.model.day import Day, Snapshot, around
from recon.model.errors import IncompleteError, NotArrivedError
from recon.model.kinds import Side
from recon.model.progress import Progress, silent
from recon.model.scope import Scope
from recon.model.source import SqlSource
from recon.pipeline import alone
from recon.pipeline.logged import logged
from recon.store import entries
from recon.store.run import Lease, Run

# Days are cleared together up to these bounds, which keeps small days cheap and large ones apart.
DAYS_PER_ROUND = 31
LEFTOVERS_PER_ROUND = 1_000_000

_LOST = "outside the merchant's dates"
_CAPTURING = "its pages are being read; if that run has stopped, the next goes on from its last page"


@logged
def capture(run: Run, scope: Scope, business_date: date, progress: Progress = silent) -> Day:
    """Snapshot the day's sources and put them through the gate."""
    with run.lease(f"day {scope.key} {business_date}") as lease:
        day = run.control.day(scope.key, business_date)

        def on_paging() -> None:
            if not day.is_complete and not day.is_closed:
                run.change_day(lease, day, lambda now: now.but(status="capturing", reason=_CAPTURING))

        def capture_side(feed: Feed) -> Snapshot:
            return Capture(run, feed, business_date, progress, on_paging).snapshot(
                day.snapshots.get(feed.side)
            )

        feeds = _feeds(run, scope)
        with ThreadPoolExecutor() as pool:
            snapshots = dict(zip(scope.sides, pool.map(capture_side, feeds), strict=True))
        snapshots = share.with_own_totals(run.lake, feeds, business_date, snapshots)
        while True:
            with suppress(_SignedMeanwhileError):
                return _judge(run, lease, feeds, day, snapshots)
            day = run.control.day(scope.key, business_date)


class _SignedMeanwhileError(Exception):
    """A day was closed or reopened while its sources were being read."""


def _judge(run: Run, lease: Lease, feeds: list[Feed], day: Day, seen: dict[Side, Snapshot]) -> Day:
    scope = feeds[0].scope
    reissues = closed.reissues(run, feeds, day, seen) if day.is_closed else {}

    def judged(now: Day) -> Day:
        if now.is_closed != day.is_closed:
            raise _SignedMeanwhileError
        return (
            closed.judged(now, seen, reissues, scope) if now.is_closed else verdict.judged(now, seen, scope)
        )

    is_unchanged = judged(day) == day if day.is_closed else seen == day.snapshots
    return day if is_unchanged else run.change_day(lease, day, judged)


@logged
def match(run: Run, scope: Scope, business_date: date, *, again: bool = False) -> Day:
    """Match a complete day alone, and mark it for clearing. Any other day is left as it is."""
    with run.lease(f"day {scope.key} {business_date}") as lease:
        day = run.control.day(scope.key, business_date)
        # A reopened day takes its reissued bill from a capture.
        if day.status == "capturing" or (day.reissues and not day.is_closed):
            return day
        if not day.snapshots:
            return run.change_day(lease, day, lambda now: verdict.judged(now, {}, scope))
        # Whoever called may have skipped the gate.
        if verdict.verdict_on(day, scope)[0] != "complete":
            return day
        feeds = _feeds(run, scope)
        if {side: s.source for side, s in day.snapshots.items()} != {feed.side: feed.key for feed in feeds}:
            if day.is_closed:
                return day
            reason = "its sources' settings have changed since it was captured; run it in full"
            return run.change_day(lease, day, lambda now: now.but(status="waiting", reason=reason))
        if scope.is_unclaimed:
            _empty_lost_days(run, scope, business_date)
        matching = day.matching
        wanted = day.inputs, scope.rules_digest, claims_digest(feeds, business_date), alone.version(scope)
        if again or not matching or matching.basis != wanted:
            matching = alone.match(run, feeds, day)
        elif day.status == "matched" or day.is_partial:
            return day
        current = matching.but(version=day.version)
        standing = {} if day.is_partial else {"status": "ready", "reason": None}
        return run.change_day(lease, day, lambda now: now.but(matching=current, dirty=True, **standing))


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
def clear(run: Run, scope: Scope, looked_up: Collection[date] | None = None) -> list[Day]:
    """Finish the scope's dirty days, whichever run left them. Returns every day that changed.

    A day that is not among those `looked_up` is left to the worker that has matched it since.
    """
    published: dict[date, Day] = {}
    while run.control.dirty_days(scope.key, 1, looked_up):
        with run.lease(f"clear {scope.key}") as lease:
            generation = run.control.generations()[scope.key]
            if changed := _next_round(run.control.dirty_days(scope.key, DAYS_PER_ROUND, looked_up)):
                calendar = Calendar(run.control, run.lake, scope, changed)
                with run.lake.attempt("results", changed[0].business_date) as folder:
                    cleared = (Round if scope.is_pairing else FindingsRound)(
                        calendar, folder, run.scratch
                    ).clear()
                if run.swap_days(lease, scope.key, generation, cleared):
                    published |= {day.business_date: day for day in cleared}
                else:
                    shutil.rmtree(folder)
    return list(published.values())


def _feeds(run: Run, scope: Scope) -> list[Feed]:
    return [Feed(run.workspace, scope, side) for side in scope.sides]


def _empty_lost_days(run: Run, unclaimed: Scope, business_date: date) -> None:
    """A merchant whose dates have moved must not keep rows that are now another scope's."""
    for merchant in run.workspace.platforms[unclaimed.key].merchants:
        if merchant.has(business_date):
            continue
        scope = run.workspace.scopes[f"{merchant.merchant}/{unclaimed.channel}/{unclaimed.currency}"]
        day = run.control.day(scope.key, business_date)
        if day.snapshots and (day.status != "matched" or day.snapshots["bill"].content != _LOST):
            _empty(run, scope, day)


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
