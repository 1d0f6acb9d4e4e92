"""What is known about one scope on one business date. Paths are relative to the lake."""

from collections.abc import Iterable
from datetime import date, datetime, timedelta
from typing import Literal, Self

from pydantic import BaseModel, ConfigDict

from recon.model import flows
from recon.model.digest import digest
from recon.model.errors import IncompleteError, NotArrivedError
from recon.model.flows import Balances, Flows
from recon.model.kinds import SIDES, TOTALLED, Kind, Side, Status
from recon.model.layout import Matcher
from recon.model.money import to_major

Verdict = Literal["waiting", "incomplete", "complete"]
DayStatus = Literal["waiting", "capturing", "incomplete", "ready", "matched"]
Marks = Literal["mismatches", "overpaid"]


class Record(BaseModel):
    model_config = ConfigDict(frozen=True, defer_build=True)

    def but(self, **changes: object) -> Self:
        return self.model_copy(update=changes)


class Total(Record):
    currency: str
    kind: Kind
    status: Status
    count: int
    amount: int
    fee: int


class Entries(Record):
    """A Parquet file of entries, with the totals taken as it was written."""

    path: str
    totals: tuple[Total, ...]
    has_aliases: bool = False
    has_order_amounts: bool = False
    settled_currencies: tuple[str, ...] = ()

    @property
    def rows(self) -> int:
        return sum(total.count for total in self.totals)

    @property
    def amount(self) -> int:
        """Of every row, whatever its currency and status: a checksum, and not money."""
        return sum(total.amount for total in self.totals)

    def moved(self, currency: str) -> int:
        """The net money of the succeeded rows in one currency, of the kinds that both sides have."""
        compared = (total for total in self.totals if total.kind not in TOTALLED)
        return sum(t.amount for t in compared if (t.currency, t.status) == (currency, "succeeded"))


class RawFile(Record):
    name: str
    size_bytes: int
    sha256: str


class Snapshot(Record):
    """One capture of a source for a date."""

    source: str
    """A digest of the source's settings, equal for the scopes that share it."""
    stamps: tuple[str, ...] = ()
    """Each changes when its file does, so that unchanged files need not be read."""
    content: str = ""
    """A digest of the files' content, whatever their names and compression."""
    verdict: Verdict
    reason: str | None = None
    files: tuple[RawFile, ...] = ()
    manifests: tuple[RawFile, ...] = ()
    entries: Entries | None = None
    covers: tuple[Kind, ...] | None = None
    """Set when the files speak of some kinds only."""
    doubt: str | None = None
    """Set on an empty snapshot when the channel's reply could also mean that the bill is not ready."""
    own_totals: tuple[Total, ...] | None = None
    """Of a platform's shared rows, the sub-merchant's. Set where they bear on its own source's verdict."""
    is_partial: bool = False
    """It was read, or its files were written, before the day's end."""
    read_at: datetime | None = None
    """When a live source gave these rows."""
    asked_at: datetime | None = None
    """When a remote source was last asked, whatever it answered."""
    failure: str | None = None
    """Why that asking failed, so that this earlier capture stands."""

    def refused(self, error: NotArrivedError | IncompleteError) -> Self:
        return self.but(
            verdict="waiting" if isinstance(error, NotArrivedError) else "incomplete", reason=str(error)
        )


class Change(Record):
    """How one side of a version differs from the version that was matched before it."""

    version: int
    side: Side
    added: int
    removed: int
    changed: int
    amount: int
    """By how much the side's net amount moved."""
    path: str

    def describe(self, currency: str) -> str:
        rows = f"{self.added:,} added, {self.removed:,} removed, {self.changed:,} changed"
        net = f"{to_major(self.amount, currency):+,} {currency}"
        return f"version {self.version} of the {self.side} side: rows {rows}; net {net}"


class Matching(Record):
    """A day matched alone: its clean pairs set aside, the rest left for clearing."""

    version: int
    inputs: str
    rules: str
    claims: str
    """A digest of which rows of its sources were the scope's."""
    matcher: Matcher = "channel"
    matcher_version: int
    names: dict[Side, str]
    """Of each side's source."""
    entries: dict[Side, Entries]
    captured: dict[Side, Entries] = {}
    """The day's own rows of a side, where `entries` has imported or looked-up ones after them."""
    before_lookups: Entries | None = None
    read_at: datetime | None = None
    looked_up_at: datetime | None = None
    changes: tuple[Change, ...] = ()
    uncovered: tuple[Kind, ...]
    """The kinds that a partial bill says nothing about."""
    twins: str = ""
    twin_count: int = 0
    twin_amount: int = 0
    leftovers: str = ""
    leftover_rows: int = 0
    notes: dict[str, str] = {}
    """In place of twins and leftovers, what a matcher that pairs nothing keeps for clearing."""
    flows: Flows = {}
    """What the bill's own rows did to the channel account."""

    @property
    def basis(self) -> tuple[object, ...]:
        """While this is unchanged, matching again would give the same."""
        return self.inputs, self.rules, self.claims, self.matcher_version

    def own(self, side: Side) -> Entries:
        """Imported and looked-up rows belong to other days, and would count twice in a month's sum."""
        return self.captured.get(side, self.entries[side])

    def unasked(self, side: Side) -> Entries:
        """All but the looked-up rows, which come last."""
        return (side == "local" and self.before_lookups) or self.entries[side]


class Imported(Record):
    """Open items that were taken over from an earlier system."""

    decision_id: str
    side: Side
    entries: Entries


class Figures(Record):
    matched: int = 0
    pending: int = 0
    confirmed: int = 0
    cleared: int = 0
    open_amount: int = 0


class Items(Record):
    """Some differences, and the money in question."""

    rows: int = 0
    amount: int = 0


class Proof(Record):
    """One day of the open-items proof: opening + new - cleared = open."""

    business_date: date
    opening_rows: int
    new_rows: int
    cleared_rows: int
    open_rows: int
    opening_amount: int
    new_amount: int
    cleared_amount: int
    open_amount: int


class Result(Record):
    """A day after clearing. Only this is ever shown to analysts."""

    matching: Matching
    lookback_days: int
    """The longest under which any of these results was decided."""
    cases: tuple[str, ...] = ()
    rulings: tuple[str, ...] = ()
    figures: Figures = Figures()
    cleared_on: dict[date, Items] = {}
    """Its cleared differences, by the date of what explained them."""
    billed_twice: Flows = {}
    """The surplus rows of ids that were billed before. Their money moved once."""

    @property
    def flows(self) -> Flows:
        if not self.billed_twice:
            return self.matching.flows
        return flows.total(self.matching.flows, flows.negated(self.billed_twice))


class Booking(Record):
    """One day of a scope's statement."""

    opening: Balances
    flows: Flows

    @property
    def closing(self) -> Balances:
        return flows.after(self.opening, self.flows)


class Closed(Record):
    """A day as two people signed it. Its differences live on in the day's own result."""

    closing_id: str
    version: int
    snapshots: dict[Side, Snapshot]
    lookup: Snapshot | None
    imports: tuple[Imported, ...]
    result: Result
    proof: Proof
    so_far: tuple[int, int, int, int]
    """The rows and money that were new, and then cleared, up to this day. Any change is booked later."""
    booking: Booking
    is_stated: bool
    """Whether its bill is in the merchant's statement."""
    through: date
    """Nothing more is booked up to this date: its own, or the period's last if the scope ended with it."""


class Reissue(Record):
    """A closed day's bill that says something else now. It is archived, and not matched."""

    side: Side
    content: str
    files: tuple[RawFile, ...]
    reason: str | None = None
    """Why it is incomplete, if it is."""
    change: Change | None = None

    def describe(self, currency: str) -> str:
        return self.change.describe(currency) if self.change else f"it is incomplete: {self.reason}"


class Day(Record):
    scope: str
    business_date: date
    status: DayStatus = "waiting"
    reason: str | None = None
    version: int = 0
    content: str | None = None
    """The content that `version` stands for."""
    snapshots: dict[Side, Snapshot] = {}
    captures: int = 0
    """How often `snapshots` has changed."""
    lookup: Snapshot | None = None
    """The records of other dates that a database gave for this day's leftovers."""
    imports: tuple[Imported, ...] = ()
    marks: dict[Marks, str] = {}
    """Files of what comparing scopes has found. Like decisions, they are inputs of clearing."""
    matching: Matching | None = None
    dirty: bool = False
    """Matched alone, and not cleared since."""
    result: Result | None = None
    closed: Closed | None = None
    reissues: dict[Side, Reissue] = {}

    @property
    def is_closed(self) -> bool:
        return self.closed is not None

    @property
    def shown_status(self) -> str:
        """To the engine, a closed day is a matched one."""
        return "closed" if self.closed else self.status

    def as_reported(self) -> "Day":
        """A closed day as it was signed, whatever has happened since. An open day as it is."""
        if not (closed := self.closed):
            return self
        return Day(
            scope=self.scope,
            business_date=self.business_date,
            status="matched",
            version=closed.version,
            snapshots=closed.snapshots,
            lookup=closed.lookup,
            imports=closed.imports,
            matching=closed.result.matching,
            result=closed.result,
            closed=closed,
        )

    @property
    def currency(self) -> str:
        return self.scope.rpartition("/")[2]

    @property
    def is_complete(self) -> bool:
        return self.status in ("ready", "matched")

    @property
    def is_partial(self) -> bool:
        """Fit to be matched provisionally, though it is still waiting."""
        snapshots = self.snapshots.values()
        return any(s.is_partial for s in snapshots) and all(s.verdict == "complete" for s in snapshots)

    @property
    def inputs(self) -> str:
        captured = [(side, s.source, s.content) for side, s in sorted(self.snapshots.items())]
        return digest(captured, self.lookup and self.lookup.content, [i.decision_id for i in self.imports])

    @property
    def rows(self) -> int:
        """Of the longer side."""
        return max(side.rows for side in self.result.matching.entries.values()) if self.result else 0

    @property
    def open_differences(self) -> int:
        return self.result.figures.pending + self.result.figures.confirmed if self.result else 0

    @property
    def ticketed_differences(self) -> int:
        """Between systems that each have their own clock, a pending difference is the normal state."""
        if self.result and self.result.matching.matcher != "channel":
            return self.result.figures.confirmed
        return self.open_differences

    @property
    def latest_changes(self) -> list[Change]:
        matching = self.result and self.result.matching
        return (
            [change for change in matching.changes if change.version == matching.version] if matching else []
        )

    def summary(self) -> dict[str, object]:
        """The day's row in `days`. Figures are those of its last good version, or of its close."""
        day = self.as_reported()
        merchant, channel, currency = self.scope.split("/")
        row: dict[str, object] = {
            "merchant": merchant,
            "channel": channel,
            "currency": currency,
            "business_date": self.business_date,
            "status": day.shown_status,
            "reason": day.reason,
            "version": day.version,
        }
        matching = day.result and day.result.matching
        entries = matching and {side: matching.own(side) for side in SIDES}
        return row | {
            "matched_version": matching and matching.version,
            "channel_rows": entries and entries["bill"].rows,
            "local_rows": entries and entries["local"].rows,
            "looked_up": matching and matching.entries["local"].rows - matching.unasked("local").rows,
            "channel_amount": entries and entries["bill"].moved(currency),
            "local_amount": entries and entries["local"].moved(currency),
            **(day.result.figures if day.result else Figures()).model_dump(),
        }


def booking_dates(days: Iterable[Day]) -> list[date]:
    """Those of a scope's days, and the first after its closed ones, which need not have been run."""
    after = timedelta(1)
    return sorted({on for d in days for on in (d.business_date, d.closed and d.closed.through + after) if on})


def dates(first: date, last: date) -> list[date]:
    return [first + timedelta(days) for days in range((last - first).days + 1)]


def around(centres: Iterable[date], days: int) -> set[date]:
    return {centre + timedelta(step) for centre in centres for step in range(-days, days + 1)}
