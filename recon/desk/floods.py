"""A day with too many differences has one cause, and gets one ticket."""

from collections import Counter
from collections.abc import Collection, Iterator
from datetime import date

import polars as pl

from recon.desk import steps
from recon.desk.desk import Desk
from recon.model.day import Day
from recon.model.dialect import Dialect
from recon.model.digest import digest
from recon.model.kinds import INCOMING
from recon.model.money import EXPONENTS
from recon.model.scope import Scope
from recon.model.ticket import Flood, Shortage, Ticket
from recon.store import parquet
from recon.store.journal import Journal, Reader

SHOWN_CLUSTERS = 5

Group = tuple[str, ...]


def groups_of(scopes: Collection[Scope]) -> dict[str, list[Group]]:
    """For each scope, the scopes that read one of its sources with it, whichever rows they take."""
    readers: dict[str, list[str]] = {}
    for scope in scopes:
        for side in scope.sides:
            place = scope.source(side).model_dump(exclude=set(Dialect.model_fields), exclude_defaults=True)
            readers.setdefault(digest(scope.matcher, side, place), []).append(scope.key)
    groups: dict[str, list[Group]] = {scope.key: [] for scope in scopes}
    for group in dict.fromkeys(tuple(keys) for keys in readers.values() if len(keys) > 1):
        for key in group:
            groups[key].append(group)
    return groups


def open_floods(reader: Reader) -> list[tuple[Ticket, Flood]]:
    return [(t, t.flood) for t in reader.find(Ticket, is_open=True, category="flood") if t.flood]


def assess(desk: Desk, day: date, groups: Collection[Group]) -> dict[str, Flood]:
    """The floods among these groups and their single scopes, by ticket id. A wider one absorbs the rest."""
    days = {
        d.scope: d
        for d in desk.control.days({key for group in groups for key in group}, day, day)
        if d.result
    }
    floods: dict[str, Flood] = {}
    for group in sorted({*groups, *((key,) for key in days)}, key=lambda group: (-len(group), group)):
        own = [days[key] for key in group if key in days]
        scopes = [desk.scope(key) for key in group]
        count, rows = sum(d.ticketed_differences for d in own), sum(d.rows for d in own)
        is_flood = (
            count > min(s.flood_rows for s in scopes)
            and 100 * count > min(s.flood_percent for s in scopes) * rows
        )
        if is_flood and not any(set(group) <= set(flood.scopes) for flood in floods.values()):
            clusters, shortages = _describe(desk, own)
            floods["F" + digest(group[0], len(group) > 1 and group[1], day)[:15]] = Flood(
                scopes=group, differences=count, rows=rows, clusters=clusters, shortages=shortages
            )
    return floods


def record(journal: Journal, ticket_id: str, flood: Flood, scope: Scope, day: date) -> None:
    known = journal.get(Ticket, ticket_id)
    if known and known.is_open:
        if known.flood != flood:
            journal.save(
                known.but(flood=flood, evidence_version=known.evidence_version + 1), "evidence", "recounted"
            )
        return
    ticket = Ticket(
        id=ticket_id,
        scope=scope.key,
        business_date=day,
        category="flood",
        state="confirmed",
        flood=flood,
        evidence_version=known.evidence_version + 1 if known else 1,
        is_pending=False,
        is_history=not scope.is_live(day),
        owner=known.owner if known else None,
        opened_at=known.opened_at if known else journal.now,
    )
    why = f"{flood.differences:,} differences in {flood.rows:,} rows"
    journal.save(steps.with_clock_started(journal, ticket, scope), "reopened" if known else "opened", why)
    steps.alert(journal, "flood", ticket, ticket.evidence_version)


def _describe(desk: Desk, days: list[Day]) -> tuple[dict[str, dict[str, int]], tuple[Shortage, ...]]:
    counts: dict[str, Counter[str]] = {name: Counter() for name in ("category", "hour", "amount")}
    shortages = []
    for day, cases in _open_cases(desk, days):
        traits = cases.select(
            "category",
            hour=pl.col("occurred_at")
            .dt.convert_time_zone(desk.scope(day.scope).timezone)
            .dt.to_string("%H:00"),
            amount=_amount_pattern(day.currency),
        )
        for name, counter in counts.items():
            commonest = traits.group_by(name).len().drop_nulls().top_k(10 * SHOWN_CLUSTERS, by=["len", name])
            counter.update(dict(commonest.collect().rows()))
        is_short = (pl.col("category") == "missing_channel") & pl.col("kind").is_in(INCOMING)
        is_pending = pl.col("state") == "pending"
        sums = cases.filter(is_short).select(pl.col("amount").filter(is_pending).sum(), (~is_pending).sum())
        if any(short := sums.collect().row(0)):
            shortages.append(Shortage(scope=day.scope, pending_amount=short[0], confirmed=short[1]))
    ranked = {
        name: sorted(counter.items(), key=lambda item: (-item[1], item[0]))
        for name, counter in counts.items()
    }
    return {name: dict(items[:SHOWN_CLUSTERS]) for name, items in ranked.items()}, tuple(shortages)


def _open_cases(desk: Desk, days: list[Day]) -> Iterator[tuple[Day, pl.LazyFrame]]:
    for day in days:
        if day.result and day.open_differences:
            cases = parquet.scan(desk.run.lake, *day.result.cases)
            yield day, cases.filter(pl.col("state").is_in(["pending", "confirmed"]))


def _amount_pattern(currency: str) -> pl.Expr:
    """A wrong unit shows as one factor, a forgotten surcharge as one gap, and a lost product as one price."""
    billed, recorded = pl.col("channel_amount"), pl.col("local_amount")
    places = EXPONENTS[currency]

    def money(minor: pl.Expr) -> pl.Expr:
        exact = pl.Decimal(38, places)
        return pl.format("{} {}", (minor.cast(exact) / 10**places).cast(exact), pl.lit(currency))

    return (
        pl.when(pl.any_horizontal(pl.col("channel_currency", "local_currency") != currency))
        .then(pl.lit("in another currency"))
        .when(billed == recorded)
        .then(pl.lit("equal"))
        .when(recorded % billed == 0)
        .then(pl.format("local is the bill × {}", recorded // billed))
        .when(billed % recorded == 0)
        .then(pl.format("local is the bill ÷ {}", billed // recorded))
        .otherwise(
            pl.coalesce(
                pl.format("local is off by {}", money(recorded - billed)),
                pl.format("{}, on one side", money(pl.coalesce(billed, recorded))),
            )
        )
    )
