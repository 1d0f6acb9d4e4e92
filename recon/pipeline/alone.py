"""Match one complete day by itself, with its scope's matcher."""

from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from recon.capture import share, verdict
from recon.capture.feed import Feed, claims_digest
from recon.matchers import channel, inquiry
from recon.matchers.channel import contract_fees, twins
from recon.model.day import Change, Day, Entries, Matching
from recon.model.flows import BILLED
from recon.model.kinds import Side
from recon.model.scope import Scope
from recon.store import balances, changes, parquet
from recon.store.lake import Lake


def basis(feeds: list[Feed], day: Day) -> tuple[object, ...]:
    """That of the matching which `match` would give."""
    scope = feeds[0].scope
    return day.inputs, scope.rules_digest, claims_digest(feeds, day.business_date), _version(scope)


def _version(scope: Scope) -> int:
    return channel.VERSION if scope.is_pairing else inquiry.load(scope).VERSION


def match(lake: Lake, scratch: Path, shares: share.Shares, feeds: list[Feed], day: Day) -> Matching:
    scope = feeds[0].scope
    # A platform's scopes already run side by side.
    with ThreadPoolExecutor() as pool:
        each = map if any(feed.platform for feed in feeds) else pool.map
        own = dict(zip(scope.sides, each(lambda feed: _rows(lake, shares, feed, day), feeds), strict=True))
    matching = Matching(
        version=day.version,
        inputs=day.inputs,
        rules=scope.rules_digest,
        claims=claims_digest(feeds, day.business_date),
        matcher=scope.matcher,
        matcher_version=_version(scope),
        names=dict(zip(scope.sides, scope.names, strict=True)),
        read_at=day.snapshots["local"].read_at,
        changes=_changes(lake, scratch, day, own),
        entries=own,
        uncovered=verdict.uncovered_kinds(day.snapshots),
        flows=balances.of_bill(lake, own["bill"]) if scope.matcher in BILLED else {},
    )
    with lake.attempt("matchings", day.business_date) as folder:
        if scope.is_pairing:
            return _paired(lake, scope, day, matching, folder)
        return matching.but(notes=inquiry.take_notes(lake, scope, day.business_date, own, folder, scratch))


def _paired(lake: Lake, scope: Scope, day: Day, matching: Matching, folder: Path) -> Matching:
    unasked = {
        side: share.joined(
            lake, day.business_date, side, rows, [i.entries for i in day.imports if i.side == side]
        )
        for side, rows in matching.entries.items()
    }
    found = [day.lookup.entries] if day.lookup and day.lookup.entries else []
    records = share.joined(lake, day.business_date, "local", unasked["local"], found)
    bill, local = twins.Half(lake, unasked["bill"], "bill"), twins.Half(lake, records, "local")
    split = twins.split(bill, local, scope)
    for name, links in (("twins", split.twins), ("leftovers", split.leftovers)):
        parquet.write(links, folder / f"{name}.parquet")
    for done in (bill.entries.path, local.entries.path, lake.relative(folder / "twins.parquet")):
        parquet.forget(lake, done)
    return matching.but(
        captured=matching.entries if found or day.imports else {},
        before_lookups=unasked["local"] if found else None,
        looked_up_at=day.lookup.read_at if day.lookup else None,
        entries={"bill": bill.entries, "local": local.entries},
        twins=lake.relative(folder / "twins.parquet"),
        twin_count=split.twins.height,
        twin_amount=split.twin_amount,
        leftovers=lake.relative(folder / "leftovers.parquet"),
        leftover_rows=split.leftovers.height,
    )


def _rows(lake: Lake, shares: share.Shares, feed: Feed, day: Day) -> Entries:
    if not (captured := day.snapshots[feed.side].entries):
        raise ValueError("a complete snapshot has entries")
    own = shares.of(feed, captured)
    return contract_fees.priced(lake, feed.scope, day.business_date, own) if feed.side == "bill" else own


def _changes(lake: Lake, scratch: Path, day: Day, own: dict[Side, Entries]) -> tuple[Change, ...]:
    """Those of earlier versions, and what this one has changed."""
    if not (before := day.matching) or before.version == day.version or day.is_partial:
        return before.changes if before else ()
    found = (
        changes.record(lake, scratch, day, side, before.own(side), own[side])
        for side in own
        if side in before.entries and before.own(side) != own[side]
    )
    return (
        *before.changes,
        *(change for change in found if change.added or change.removed or change.changed),
    )
