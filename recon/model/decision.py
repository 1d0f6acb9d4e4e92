"""What people, or Recon's own refunds, have decided. Clearing takes these as inputs."""

from datetime import date
from typing import Literal

from recon.model.day import RawFile, Record, Total
from recon.model.kinds import Kind, Side
from recon.model.ticket import Evidence, Scoped

# The name under which imported rows stand among a day's entries begins with this.
IMPORTED = "imported "
# And that of a file that a person has uploaded.
UPLOADED = "uploaded "


class Member(Record):
    """A row by its ids and content, so that a decision lapses when the row changes."""

    side: Side
    business_date: date
    kind: Kind
    id: str | None = None
    order_id: str | None = None
    channel_txn_id: str | None = None
    amount: int


class Decision(Scoped):
    type: Literal["pair", "write_off", "refund", "import"]
    first_date: date
    last_date: date
    is_active: bool = True
    root_cause: str | None = None
    members: tuple[Member, ...] = ()
    """A pair's rows. For a refund that a bill has shown: its row, and the order's payments."""
    difference_id: str | None = None
    evidence: Evidence | None = None
    """Of the difference that is written off, or refunded."""
    refund_id: str | None = None
    """Only of a refund that Recon made."""
    refund_txn_id: str | None = None
    file: RawFile | None = None

    @property
    def dates(self) -> set[date]:
        return {self.first_date, *(member.business_date for member in self.members)}


Doubt = Literal["replaces", "held", "empty", "other_dates", "other_currency"]


class Upload(Scoped):
    """A file that a person has given in a source's place."""

    business_date: date
    side: Side
    file: RawFile
    totals: tuple[Total, ...]
    doubts: tuple[Doubt, ...]
    over: str
    """A digest of what the source had when it was asked for."""
    sharers: tuple[str, ...]
    """The merchants who read that source."""
    state: Literal["requested", "approved", "rejected", "void"]
    signers: tuple[str, ...]

    @property
    def concerns(self) -> set[str]:
        return set(self.sharers)

    @property
    def name(self) -> str:
        return self.file.name.removeprefix(UPLOADED)
