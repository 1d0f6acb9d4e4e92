"""The gate: whether a day's snapshots are enough to match on."""

from collections.abc import Mapping

from recon.model.day import Day, Snapshot, Verdict
from recon.model.digest import digest
from recon.model.kinds import KINDS, TOTALLED, Kind, Side
from recon.model.scope import Rules

_PARTIAL = "it was read before its end, so its figures are provisional"


def judged(day: Day, snapshots: dict[Side, Snapshot], rules: Rules) -> Day:
    """The day as it stands with these snapshots. Its results are left as they were."""
    verdict, reason = verdict_on(day.but(snapshots=snapshots), rules)
    after = day.but(snapshots=snapshots, captures=day.captures + 1, reason=reason, reissues={})
    if day.lookup and snapshots and day.lookup.source != snapshots["local"].source:
        after = after.but(lookup=None)
    content = digest([snapshot.content for _, snapshot in sorted(snapshots.items())])
    # A server that refuses has delivered nothing.
    if content != day.content and all(s.content and s.verdict != "waiting" for s in snapshots.values()):
        after = after.but(version=day.version + 1, content=content)
    if verdict != "complete":
        return after.but(status=verdict)
    if after.is_partial:
        return after.but(status="waiting", reason=_PARTIAL)
    return after.but(status="matched" if day.status == "matched" and after.inputs == day.inputs else "ready")


def verdict_on(day: Day, rules: Rules) -> tuple[Verdict, str | None]:
    snapshots = day.snapshots
    if not snapshots:
        return "waiting", "nothing has been captured"
    reasons = "; ".join(
        f"{rules.name_of(side)}: {s.reason}" for side, s in sorted(snapshots.items()) if s.reason
    )
    verdicts = {snapshot.verdict for snapshot in snapshots.values()}
    if verdicts != {"complete"}:
        return "incomplete" if "incomplete" in verdicts else "waiting", reasons
    # Only rows that pair bear witness to each other. Any source bears witness to itself.
    others = {"bill": "local", "local": "bill"} if rules.is_pairing else {}
    awaited = ((side, _awaited(day, side, others.get(side, side))) for side in snapshots)
    reason = next((f"{rules.name_of(side)}: {cause}" for side, cause in awaited if cause), None)
    return ("waiting", reason) if reason else ("complete", None)


def uncovered_kinds(snapshots: Mapping[Side, Snapshot]) -> tuple[Kind, ...]:
    partial = [snapshot.covers for snapshot in snapshots.values() if snapshot.covers is not None]
    return tuple(kind for kind in KINDS if any(kind not in covers for covers in partial))


def _awaited(day: Day, side: Side, other: Side) -> str | None:
    """A bill of payments alone is no evidence that there were no refunds."""
    covers, doubt = day.snapshots[side].covers, day.snapshots[side].doubt
    own, entries = day.snapshots[other].own_totals, day.snapshots[other].entries
    witnesses = {
        f"the {other} side": entries.totals if entries and own is None else own,
        "its earlier version": day.matching.entries[side].totals if day.matching else None,
    }
    for witness, totals in witnesses.items():
        for total in totals or ():
            if doubt and total.status == "succeeded":
                return f"{doubt}, and {witness} has succeeded rows"
            if covers is not None and total.status == "succeeded" and total.kind not in covers + TOTALLED:
                listed = " and ".join(covers)
                return f"its files list only {listed} rows, and {witness} has {total.kind} rows"
    return None
