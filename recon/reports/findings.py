"""What a period's days have found: read once, a few scopes at a time, and kept as sums and in DuckDB."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import date
from pathlib import Path
from typing import Any, NamedTuple

import polars as pl

from recon.model.day import Day, Proof, Snapshot, Total
from recon.model.kinds import SIDES, Side
from recon.model.quotes import without_quotes
from recon.model.scope import Scope
from recon.model.ticket import without_other_scope
from recon.store import duck, open_items
from recon.store.control import Control
from recon.store.lake import Lake

DAYS_AT_ONCE = 1000
_ROWS_AT_ONCE = 10_000
_FILES = {
    "filename": pl.String,
    "place": pl.Int64,
    "scope": pl.String,
    "business_date": pl.Date,
    "is_carried": pl.Boolean,
}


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


class _File(NamedTuple):
    filename: str
    place: int
    scope: str
    business_date: date
    is_carried: bool


class Findings:
    def __init__(
        self, control: Control, scopes: Sequence[Scope], first: date, last: date, db: duck.Connection
    ) -> None:
        self.accounts: list[Account] = []
        self.categories: defaultdict[str, Counter[tuple[str, str, str]]] = defaultdict(Counter)
        """Each scope's rows and amount, by category and state."""
        self.has_carried = False
        self._db, self._lake, self._merchants = db, Lake(control.var), {scope.merchant for scope in scopes}
        others = (key.split("/") for key in control.generations())
        self.shared_channels = {channel for name, channel, _ in others if name not in self._merchants}
        """Those that a merchant outside the report has too."""
        self._lines: dict[tuple[str, date], Line] = {}
        self._unread: dict[str, list[_File]] = {"cases": [], "rulings": []}
        db.execute(duck.script("recon.store", "results"))
        for scope in scopes:
            self._add(scope, control.days([scope.key], last=last), first, last)
            if len(self._unread["cases"]) >= DAYS_AT_ONCE:
                self._read()
        self._read()
        self._add_up()

    def differences(self, state: str) -> Iterator[dict[str, Any]]:
        return self._listed("state = ? and not is_carried", state)

    def carried(self) -> Iterator[dict[str, Any]]:
        """Those of closed days that are open now, which no signed report can go on to show."""
        return self._listed("is_carried")

    def _listed(self, condition: str, *values: str) -> Iterator[dict[str, Any]]:
        order = "place, business_date, amount desc, difference_id"
        found = self._db.cursor().execute(f"from listed where {condition} order by {order}", values)
        names = [column[0] for column in found.description]
        while rows := found.fetchmany(_ROWS_AT_ONCE):
            for row in rows:
                yield without_other_scope(dict(zip(names, row, strict=True)), self._merchants)

    def _add(self, scope: Scope, history: list[Day], first: date, last: date) -> None:
        days = {day.business_date: day.as_reported() for day in history if day.business_date >= first}
        stored = {day.business_date: day for day in history}
        if not (wanted := {*scope.dates(first, last), *(on for on, day in days.items() if day.result)}):
            return
        lines = [_line(scope, on, stored.get(on)) for on in sorted(wanted)]
        self.accounts.append(_account(scope, lines, history, first, last))
        self._lines |= {(scope.key, line.business_date): line for line in lines}
        for day in days.values():
            if day.result:
                self._note(day, "cases", day.result.cases)
                self._note(day, "rulings", day.result.rulings)
        for day in history if not lines[-1].closing_id else ():
            if day.closed and day.result and day.open_differences:
                self.has_carried = True
                self._note(day, "cases", day.result.cases, is_carried=True)

    def _note(self, day: Day, table: str, paths: Sequence[str], *, is_carried: bool = False) -> None:
        place = len(self.accounts), day.scope, day.business_date
        self._unread[table] += [_File(str(self._lake / path), *place, is_carried) for path in paths]

    def _read(self) -> None:
        files = [file for own in self._unread.values() for file in own]
        duck.load(self._db, "files", pl.DataFrame(files, _FILES, orient="row"))
        scans = {
            table: duck.parquet(table, map(Path, dict.fromkeys(file.filename for file in own)))
            for table, own in self._unread.items()
        }
        script = duck.script("recon.reports", "findings").format_map(scans)
        for key, on, amount in self._db.execute(script).fetchall():
            self._lines[key, on].matched_amount += amount or 0
        self._unread = {table: [] for table in self._unread}

    def _add_up(self) -> None:
        sums = self._db.execute("""
            select scope, business_date, category, state, count(*), coalesce(sum(amount), 0)
            from listed where not is_carried group by all
        """)
        for key, on, category, state, count, amount in sums.fetchall():
            self.categories[key].update(
                {(category, state, "rows"): count, (category, state, "amount"): amount}
            )
            if state == "pending":
                self._lines[key, on].pending_amount += amount
            elif state == "confirmed":
                self._lines[key, on].confirmed_amount += amount


def _is_provisional(day: Day) -> bool:
    return not day.closed and (
        day.status != "matched" or day.dirty or not day.result or day.result.figures.pending > 0
    )


def _line(scope: Scope, on: date, stored: Day | None) -> Line:
    if not stored:
        return Line(scope, on, "not_run")
    day = stored.as_reported()
    sources = tuple(_source(side, day.snapshots[side]) for side in scope.sides if side in day.snapshots)
    line = Line(
        scope, on, day.shown_status, _is_provisional(day), without_quotes(day.reason), sources=sources
    )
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
    return Source(side, snapshot.verdict, without_quotes(snapshot.reason), files)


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
    # History may have days that will never come.
    due = (on for on in scope.dates(scope.start, last) if on >= first or scope.is_live(on))
    doubted = (on for on in due if on not in firm)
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
