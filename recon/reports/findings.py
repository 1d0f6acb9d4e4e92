"""What a period's days have found: read once, a few scopes at a time, and kept as sums and on disk."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import date
from pathlib import Path
from typing import Any

import polars as pl

from recon.model.day import Day, Proof, Snapshot, Total
from recon.model.kinds import SIDES, Side
from recon.model.scope import Scope
from recon.store import duck, open_items, view_builder
from recon.store.control import Control
from recon.store.lake import Lake

DAYS_AT_ONCE = 1000
_ROWS_AT_ONCE = 10_000


@dataclass(frozen=True, slots=True)
class Source:
    """The proof that one side of a day is whole. It has no totals, which may be a whole platform's."""

    side: Side
    verdict: str
    reason: str | None
    files: tuple[tuple[str, str], ...]
    """Names and digests."""


@dataclass(slots=True)
class Line:
    """One day, as it is reported."""

    scope: Scope
    business_date: date
    status: str
    is_provisional: bool = True
    reason: str | None = None
    version: int | None = None
    """The one that the figures are of. Without one, there are no figures."""
    latest_version: int = 0
    closing_id: str | None = None
    is_reissued: bool = False
    sources: tuple[Source, ...] = ()
    bill_rows: int = 0
    bill_amount: int = 0
    local_rows: int = 0
    local_amount: int = 0
    matched: int = 0
    matched_amount: int = 0
    pending: int = 0
    pending_amount: int = 0
    confirmed: int = 0
    confirmed_amount: int = 0

    @property
    def is_reconciled(self) -> bool:
        return self.status in ("matched", "closed")


@dataclass(frozen=True)
class Account:
    """One scope over the period."""

    scope: Scope
    lines: list[Line]
    kinds: dict[tuple[str, str, str], dict[Side, list[int]]]
    """By currency, kind and status, each side's rows and amount."""
    proof: list[Proof]
    brought_forward: tuple[int, int]
    provisional_from: date
    """Open items are carried from day to day, and so is any doubt about them."""


class Findings:
    def __init__(
        self, control: Control, scopes: Sequence[Scope], first: date, last: date, scratch: Path
    ) -> None:
        self.accounts: list[Account] = []
        self.categories: defaultdict[str, Counter[tuple[str, str, str]]] = defaultdict(Counter)
        """Each scope's rows and amount, by category and state."""
        self._lake, self._scratch, self._keys = Lake(control.var), scratch, [scope.key for scope in scopes]
        self._parts: list[Path] = []
        unread: list[tuple[Day, Line]] = []
        for scope in scopes:
            history = control.days([scope.key], last=last)
            days = {day.business_date: day for day in history if day.business_date >= first}
            wanted = {*scope.dates(first, last), *(on for on, day in days.items() if day.result)}
            if not wanted:
                continue
            lines = [_line(scope, on, days.get(on)) for on in sorted(wanted)]
            self.accounts.append(_account(scope, lines, history, first, last))
            for line in lines:
                day = days[line.business_date].as_reported() if line.version is not None else None
                if day and day.result and (day.result.cases or day.result.rulings):
                    unread.append((day, line))
            if len(unread) >= DAYS_AT_ONCE:
                self._read(unread)
                unread = []
        self._read(unread)

    def differences(self, state: str) -> Iterator[dict[str, Any]]:
        """By scope and date, and then the largest first."""
        order = "place, business_date, amount desc, difference_id"
        for part in self._parts:
            with duck.connect(self._scratch) as db:
                db.execute(f"from {duck.parquet('listed', [part])} where state = ? order by {order}", [state])
                names = [column[0] for column in db.description]
                while rows := db.fetchmany(_ROWS_AT_ONCE):
                    yield from (dict(zip(names, row, strict=True)) for row in rows)

    def _read(self, unread: Sequence[tuple[Day, Line]]) -> None:
        lines = {(day.scope, day.business_date): line for day, line in unread}
        part = self._scratch / f"{len(self._parts)}.parquet"
        with view_builder.over(self._lake, self._scratch, [day for day, _ in unread]) as db:
            duck.load(
                db,
                "reported",
                pl.DataFrame({"scope": self._keys}, {"scope": pl.String}).with_row_index("place"),
            )
            db.execute(duck.script("recon.reports", "findings"))
            db.execute(f"copy listed to {duck.quote(part)}")
            for key, on, amount in db.execute("from beyond_twins").fetchall():
                lines[key, on].matched_amount += amount or 0
            for key, on, category, state, count, amount in db.execute("from sums").fetchall():
                self.categories[key].update(
                    {(category, state, "rows"): count, (category, state, "amount"): amount}
                )
                if state == "pending":
                    lines[key, on].pending_amount += amount
                elif state == "confirmed":
                    lines[key, on].confirmed_amount += amount
        self._parts.append(part)


def _is_provisional(day: Day) -> bool:
    return not day.closed and (
        day.status != "matched" or day.dirty or not day.result or day.result.figures.pending > 0
    )


def _line(scope: Scope, on: date, stored: Day | None) -> Line:
    if not stored:
        return Line(scope, on, "not_run")
    day = stored.as_reported()
    sources = tuple(_source(side, day.snapshots[side]) for side in scope.sides if side in day.snapshots)
    line = Line(scope, on, day.shown_status, _is_provisional(day), day.reason, sources=sources)
    line.is_reissued = stored.is_closed and bool(stored.reissues)
    line.latest_version, line.closing_id = day.version, day.closed.closing_id if day.closed else None
    if day.result:
        matching, figures = day.result.matching, day.result.figures
        bill, local = matching.own("bill"), matching.own("local")
        line.version = matching.version
        line.bill_rows, line.bill_amount = bill.rows, bill.moved(scope.currency)
        line.local_rows, line.local_amount = local.rows, local.moved(scope.currency)
        line.matched, line.matched_amount = figures.matched, matching.twin_amount
        line.pending, line.confirmed = figures.pending, figures.confirmed
    return line


def _source(side: Side, snapshot: Snapshot) -> Source:
    files = tuple((file.name, file.sha256) for file in snapshot.files + snapshot.manifests)
    return Source(side, snapshot.verdict, snapshot.reason, files)


def _account(scope: Scope, lines: list[Line], history: list[Day], first: date, last: date) -> Account:
    kinds: dict[tuple[str, str, str], dict[Side, list[int]]] = {}
    for side, total in _totals([day for day in history if day.business_date >= first]):
        sides = kinds.setdefault((total.currency, total.kind, total.status), {})
        sums = sides.setdefault(side, [0, 0])
        sums[:] = sums[0] + total.count, sums[1] + total.amount
    # From the same reading as the figures, so that a run in between cannot set the two apart.
    proof = [line for line, _ in open_items.roll(history) if line.business_date <= last]
    earlier = [(line.open_rows, line.open_amount) for line in proof if line.business_date < first]
    firm = {day.business_date for day in history if not _is_provisional(day)}
    doubted = (on for on in scope.dates(scope.start, last) if on not in firm)
    return Account(
        scope,
        lines,
        kinds,
        proof[len(earlier) :],
        earlier[-1] if earlier else (0, 0),
        next(doubted, date.max),
    )


def _totals(days: Sequence[Day]) -> Iterator[tuple[Side, Total]]:
    for day in days:
        if result := day.as_reported().result:
            yield from ((side, total) for side in SIDES for total in result.matching.own(side).totals)
