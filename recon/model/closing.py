"""Two people's sign-off of a period, or of its reopening."""

from datetime import date, datetime
from typing import Literal

from recon.model.day import Closed, Day, RawFile, Record
from recon.model.ticket import Entity


class Carried(Record):
    """A scope's differences that are still open at the end of a period, those of earlier periods too."""

    scope: str
    pending: int
    confirmed: int
    amount: int

    @property
    def currency(self) -> str:
        return self.scope.rpartition("/")[2]


class SignedDay(Record):
    """A line of the file that both signers put their names to."""

    scope: str
    business_date: date
    closed: Closed

    @property
    def day(self) -> Day:
        return Day(scope=self.scope, business_date=self.business_date, closed=self.closed).as_reported()


class Closing(Entity):
    type: Literal["close", "reopening"]
    scopes: tuple[str, ...]
    first_date: date
    last_date: date
    state: Literal["requested", "approved", "rejected", "void"]
    signers: tuple[str, ...]
    why: str
    """The first signer's reason."""
    note: str | None = None
    """The second's, or why it came to nothing."""
    requested_at: datetime
    approved_at: datetime | None = None
    days: int
    """How many it closes or reopens, over all its scopes."""
    digest: str
    """Of what the first signer saw. The second signs the same or nothing."""
    file: RawFile | None = None
    """Of a close: its signed days, whose SHA-256 is the digest."""
    carried: tuple[Carried, ...] = ()
    reopens: tuple[str, ...] = ()
    """Of a reopening: the closes whose days it opens."""
    reopened_by: tuple[str, ...] = ()
    bundles: tuple[str, ...] = ()
    """The digests of its evidence bundles."""

    @property
    def concerns(self) -> set[str]:
        return {key.partition("/")[0] for key in self.scopes}

    def overlaps(self, other: "Closing") -> bool:
        shares_dates = self.first_date <= other.last_date and other.first_date <= self.last_date
        return shares_dates and not set(self.scopes).isdisjoint(other.scopes)
