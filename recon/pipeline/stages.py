"""Capture a day, match it alone, and clear it against its neighbours."""

import shutil
from concurrent.futures import ThreadPoolExecutor
from datetime import date

import polars as pl

from recon.capture import verdict
from recon.capture.feed import Feed
from recon.capture.snapshot import Capture
from recon.matchers import channel
from recon.matchers.channel import twins
from recon.matchers.clearing.calendar import Calendar
from recon.matchers.clearing.round import Round
from recon.model.day import Day, Entries, Matching, Snapshot
from recon.model.kinds import SIDES, Side
from recon.model.progress import Progress, silent
from recon.model.scope import Scope
from recon.store import entries, parquet
from recon.store.run import Run

# Days are cleared together up to these bounds, which keeps small days cheap and large ones apart.
DAYS_PER_ROUND = 31
LEFTOVERS_PER_ROUND = 1_000_000


def capture(run: Run, scope: Scope, business_date: date, progress: Progress = silent) -> Day:
    """Snapshot the day's sources and put them through the gate."""
    with run.lease(f"day {scope.key} {business_date}") as lease:
        day = run.control.day(scope.key, business_date)

        def capture_side(side: Side) -> Snapshot:
            feed = Feed(run.workspace, scope, side)
            return Capture(run, feed, business_date, progress).snapshot(day.snapshots.get(side))

        with ThreadPoolExecutor() as pool:
            snapshots = dict(zip(SIDES, pool.map(capture_side, SIDES), strict=True))
        if snapshots == day.snapshots:
            return day
        return run.change_day(lease, day, lambda now: verdict.judged(now, snapshots))


def match(run: Run, scope: Scope, business_date: date, *, again: bool = False) -> Day:
    """Match a complete day alone, and mark it for clearing. Any other day is left as it is."""
    with run.lease(f"day {scope.key} {business_date}") as lease:
        day = run.control.day(scope.key, business_date)
        if not day.snapshots:
            return run.change_day(lease, day, lambda now: verdict.judged(now, {}))
        # Whoever called may have skipped the gate.
        if verdict.verdict_on(day)[0] != "complete":
            return day
        if any(day.snapshots[side].source != Feed(run.workspace, scope, side).key for side in SIDES):
            reason = "its sources' settings have changed since it was captured; run it in full"
            return run.change_day(lease, day, lambda now: now.but(status="waiting", reason=reason))
        matching, wanted = day.matching, (day.inputs, scope.rules_digest, channel.VERSION)
        if again or not matching or (matching.inputs, matching.rules, matching.matcher_version) != wanted:
            matching = _match_alone(run, scope, day)
        elif day.status == "matched":
            return day
        current = matching.but(version=day.version)
        return run.change_day(
            lease, day, lambda now: now.but(matching=current, dirty=True, status="ready", reason=None)
        )


def clear(run: Run, scope: Scope) -> list[Day]:
    """Finish the scope's dirty days, whichever run left them. Returns every day that changed."""
    published: dict[date, Day] = {}
    while run.control.dirty_days(scope.key, limit=1):
        with run.lease(f"clear {scope.key}") as lease:
            generation = run.control.generations()[scope.key]
            if changed := _next_round(run.control.dirty_days(scope.key, limit=DAYS_PER_ROUND)):
                calendar = Calendar(run.control, run.lake, scope, changed)
                with run.lake.attempt("results", changed[0].business_date) as folder:
                    cleared = Round(calendar, folder, run.scratch).clear()
                if run.swap_days(lease, scope.key, generation, cleared):
                    published |= {day.business_date: day for day in cleared}
                else:
                    shutil.rmtree(folder)
    return list(published.values())


def _next_round(dirty: list[Day]) -> list[Day]:
    leftovers = 0
    for count, day in enumerate(dirty, 1):
        leftovers += day.matching.leftover_rows if day.matching else 0
        if leftovers >= LEFTOVERS_PER_ROUND:
            return dirty[:count]
    return dirty


def _match_alone(run: Run, scope: Scope, day: Day) -> Matching:
    def half(side: Side) -> twins.Half:
        return twins.Half(run.lake, _share(run, Feed(run.workspace, scope, side), day), side)

    with ThreadPoolExecutor() as pool:
        bill, local = pool.map(half, SIDES)
    split = twins.split(bill, local, scope)
    with run.lake.attempt("matchings", day.business_date) as folder:
        for name, links in (("twins", split.twins), ("leftovers", split.leftovers)):
            parquet.sink(links.lazy(), folder / f"{name}.parquet")
    return Matching(
        version=day.version,
        inputs=day.inputs,
        rules=scope.rules_digest,
        matcher_version=channel.VERSION,
        entries={"bill": bill.entries, "local": local.entries},
        uncovered=verdict.uncovered_kinds(day.snapshots),
        twins=run.lake.relative(folder / "twins.parquet"),
        twin_count=split.twins.height,
        twin_amount=split.twin_amount,
        leftovers=run.lake.relative(folder / "leftovers.parquet"),
        leftover_rows=split.leftovers.height,
    )


def _share(run: Run, feed: Feed, day: Day) -> Entries:
    """The scope's rows of a snapshot."""
    captured = day.snapshots[feed.side]
    if captured.entries is None:
        raise ValueError("a complete snapshot has entries")
    present = {total.currency for total in captured.entries.totals}
    ours = {currency for currency in present if feed.claims(currency, day.business_date)}
    if ours == present:
        return captured.entries
    rows = parquet.scan(run.lake, captured.entries.path).filter(pl.col("currency").is_in(ours))
    return entries.write(
        run.lake, day.business_date, feed.side, [file.name for file in captured.files], rows.collect_batches()
    )
