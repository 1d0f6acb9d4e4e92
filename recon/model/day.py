"""What is known about one scope on one business date. Paths are relative to the lake."""

from collections.abc import Iterable
from datetime import date, timedelta
from typing import Literal, Self

from pydantic import BaseModel, ConfigDict

from recon.model.digest import digest
from recon.model.kinds import Kind, Side, Status

Verdict = Literal["waiting", "incomplete", "complete"]
DayStatus = Literal["waiting", "incomplete", "ready", "matched"]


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

    @property
    def rows(self) -> int:
        return sum(total.count for total in self.totals)

    @property
    def amount(self) -> int:
        """Of every row, whatever its currency and status: a checksum, and not money."""
        return sum(total.amount for total in self.totals)

    def moved(self, currency: str) -> int:
        """The net money that the succeeded rows moved in one currency."""
        return sum(t.amount for t in self.totals if (t.currency, t.status) == (currency, "succeeded"))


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


class Matching(Record):
    """A day matched alone: its clean pairs set aside, the rest left for clearing."""

    version: int
    inputs: str
    rules: str
    matcher_version: int
    entries: dict[Side, Entries]
    uncovered: tuple[Kind, ...]
    """The kinds that a partial bill says nothing about."""
    twins: str
    twin_count: int
    twin_amount: int
    leftovers: str
    leftover_rows: int


class Figures(Record):
    matched: int = 0
    pending: int = 0
    confirmed: int = 0
    cleared: int = 0
    open_amount: int = 0


class Result(Record):
    """A day after clearing. Only this is ever shown to analysts."""

    matching: Matching
    lookback_days: int
    """The longest under which any of these results was decided."""
    cases: tuple[str, ...] = ()
    rulings: tuple[str, ...] = ()
    figures: Figures = Figures()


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
    matching: Matching | None = None
    dirty: bool = False
    """Matched alone, and not cleared since."""
    result: Result | None = None

    @property
    def currency(self) -> str:
        return self.scope.rpartition("/")[2]

    @property
    def is_complete(self) -> bool:
        return self.status in ("ready", "matched")

    @property
    def inputs(self) -> str:
        return digest([(side, s.source, s.content) for side, s in sorted(self.snapshots.items())])

    def summary(self) -> dict[str, object]:
        """The day's row in `days`. Figures are those of its last good version."""
        merchant, channel, currency = self.scope.split("/")
        row: dict[str, object] = {
            "merchant": merchant,
            "channel": channel,
            "currency": currency,
            "business_date": self.business_date,
            "status": self.status,
            "reason": self.reason,
            "version": self.version,
        }
        entries = self.result and self.result.matching.entries
        return row | {
            "matched_version": self.result and self.result.matching.version,
            "channel_rows": entries and entries["bill"].rows,
            "local_rows": entries and entries["local"].rows,
            "channel_amount": entries and entries["bill"].moved(currency),
            "local_amount": entries and entries["local"].moved(currency),
            **(self.result.figures if self.result else Figures()).model_dump(),
        }


def dates(first: date, last: date) -> list[date]:
    return [first + timedelta(days) for days in range((last - first).days + 1)]


def around(centres: Iterable[date], days: int) -> set[date]:
    return {centre + timedelta(step) for centre in centres for step in range(-days, days + 1)}
