"""The gate of a closed day. The merchant's own records may change, and a bill may not."""

from recon.capture import share, verdict
from recon.capture.feed import Feed
from recon.model.day import Day, Reissue, Snapshot
from recon.model.kinds import Side
from recon.model.scope import Scope
from recon.store import changes
from recon.store.run import Run

# The sides that a channel or a bank issues.
_ISSUED: dict[str, tuple[Side, ...]] = {"channel": ("bill",), "payout": ("bill", "local")}


def reissues(run: Run, feeds: list[Feed], day: Day, seen: dict[Side, Snapshot]) -> dict[Side, Reissue]:
    """The bills that have come to say something else than the one that was signed."""
    issued = (feed for feed in feeds if feed.side in _ISSUED.get(feed.scope.matcher, ()))
    found = {feed.side: _reissue(run, feed, day, seen[feed.side]) for feed in issued}
    return {side: reissue for side, reissue in found.items() if reissue}


def judged(day: Day, seen: dict[Side, Snapshot], reissued: dict[Side, Reissue], scope: Scope) -> Day:
    """The day stays complete: where a new capture is refused, the one before it stands."""
    if seen.keys() != day.snapshots.keys():
        return day
    taken = dict(seen)
    for side, old in day.snapshots.items():
        if side in reissued:
            taken[side] = _standing(old, seen[side], None)
        elif fault := _fault(old, seen[side]):
            taken[side] = _standing(old, seen[side], fault)
    outcome, reason = verdict.verdict_on(day.but(snapshots=taken), scope)
    if outcome != "complete":
        taken = {side: _standing(day.snapshots[side], new, reason) for side, new in seen.items()}
    after = day if taken == day.snapshots else verdict.judged(day, taken, scope)
    # Counting a refusal as a capture would have a source that is polled asked again without end.
    return after.but(reissues=reissued, captures=after.captures if taken == seen else day.captures)


def _fault(old: Snapshot, new: Snapshot) -> str | None:
    if new.is_partial:
        return "it was written before the day's end"
    return new.reason or (new.doubt if new.content != old.content else None)


def _standing(old: Snapshot, new: Snapshot, failure: str | None) -> Snapshot:
    """It bears the marks of the new look, so that the same files do not count as news again."""
    return old.but(source=new.source, stamps=new.stamps, asked_at=new.asked_at, failure=failure)


def _reissue(run: Run, feed: Feed, day: Day, new: Snapshot) -> Reissue | None:
    side, known = feed.side, day.reissues.get(feed.side)
    if new.content in (day.snapshots[side].content, day.as_reported().snapshots[side].content):
        return None
    if not new.content or new.verdict == "waiting" or new.doubt or (known and _is_of(known, new)):
        return known
    reissue = Reissue(side=side, content=new.content, files=new.files, reason=new.reason)
    if new.verdict != "complete" or not new.entries or not day.matching:
        # Nobody can tell whose rows a broken bill has changed, so it is the platform's to look at.
        return known if feed.platform and not feed.scope.is_unclaimed else reissue
    rows = share.Shares(run.lake, day.business_date, [feed]).of(feed, new.entries)
    change = changes.record(
        run.lake, run.scratch, day.but(version=day.version + 1), side, day.matching.own(side), rows
    )
    return reissue.but(change=change) if change.added or change.removed or change.changed else None


def _is_of(reissue: Reissue, snapshot: Snapshot) -> bool:
    return (reissue.content, reissue.reason) == (snapshot.content, snapshot.reason)
